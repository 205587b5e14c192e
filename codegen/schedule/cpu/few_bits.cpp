// Finds the integers and scales behind dequantized weights, whichever operator made them.

#include <algorithm>
#include <cmath>

#include "codegen/passes/analysis.hpp"
#include "codegen/schedule/cpu/tiles.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

constexpr double rounding_error = 0x1p-22;  // Of the scale, the weight, and a factor that was folded into it.
constexpr std::int64_t shortest_block = 16;
constexpr std::int64_t longest_block = 512;

// Whether the weights are whole multiples of the scale, which with zero span no more than the bits hold.
bool add_counts(std::span<const float> weights, float scale, FewBits& form) {
  double least = 0;
  double most = 0;
  for (const float weight : weights) {
    const double count = std::nearbyint(static_cast<double>(weight) / scale);
    least = std::min(least, count);
    most = std::max(most, count);
    if (!(std::abs(count * scale - weight) <= rounding_error * std::abs(weight)) ||
        most - least >= 1 << form.bits)
      return false;
  }
  for (const float weight : weights)
    form.counts.push_back(
        static_cast<std::uint8_t>(std::nearbyint(static_cast<double>(weight) / scale) - least));
  form.zeros.push_back(static_cast<std::uint8_t>(-least));
  form.scales.push_back(scale);
  return true;
}

bool add_block(std::span<const float> weights, FewBits& form) {
  float smallest = INFINITY;
  for (const float weight : weights) smallest = weight != 0 ? std::min(smallest, std::abs(weight)) : smallest;
  for (int count = 1; count < 1 << form.bits; ++count) {
    const float scale = std::isinf(smallest) ? 1 : smallest / static_cast<float>(count);
    if (std::isnormal(scale) && add_counts(weights, scale, form)) return true;
  }
  return false;
}

std::shared_ptr<FewBits> in_blocks(const TensorData& matrix, std::int64_t depth, int bits,
                                   std::int64_t block) {
  auto form = std::make_shared<FewBits>(FewBits{bits, block});
  const std::int64_t columns = matrix.size() / depth;
  std::vector<float> weights(static_cast<std::size_t>(block));
  for (std::int64_t column = 0; column < columns; ++column) {
    for (std::int64_t term = 0; term < depth;) {
      for (float& weight : weights) weight = matrix.at<float>(term++ * columns + column);
      if (!add_block(weights, *form)) return nullptr;
    }
  }
  return form;
}

}  // namespace

std::shared_ptr<const FewBits> few_bits_of(const TensorData& matrix, std::int64_t depth, int most_bits) {
  if (matrix.lineage().source == Lineage::Source::numbers) return nullptr;
  for (int bits = 4; bits <= most_bits && depth % (32 / bits) == 0; bits *= 2) {
    std::shared_ptr<FewBits> form = in_blocks(matrix, depth, bits, depth);
    for (std::int64_t block = longest_block; form == nullptr && block >= shortest_block; block /= 2)
      form = block < depth && depth % block == 0 ? in_blocks(matrix, depth, bits, block) : nullptr;
    if (form != nullptr) return has_fractions(matrix) ? form : nullptr;
  }
  return nullptr;
}

}  // namespace onnx2cpp::codegen::cpu
