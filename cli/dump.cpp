#include "cli/dump.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "cli/terminal.hpp"
#include "codegen/generate/generation.hpp"
#include "parser/npy.hpp"
#include "rmodel/graph/packing.hpp"
#include "rmodel/ops/lower.hpp"
#include "rmodel/support/output_files.hpp"

namespace onnx2cpp::cli {
namespace {

/// NumPy lacks the other floats, and float32 holds all their values.
TensorData in_numpy_type(const TensorData& data) {
  const DType type = data.type();
  if (!is_float(type)) return data.viewed_as(storage_type(type), data.shape());
  if (type == DType::float16 || bit_width(type) > 16) return data;
  const ir::Context context;
  RModel cast;
  cast.graph.initializers["x"] = data;
  cast.graph.operators.push_back({"Cast", {"x"}, {"y"}, {{"to", static_cast<std::int64_t>(DType::float32)}}});
  cast.graph.outputs.push_back({"y"});
  return ir::interpret(ops::lower(cast), {}, {}).front();
}

class Folder {
 public:
  Folder(std::string path, std::vector<OutputFile>& files) : path_(std::move(path)), files_(files) {}

  void add(const std::string& tensor, const TensorData& data) {
    constexpr std::size_t longest = 200;
    std::string stem = tensor.substr(tensor.size() - std::min(tensor.size(), longest));
    for (char& character : stem) {
      if (character == '/' || static_cast<unsigned char>(character) < ' ') character = '_';
    }
    if (stem.starts_with('.')) stem[0] = '_';
    std::string name = stem;
    for (int number = 2; !taken_.insert(name).second; ++number) name = fmt::format("{}_{}", stem, number);
    files_.push_back({fmt::format("{}/{}.npy", path_, name), parser::npy_of(in_numpy_type(data)),
                      marked_by(std::string(parser::npy_mark))});
  }

 private:
  std::string path_;
  std::vector<OutputFile>& files_;
  std::set<std::string> taken_;
};

}  // namespace

void dump_tensors(const Job& job, const std::vector<Sample>& samples, const harness::Plan& results) {
  const codegen::Description& description = job.generation.description();
  const std::size_t count = job.request.data.empty() ? 1 : samples.size();
  std::vector<OutputFile> files;
  for (std::size_t call = 0; call < count; ++call) {
    Folder folder(job.request.dump + (count == 1 ? "" : fmt::format("/test_data_set_{}", call)), files);
    for (std::size_t position = 0; position < description.outputs.size(); ++position) {
      const harness::Output& output = results.calls.at(call).outputs.at(position);
      const auto bytes = std::as_bytes(std::span(output.expected));
      const Sizes shape(output.expected_shape.begin(), output.expected_shape.end());
      folder.add(description.outputs[position].name,
                 unpack(description.outputs[position].type, shape, {bytes.begin(), bytes.end()}));
    }
    for (std::size_t position = 0; position < description.inputs.size(); ++position)
      folder.add(description.inputs[position].name, samples[call].inputs[position]);
  }
  write_files(files, job.source.source_files);
  if (!job.request.quiet)
    print_message(fmt::format("wrote {} in {}", counted(files.size(), "tensor"), job.request.dump));
}

}  // namespace onnx2cpp::cli
