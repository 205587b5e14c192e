#include "codegen/schedule/cpu_plan.hpp"

#include <algorithm>
#include <cmath>

namespace onnx2cpp::codegen::cpu {

std::vector<bool> masking_columns(const ir::MatMul& product, const Pairing& pairing) {
  constexpr float negligible = 0x1p-30F;
  const TensorData& weights = *product.right->data;  // [matrix][tap][filter]
  const std::int64_t taps = *product.depth.as_int() / pairing.channels;
  const std::int64_t columns = *product.columns.as_int();
  const std::int64_t filters = pairing.channels * columns;
  std::vector<bool> masks(static_cast<std::size_t>(columns));
  for (std::int64_t next = 0; next < weights.size() / taps; ++next) {
    float least = INFINITY;
    float most = 0;
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      const float size =
          std::abs(weights.at<float>((next / filters * taps + tap) * filters + next % filters));
      least = std::min(least, size);
      most = std::max(most, size);
    }
    if (least / negligible < most) masks[static_cast<std::size_t>(next % columns)] = true;
  }
  return masks;
}

}  // namespace onnx2cpp::codegen::cpu
