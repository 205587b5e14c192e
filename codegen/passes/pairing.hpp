#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "codegen/passes/limits.hpp"

namespace onnx2cpp::codegen {

/// An axis of a view's rows along which Winograd's method computes two outputs at once.
struct PairedAxis {
  std::size_t row_axis;
  std::int64_t distance;  ///< Between the two, which is the filter's dilation.
  int taps;
  ir::Expr tap_stride;

  /// How many pairs, and lone outputs, the axis has.
  ir::Expr count(ir::Expr extent) const;
  /// Where the first of a pair stands.
  ir::Expr first(ir::Expr pair) const;
};

struct Pairing {
  std::vector<PairedAxis> axes;  ///< One or two, in the order of the depth.
  std::int64_t channels;
  ir::Shape patches;  ///< The view's rows, with the paired axes counted in pairs.
  std::size_t batch_axes;
  std::int64_t points;
};

/// Empty unless the product is a convolution that the method suits, and makes faster.
std::optional<Pairing> pairing_of(const ir::MatMul& product, const Target& target);

}  // namespace onnx2cpp::codegen
