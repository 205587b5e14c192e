#include "codegen/passes/bytes.hpp"

#include <algorithm>
#include <cmath>

#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

constexpr int most_unwrapped = 32;
constexpr double rounding_error = 0x1p-22;  // Of two products in float32, with room to spare.

bool is_byte(Expr value) { return value.type() == DType::uint8 || value.type() == DType::int8; }

// By way of floats, which the CPU has vectors of.
Expr as_unsigned(Expr byte) {
  return byte.type() == DType::uint8 ? byte : cast(DType::uint8, cast(DType::float32, byte) + 128);
}

// The number as a byte of the given type; undefined if it may be no such byte.
Expr as_byte(Expr number, DType type) {
  if (number.is_constant())
    return cast(number.type(), cast(type, number)) == number ? cast(type, number) : Expr();
  const bool is_widened = number.op() == Op::cast && number.operand(0).type() == type;
  return is_widened && number->index_mask == 0 ? number.operand(0) : Expr();
}

// A difference of a widened byte and its zero point, or such a byte alone. A variable might change between
// the Map that read it and the product.
std::optional<Quantized> centered_byte(Expr value, Expr mask, Expr scale) {
  Expr zero = constant(value.type(), 0);
  if (value.op() == Op::sub || (value.op() == Op::add && value.operand(1).is_constant())) {
    zero = value.op() == Op::sub ? value.operand(1) : -value.operand(1);
    value = value.operand(0);
  }
  if (value.op() != Op::cast || !is_byte(value.operand(0))) return std::nullopt;
  const Expr zero_point = as_byte(zero, value.operand(0).type());
  if (!zero_point.defined() || reads_variable(value) || reads_variable(zero) ||
      (scale.is_constant() && !std::isnormal(static_cast<float>(*scale.as_double()))))
    return std::nullopt;
  return Quantized{masked(mask, as_unsigned(value.operand(0)), as_unsigned(zero_point)),
                   as_unsigned(zero_point), scale};
}

// Of the elements from `first` on and before `end`, which lie `columns` apart.
bool count_steps(const TensorData& matrix, std::int64_t first, std::int64_t end, std::int64_t columns,
                 double step, std::vector<std::int8_t>& counts) {
  for (std::int64_t position = first; position < end; position += columns) {
    const double steps = matrix.at<float>(position) / step;
    const double count = std::nearbyint(steps);
    if (!(std::abs(steps - count) <= rounding_error * std::abs(count)) || count < INT8_MIN ||
        count > INT8_MAX)
      return false;
    counts[static_cast<std::size_t>(position)] = static_cast<std::int8_t>(count);
  }
  return true;
}

std::optional<ByteWeights> shifted_integers(const TensorData& matrix, std::int64_t columns) {
  ByteWeights weights;
  for (std::int64_t column = 0; column < columns; ++column) {
    std::int64_t least = 0;
    std::int64_t largest = 0;
    for (std::int64_t position = column; position < matrix.size(); position += columns) {
      least = std::min<std::int64_t>(least, matrix.at<std::int32_t>(position));
      largest = std::max<std::int64_t>(largest, matrix.at<std::int32_t>(position));
    }
    if (largest - least > UINT8_MAX) return std::nullopt;
    weights.shifts.push_back(
        static_cast<std::int32_t>(std::clamp<std::int64_t>(0, largest - INT8_MAX, least - INT8_MIN)));
  }
  const bool is_shifted = matrix.lineage().source == Lineage::Source::unsigned_bytes ||
                          std::ranges::any_of(weights.shifts, [](std::int32_t shift) { return shift != 0; });
  for (std::int64_t position = 0; position < matrix.size(); ++position) {
    const auto column = static_cast<std::size_t>(position % columns);
    weights.counts.push_back(
        static_cast<std::int8_t>(matrix.at<std::int32_t>(position) - weights.shifts[column]));
    if (is_shifted && column + 1 == weights.shifts.size()) weights.counts.push_back(1);
  }
  if (!is_shifted) weights.shifts.clear();
  return weights;
}

}  // namespace

std::optional<Quantized> quantized_form(Expr value, const StepOrder& order) {
  Expr mask = true;
  Expr scale = constant(DType::float32, 1);
  const auto is_scale = [](Expr factor) { return factor->index_mask == 0 && is_fixed(factor); };
  for (int unwrapped = 0; unwrapped < most_unwrapped; ++unwrapped) {
    if (value.op() == Op::load) {
      const Map* writer = order.map_behind(value->buffer);
      if (writer == nullptr || index_of(value).size() != writer->shape.size() || reads_variable(value))
        return std::nullopt;
      mask = mask && value.operand(0);
      value = substitute_indices(writer->value, index_of(value));
    } else if (value.op() == Op::select && !value.operand(0)->reads_memory && value.operand(2).is(0)) {
      mask = mask && value.operand(0);
      value = value.operand(1);
    } else if (value.op() == Op::mul && value.type() == DType::float32 &&
               std::ranges::any_of(value->operands, is_scale)) {
      const std::size_t side = is_scale(value.operand(1)) ? 1 : 0;
      scale = scale * value.operand(side);
      value = value.operand(1 - side);
    } else {
      return centered_byte(value, mask, scale);
    }
  }
  return std::nullopt;
}

std::optional<ByteWeights> byte_weights(const TensorData& matrix, std::int64_t columns,
                                        std::int64_t matrices) {
  if (matrix.type() == DType::int32) return shifted_integers(matrix, columns);
  if (matrix.lineage().is_trained() && matrix.lineage().source != Lineage::Source::signed_bytes)
    return std::nullopt;
  ByteWeights weights{std::vector<std::int8_t>(static_cast<std::size_t>(matrix.size())),
                      std::vector<float>(static_cast<std::size_t>(matrices * columns), 1)};
  for (std::int64_t column = 0; column < matrices * columns; ++column) {
    const std::int64_t end = (column / columns + 1) * (matrix.size() / matrices);
    const std::int64_t first = end - matrix.size() / matrices + column % columns;
    double largest = 0;
    for (std::int64_t position = first; position < end; position += columns)
      largest = std::max<double>(largest, std::abs(matrix.at<float>(position)));
    const auto step_for = [&](int count) { return largest == 0 ? 1 : largest / count; };
    // The coarsest step comes first.
    int count = 1;
    while (!count_steps(matrix, first, end, columns, step_for(count), weights.counts)) {
      if (++count > -INT8_MIN) return std::nullopt;
    }
    weights.steps[static_cast<std::size_t>(column)] = static_cast<float>(step_for(count));
  }
  return weights;
}

std::vector<float> joint_scales(std::vector<float> steps, float left_scale,
                                const std::vector<float>& factors) {
  for (std::size_t column = 0; column < steps.size(); ++column)
    steps[column] = static_cast<float>(static_cast<double>(steps[column]) * left_scale *
                                       (factors.empty() ? 1 : factors[column]));
  return steps;
}

}  // namespace onnx2cpp::codegen
