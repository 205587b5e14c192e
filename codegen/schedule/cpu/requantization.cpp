// A product of bytes that is only quantized again does so as it stores its sums.

#include "codegen/schedule/cpu/requantization.hpp"

#include <algorithm>
#include <cmath>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/schedule/cpu/tiles.hpp"
#include "rmodel/ir/index_math.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

constexpr int longest_requantization = 8;  // In operations.

std::optional<Rounding> rounding_within(Expr value, int depth) {
  if (value.op() == Op::round && value.type() == DType::float32) return Rounding{value.operand(0)};
  const bool is_shift = (value.op() == Op::add || value.op() == Op::sub) && value.type() == DType::float32 &&
                        value.operand(1).is_constant();
  const bool saturates = (value.type() == DType::uint8 || value.type() == DType::int8) &&
                         value.op() == Op::cast && value.operand(0).type() == DType::float32;
  if (depth == 0 || !(is_shift || saturates || (value.op() == Op::cast && value.type() == DType::float32)))
    return std::nullopt;
  std::optional<Rounding> rounding = rounding_within(value.operand(0), depth - 1);
  if (rounding && is_shift) {
    const double shift = *value.operand(1).as_double();
    if (!(std::abs(shift) <= UINT8_MAX) || shift != std::floor(shift)) return std::nullopt;
    rounding->offset += value.op() == Op::add ? shift : -shift;
  } else if (rounding && saturates) {
    const double least = (value.type() == DType::int8 ? INT8_MIN : 0) - rounding->offset;
    for (double* end : {&rounding->low, &rounding->high}) *end = std::clamp(*end, least, least + UINT8_MAX);
  }
  return rounding;
}

}  // namespace

std::optional<Rounding> rounding_of(Expr value) { return rounding_within(value, longest_requantization); }

bool take_requantization(Microkernel& call, const Kernel& kernel, std::size_t position) {
  MatMul& product = call.product;
  const auto* map = position + 1 < kernel.stages.size() ? kernel.stages[position + 1].as<Map>() : nullptr;
  if (call.kind != Microkernel::Kind::bytes || product.scale == nullptr || map == nullptr ||
      map->output->role != Role::temporary || !is_local(kernel, product.output) ||
      last_stage_using(kernel, product.output) != position + 1 ||
      row_width(kernel.stages[position + 1]) != product.columns)
    return false;
  const std::optional<Rounding> rounding = rounding_of(map->value);
  if (!rounding || std::isinf(rounding->low) ||
      rounding->source != load(product.output, {linearize(indices(map->shape), map->shape)}))
    return false;
  const bool is_byte = map->output->type == DType::uint8;
  if (is_byte ? rounding->offset < 0 || rounding->offset > UINT8_MAX
              : map->output->type != DType::float32 || rounding->offset != 0)
    return false;
  for (float* end : {&product.low, &product.high})
    *end = static_cast<float>(std::clamp<double>(*end, rounding->low, rounding->high));
  // The store saturates by itself.
  if (is_byte && product.low + rounding->offset <= 0) product.low = -INFINITY;
  if (is_byte && product.high + rounding->offset >= UINT8_MAX) product.high = INFINITY;
  product.output = map->output;
  call.rounding_offset = static_cast<int>(rounding->offset);
  return true;
}

}  // namespace onnx2cpp::codegen::cpu
