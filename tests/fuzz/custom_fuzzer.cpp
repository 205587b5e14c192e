// From a --custom-ops file and the files that it names to a header. An input is their contents, parted by
// form feeds. Most mutations change one JSON value, since changing bytes rarely leaves JSON.
#include <array>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "codegen/generate/generation.hpp"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

namespace onnx2cpp {
namespace {

using Json = nlohmann::json;

constexpr std::array file_names{"operators.json", "rms_norm.json", "rms_norm.hpp", "rms_norm.cuh",
                                "rms_norm.cubin"};
using Contents = std::array<std::string, file_names.size()>;

Contents split(const std::uint8_t* data, std::size_t size) {
  Contents contents;
  auto part = contents.begin();
  for (const std::uint8_t byte : std::span(data, size)) {
    if (byte == '\f' && part + 1 != contents.end()) {
      ++part;
    } else {
      part->push_back(static_cast<char>(byte));
    }
  }
  return contents;
}

Json parse(const std::string& text) { return Json::parse(text, nullptr, false); }

/// The fuzzer reads no file but its own.
bool leaves_folder(const Json& value) {
  for (const char* key : {"source", "binary", "metadata"}) {
    if (value.contains(key) && value[key].dump().find('/') != std::string::npos) return true;
  }
  return value.is_structured() && std::any_of(value.begin(), value.end(), leaves_folder);
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  void mutate(Json& document) {
    collect(document);
    Json& value = *values_[below(values_.size())];
    const Json other = *values_[below(values_.size())];
    if (below(8) == 0) {
      value = below(2) == 0 ? other : Json();
    } else if (value.is_array() && !value.empty()) {
      const std::size_t position = below(value.size());
      below(2) == 0 ? value.erase(position) : value.push_back(Json(value[position]));
    } else if (value.is_number()) {
      value = integer();
    } else if (value.is_string()) {
      value = formula(static_cast<int>(below(4)));
    }
  }

 private:
  std::size_t below(std::size_t end) { return random_() % end; }

  void collect(Json& value) {
    values_.push_back(&value);
    if (value.is_string()) texts_.push_back(value);
    if (!value.is_structured()) return;
    for (Json& item : value) collect(item);
  }

  std::int64_t integer() {
    return below(2) == 0 ? static_cast<std::int64_t>(below(5)) - 1
                         : (INT64_MAX >> below(63)) - static_cast<std::int64_t>(below(2));
  }

  std::string formula(int depth) {
    if (depth == 0) return below(3) == 0 ? std::to_string(integer()) : texts_[below(texts_.size())];
    constexpr std::array signs{"+", "-", "*", "/", "%", "<=", "=="};
    constexpr std::array functions{"min", "max", "ceil_div"};
    const std::string left = formula(depth - 1);
    const std::string right = formula(depth - 1);
    if (below(4) == 0) return functions[below(functions.size())] + ("(" + left + "," + right + ")");
    return left + signs[below(signs.size())] + (below(2) == 0 ? right : "(" + right + ")");
  }

  std::minstd_rand random_;
  std::vector<Json*> values_;
  std::vector<std::string> texts_{"rows", "width", "size(x)"};
};

/// The node of examples/custom_op, between two built-in ones.
RModel model() {
  Graph graph{.inputs = {{"x", DType::float32, {{"n", 160}}}, {"gain", DType::float32, {{160}}}},
              .outputs = {{"y"}}};
  graph.operators = {{"Relu", {"x"}, {"hidden"}},
                     {"RmsNorm", {"hidden", "gain"}, {"normal"}, {{"epsilon", 0.01F}}, "", "example"},
                     {"Neg", {"normal"}, {"y"}}};
  return {graph};
}

struct Folder {
  Folder() { std::filesystem::create_directory(path); }
  ~Folder() { std::filesystem::remove_all(path); }

  std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("onnx2cpp-fuzz-" + std::to_string(std::random_device()()));
};

}  // namespace
}  // namespace onnx2cpp

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most,
                                               unsigned seed) {
  using namespace onnx2cpp;
  Contents contents = split(data, size);
  std::string& text = contents[seed % 7 == 0 ? 1 : 0];
  Json document = parse(text);
  if (seed % 4 == 0 || document.is_discarded()) return LLVMFuzzerMutate(data, size, most);
  Mutator(seed).mutate(document);
  text = document.dump();
  std::string joined;
  for (const std::string& part : contents) joined += part + '\f';
  joined.pop_back();
  return joined.size() <= most ? joined.copy(reinterpret_cast<char*>(data), most) : size;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace onnx2cpp;
  static const Folder folder;
  const Contents contents = split(data, size);
  if (leaves_folder(parse(contents[0]))) return 0;
  for (std::size_t part = 0; part < contents.size(); ++part)
    std::ofstream(folder.path / file_names.at(part), std::ios::binary) << contents.at(part);
  try {
    codegen::Generation(model(), {.name = "model", .custom_ops = {folder.path / file_names[0]}})
        .emit("model.hxx");
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a right answer
  }
  return 0;
}
