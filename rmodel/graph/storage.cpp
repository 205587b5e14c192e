#include "rmodel/graph/storage.hpp"

#include <bit>
#include <type_traits>

#include "rmodel/graph/limits.hpp"
#include "rmodel/graph/packing.hpp"
#include "rmodel/support/input_file.hpp"
#include "rmodel/support/output_files.hpp"

// Layout, little-endian: magic, uint32 version, uint64 length of the graph, uint64 FNV-1a of the graph, the
// graph. A number is its bytes; a string, list or map is a uint64 count and its items; an optional is a byte
// and perhaps a value; a variant is the byte of its index and a value; a struct is what `fields` lists.
// Any change to that, or to the order of a variant's alternatives, needs a new version.
namespace onnx2cpp {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x89RMODEL\n";
constexpr std::uint32_t format_version = 2;
constexpr std::size_t header_size = magic.size() + sizeof(std::uint32_t) + 2 * sizeof(std::uint64_t);

std::uint64_t checksum_of(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return hash;
}

template <class T, class Plain>
concept MaybeConst = std::is_same_v<std::remove_const_t<T>, Plain>;

void fields(auto& archive, MaybeConst<ValueInfo> auto& info) {
  archive.all(info.name, info.type, info.shape);
  if (archive.version >= 2) archive.all(info.holds_strings, info.is_optional);
}

void fields(auto& archive, MaybeConst<ROperator> auto& node) {
  archive.all(node.type, node.domain, node.opset, node.name, node.inputs, node.outputs, node.attributes);
}

void fields(auto& archive, MaybeConst<Graph> auto& graph) {
  archive.all(graph.inputs, graph.outputs, graph.initializers, graph.operators);
}

class Encoder {
 public:
  static constexpr std::uint32_t version = format_version;

  explicit Encoder(std::string& bytes) : bytes_(bytes) {}

  void all(const auto&... values) { (one(values), ...); }

 private:
  template <class T>
  void one(const T& value) {
    if constexpr (std::is_scalar_v<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      fields(*this, value);
    }
  }
  void one(const std::string& text) {
    one(std::uint64_t{text.size()});
    bytes_ += text;
  }
  void one(const TensorData& data) {
    all(data.type(), data.shape());
    const std::vector<std::byte> packed = pack(data);
    bytes_.append(reinterpret_cast<const char*>(packed.data()), packed.size());
  }
  void one(const std::shared_ptr<const Graph>& graph) { one(*graph); }
  template <class T>
  void one(const std::vector<T>& values) {
    one(std::uint64_t{values.size()});
    for (const T& value : values) one(value);
  }
  template <class T>
  void one(const std::map<std::string, T>& values) {
    one(std::uint64_t{values.size()});
    for (const auto& [key, value] : values) all(key, value);
  }
  template <class T>
  void one(const std::optional<T>& value) {
    one(value.has_value());
    if (value) one(*value);
  }
  template <class... Alternatives>
  void one(const std::variant<Alternatives...>& value) {
    one(static_cast<std::uint8_t>(value.index()));
    std::visit([this](const auto& alternative) { this->one(alternative); }, value);
  }

  std::string& bytes_;
};

/// Trusts nothing: a checksum only finds accidents. Containers grow as items arrive, never by their counts.
class Decoder {
 public:
  std::uint32_t version = 0;

  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  void all(auto&... values) { (one(values), ...); }

  template <class T>
  T next() {
    T value{};
    one(value);
    return value;
  }

  void finish() const { require(rest_.empty()); }

 private:
  static void require(bool holds) {
    if (!holds) fail("it is damaged; save it again from the .onnx file");
  }

  std::string_view take(std::uint64_t length) {
    require(length <= rest_.size());
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(length);
    return taken;
  }

