#include "codegen/cuda/device_weights.hpp"

#include <cmath>

#include "codegen/loops/code.hpp"
#include "codegen/text/text.hpp"
#include "runtime/cuda/system_memory.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using onnx2cpp_runtime::cuda::padded;

std::string constant_expression(float value) {
  if (std::isnan(value)) return "__builtin_nanf(\"0\")";
  if (std::isinf(value)) return value < 0 ? "-__builtin_huge_valf()" : "__builtin_huge_valf()";
  return literal(ir::constant(DType::float32, value));
}

std::string float_list(const ir::Buffer* constant, std::int64_t count) {
  std::string text;
  for (std::int64_t position = 0; constant != nullptr && position < count; ++position) {
    text += (position % 8 == 0 ? "\n      " : " ") +
            constant_expression(constant->data->at<float>(position)) + ",";
  }
  return "{" + text + "}";
}

// As a RowWeights.
TensorData matrix_and_bias(const ir::MatMul& product) {
  const TensorData& matrix = *product.right->data;
  const std::int64_t elements = *(product.depth * product.columns).as_int();
  std::vector<float> values;
  for (std::int64_t position = 0; position < elements; ++position)
    values.push_back(matrix.at<float>(position));
  for (std::int64_t column = 0; column < *product.columns.as_int(); ++column)
    values.push_back(product.bias != nullptr ? product.bias->data->at<float>(column) : 0);
  values.resize(padded(values.size(), 4));
  return TensorData::of(DType::float32, {std::ssize(values)}, values)
      .descended_from(
          matrix.lineage().with(product.bias != nullptr ? product.bias->data->lineage() : Lineage()));
}

}  // namespace

std::string DeviceWeights::Area::place(const std::string& kernel, const std::string& pointer,
                                       const std::string& source, std::int64_t size) {
  const auto [entry, is_new] = offsets.emplace(kernel + source, bytes);
  std::string target = fmt::format("{} + {})", pointer, entry->second);
  if (is_new) {
    launches.push_back(
        fmt::format("launcher.launch(cuda::{}{{{}, {}}}, {});", kernel, target, source, size / 4096 + 1));
    kernels.insert(kernel);
    bytes += padded(size, 256);
  }
  return target;
}

std::string DeviceWeights::constant(const ir::Buffer* buffer) {
  return weight_pointer(buffer->type, table_.offset_of(buffer));
}

std::string DeviceWeights::bias(const ir::MatMul& product) {
  return product.bias == nullptr ? "nullptr" : constant(product.bias);
}

std::string DeviceWeights::panels(const ir::MatMul& product) {
  return weight_pointer(DType::float32, table_.offset_of_panels(product));
}

std::string DeviceWeights::fragments(const ir::MatMul& product, bool is_interleaved) {
  const std::int64_t depth = *product.depth.as_int();
  const std::int64_t columns = *product.columns.as_int();
  return fragments_.place("PackFragments", "at<cuda::RightFragment>(weights, fragments_start",
                          fmt::format("{}, {}, {}, {}", panels(product), depth, columns, is_interleaved),
                          2 * padded(depth, 16) * padded(columns, 16));
}

std::string DeviceWeights::bytes(const ir::MatMul& product) {
  const std::int64_t depth = *product.depth.as_int();
  const std::int64_t columns = *product.columns.as_int();
  return fragments_.place("PackBytes", "at<cuda::RightFragment>(weights, fragments_start",
                          fmt::format("{}, {}, {}", constant(product.right), depth, columns),
                          16 * layout::byte_fragments(depth, columns) + 4 * layout::whole_panels(columns));
}

std::string DeviceWeights::slices(const ir::MatMul& product, int threads, int blocks) {
  const auto depth = static_cast<int>(*product.depth.as_int());
  const auto columns = static_cast<int>(*product.columns.as_int());
  return fragments_.place(
      "PackSlices", "at<cuda::WeightQuad>(weights, fragments_start",
      fmt::format("{}, {}, {}, {}, {}", panels(product), depth, columns, threads, blocks),
      std::int64_t{16} * layout::Slice(threads, depth, columns, blocks).quads() * threads * blocks);
}

std::string DeviceWeights::boards(const Team& team) {
  if (team.words == 0) return "nullptr";
  has_boards_ = true;
  const std::int64_t offset = fragments_.bytes;
  fragments_.bytes += padded(team.most * layout::board_words(team.words, team.blocks) * 8, 256);
  return fmt::format("at<cuda::Word>(weights, fragments_start + {})", offset);
}

std::string DeviceWeights::plain(const ir::MatMul& product) {
  const std::int64_t depth = *product.depth.as_int();
  const std::int64_t columns = *product.columns.as_int();
  const std::int64_t elements = product.right->data->size();
  return plain_.place(
      "UnpackPanels", "at<float>(weights, plain_start",
      fmt::format("{}, {}, {}, {}", panels(product), elements / (depth * columns), depth, columns),
      4 * elements);
}

std::string DeviceWeights::row_weights(const ir::MatMul& product) {
  const std::int64_t depth = *product.depth.as_int();
  const std::int64_t columns = *product.columns.as_int();
  if (const TensorData stored = matrix_and_bias(product); stored.lineage().is_trained()) {
    return fmt::format("*at<cuda::RowWeights<{}, {}>>(weights, {})", depth, columns,
                       table_.add(stored, product.right->name));
  }
  const std::string value =
      fmt::format("cuda::RowWeights<{}, {}>{{{}, {}}}", depth, columns,
                  float_list(product.right, depth * columns), float_list(product.bias, columns));
  const auto [entry, is_new] =
      immediates_.emplace(value, fmt::format("layer{}_weights()", immediates_.size()));
  if (is_new) {
    immediate_functions_.comment(comment_text(product.right->name));
    // A large temporary would stay in each thread's local memory.
    immediate_functions_.function("__device__ __forceinline__ const auto& " + entry->second, [&] {
      immediate_functions_.line("static constexpr auto values = {};", value);
      immediate_functions_.line("return values;");
    });
  }
  return entry->second;
}

std::string DeviceWeights::definitions() const {
  Statements out;
  if (fragments_.bytes + plain_.bytes != 0)
    out.line("inline constexpr std::size_t fragments_start = cuda::padded(weights_bytes, 256);");
  if (plain_.bytes != 0)
    out.line("inline constexpr std::size_t plain_start = fragments_start + {};", fragments_.bytes);
  return out.printed() + (out.empty() ? "" : "\n") + immediate_functions_.printed();
}

}  // namespace onnx2cpp::codegen::cuda
