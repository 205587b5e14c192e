#include "codegen/loops/weights.hpp"

#include <algorithm>
#include <cstring>

#include "codegen/loops/names.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/support/fail.hpp"
#include "runtime/checksum.hpp"

namespace onnx2cpp::codegen {
namespace {

constexpr std::size_t alignment = 64;
constexpr std::size_t bytes_per_line = 512;

std::size_t aligned(std::size_t size) { return (size + alignment - 1) / alignment * alignment; }

const TensorData& data_of(const ir::Buffer* constant) {
  ensure(constant->data.has_value(), "a weight is a constant");
  return *constant->data;
}

}  // namespace

TensorData pack_panels(const TensorData& right, std::int64_t depth, std::int64_t columns,
                       std::int64_t width) {
  const std::int64_t matrices = right.size() / (depth * columns);
  const std::vector<std::int64_t> shape{matrices, (columns + width - 1) / width, depth, width};
  std::vector<std::byte> packed(static_cast<std::size_t>(element_count(shape)) * sizeof(float));
  std::byte* target = packed.data();
  for (std::int64_t matrix = 0; matrix < matrices; ++matrix) {
    for (std::int64_t first = 0; first < columns; first += width) {
      for (std::int64_t k = 0; k < depth; ++k, target += width * sizeof(float)) {
        const auto position = static_cast<std::size_t>((matrix * depth + k) * columns + first);
        const auto count = static_cast<std::size_t>(std::min(width, columns - first));
        std::memcpy(target, right.bytes().data() + position * sizeof(float), count * sizeof(float));
      }
    }
  }
  return TensorData(right.type(), shape, std::move(packed))
      .descended_from(right.lineage().then(depth).then(columns).then(width));
}

std::size_t WeightTable::offset_of(const ir::Buffer* constant) {
  return add(data_of(constant), constant->name);
}

std::size_t WeightTable::offset_of_panels(const ir::MatMul& product, std::int64_t width) {
  const std::tuple key(product.right->id, product.depth.as_int().value(), product.columns.as_int().value(),
                       width);
  if (const auto found = panels_.find(key); found != panels_.end()) return found->second;
  return panels_[key] = add(pack_panels(data_of(product.right), std::get<1>(key), std::get<2>(key), width),
                            product.right->name);
}

std::size_t WeightTable::add(const TensorData& data, const std::string& name) {
  const std::span<const std::byte> added = data.bytes();
  const std::uint64_t sum = onnx2cpp_runtime::checksum(added.data(), added.size(), data.lineage().path);
  for (auto [entry, end] = offsets_by_checksum_.equal_range(sum); entry != end; ++entry) {
    const std::size_t offset = entry->second;
    const TensorData& known = constants_.at(offset);
    if (known.lineage() == data.lineage() && std::ranges::equal(added, known.bytes())) return offset;
  }
  const std::size_t offset = size_;
  constants_[offset] = data;
  size_ += aligned(added.size());
  offsets_by_checksum_.emplace(sum, offset);
  listing_ += fmt::format("// {:>9}  {}{}  {}\n", offset, name_of(data.type()),
                          to_string(ir::to_shape(data.shape())), comment_text(name));
  return offset;
}

std::size_t WeightTable::size_with_margin() const { return size_ + alignment; }

std::vector<std::byte> WeightTable::take_bytes(std::size_t lead) {
  std::vector<std::byte> bytes;
  bytes.reserve(lead + size_ + alignment);
  for (auto& [offset, data] : constants_) {
    bytes.resize(lead + offset);
    bytes.insert(bytes.end(), data.bytes().begin(), data.bytes().end());
    data = {};
  }
  bytes.resize(lead + size_ + alignment);
  return bytes;
}

std::string weight_pointer(DType type, std::size_t offset) {
  return fmt::format("at<{}>(weights, {})", cpp_type(type), offset);
}

std::string byte_string(std::span<const std::byte> bytes) {
  const std::string_view all(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  std::string text;
  for (std::size_t first = 0; first < all.size(); first += bytes_per_line) {
    text.append(string_literal(all.substr(first, bytes_per_line))).push_back('\n');
  }
  return text;
}

}  // namespace onnx2cpp::codegen
