#include "codegen/cpu/packed_weights.hpp"

#include <algorithm>

#include "codegen/cpu/kernel_writer.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)
using layout::bytes_per_word;

PackedBytes pack_bytes(WeightTable& weights, const MatMul& product) {
  const TensorData& right = product.right->data.value();
  const std::int64_t depth = *product.depth.as_int();
  const std::int64_t columns = *product.columns.as_int();
  std::vector<std::int8_t> words(static_cast<std::size_t>(depth * columns));
  std::vector<std::int32_t> sums(static_cast<std::size_t>(columns));
  for (std::int64_t term = 0; term < depth; ++term) {
    for (std::int64_t column = 0; column < columns; ++column) {
      const std::int64_t word = term / bytes_per_word * columns + column;
      sums[static_cast<std::size_t>(column)] +=
          words[static_cast<std::size_t>(word * bytes_per_word + term % bytes_per_word)] =
              right.at<std::int8_t>(term * columns + column);
    }
  }
  const TensorData panels = pack_panels(TensorData::of(DType::int8, {depth * columns}, words)
                                            .viewed_as(DType::uint32, {depth / bytes_per_word, columns}),
                                        depth / bytes_per_word, columns);
  const std::string& name = product.right->name;
  return {weight_pointer(DType::uint32, weights.add(panels, name)),
          weight_pointer(DType::uint32,
                         weights.add(TensorData::of(DType::int32, {columns}, sums), name + " sums"))};
}

TensorData narrow_panel(const MatMul& product, const DepthSteps& steps) {
  const std::int64_t columns = *product.columns.as_int();
  const std::int64_t last_first = steps.run - steps.terms;
  const std::int64_t overlap_end = steps.run / steps.terms * steps.terms;
  const std::int64_t count = *product.depth.as_int() / steps.run * steps.steps_in_run();
  std::vector<float> panel(static_cast<std::size_t>(count * layout::panel_width));
  for (std::int64_t step = 0; step < count; ++step) {
    const std::int64_t first = std::min(step % steps.steps_in_run() * steps.terms, last_first);
    for (std::int64_t lane = 0; lane < columns * steps.terms; ++lane) {
      const std::int64_t term = first + lane % steps.terms;
      const bool is_shared = overlap_end != steps.run && term >= last_first && term < overlap_end;
      const std::int64_t row = step / steps.steps_in_run() * steps.run + term;
      panel[static_cast<std::size_t>(step * layout::panel_width + lane)] =
          product.right->data->at<float>(row * columns + lane / steps.terms) * (is_shared ? 0.5F : 1);
    }
  }
  return TensorData::of(DType::float32, {count, layout::panel_width}, panel);
}

}  // namespace onnx2cpp::codegen::cpu