  template <class T>
  void one(T& value) {
    if constexpr (std::is_scalar_v<T>) {
      std::memcpy(&value, take(sizeof value).data(), sizeof value);
    } else {
      fields(*this, value);
    }
  }
  void one(bool& flag) { flag = next<std::uint8_t>() != 0; }
  void one(DType& type) {
    type = static_cast<DType>(next<std::uint8_t>());
    require(dtype_from_onnx(static_cast<std::int64_t>(type)).has_value());
  }
  void one(std::string& text) { text = take(next<std::uint64_t>()); }
  void one(TensorData& data) {
    const auto type = next<DType>();
    const auto shape = next<std::vector<std::int64_t>>();
    const auto packed = std::as_bytes(std::span<const char>(take(packed_size(type, element_count(shape)))));
    data = unpack(type, shape, {packed.begin(), packed.end()});
  }
  void one(std::shared_ptr<const Graph>& graph) {
    require(++depth_ <= limits::nesting);
    graph = std::make_shared<const Graph>(next<Graph>());
    --depth_;
  }
  template <class T>
  void one(std::vector<T>& values) {
    for (auto count = next<std::uint64_t>(); count != 0; --count) values.push_back(next<T>());
  }
  template <class T>
  void one(std::map<std::string, T>& values) {
    for (auto count = next<std::uint64_t>(); count != 0; --count) {
      const auto [entry, is_new] = values.try_emplace(next<std::string>());
      require(is_new);
      one(entry->second);
    }
  }
  template <class T>
  void one(std::optional<T>& value) {
    if (next<std::uint8_t>() != 0) value = next<T>();
  }
  template <class... Alternatives>
  void one(std::variant<Alternatives...>& value) {
    const std::size_t index = next<std::uint8_t>();
    require(index < sizeof...(Alternatives));
    std::size_t position = 0;
    ((position++ == index ? one(value.template emplace<Alternatives>()) : void()), ...);
  }

  std::string_view rest_;
  std::size_t depth_ = 0;
};

}  // namespace

bool is_rmodel(std::string_view bytes) { return bytes.starts_with(magic); }

std::string encode_rmodel(const RModel& model) {
  check_limits(model.graph);
  std::string bytes(header_size, '\0');
  Encoder(bytes).all(model.graph);
  const std::string_view graph = std::string_view(bytes).substr(header_size);
  std::string header(magic);
  Encoder(header).all(format_version, std::uint64_t{graph.size()}, checksum_of(graph));
  bytes.replace(0, header_size, header);
  return bytes;
}

RModel decode_rmodel(std::string_view bytes) {
  if (!is_rmodel(bytes)) fail("it is not a saved RModel; make one with --save-ir");
  if (bytes.size() < header_size) fail("it is cut off within its header; copy or save it again");
  Decoder decoder(bytes.substr(magic.size()));
  decoder.version = decoder.next<std::uint32_t>();
  if (decoder.version < 1 || decoder.version > format_version) {
    fail(
        "it is in format version {}, and this onnx2cpp reads versions 1 to {}; use a newer onnx2cpp or the "
        ".onnx "
        "file",
        decoder.version, format_version);
  }
  const std::string_view graph = bytes.substr(header_size);
  if (const auto length = decoder.next<std::uint64_t>(); graph.size() < length) {
    fail("it is cut off: {} bytes are missing; copy or save it again", length - graph.size());
  } else if (graph.size() > length || decoder.next<std::uint64_t>() != checksum_of(graph)) {
    fail("it is damaged: its checksum is wrong; copy or save it again");
  }
  RModel model{decoder.next<Graph>()};
  decoder.finish();
  check_limits(model.graph);
  return model;
}

void save_rmodel(const RModel& model, const std::string& path) {
  std::vector<OutputFile> files;
  files.push_back({path, encode_rmodel(model)});
  write_files(files, model.source_files);
}

RModel load_rmodel(const std::string& path) {
  RModel model = concerning(path, [&] { return decode_rmodel(InputFile(path).contents()); });
  model.source_files = {path};
  return model;
}

}  // namespace onnx2cpp
