#pragma once

#include <cstdint>

#include "rmodel/ops/node.hpp"

// Conversion of one element between any two types. The primitives see only storage types, so floats of 8 bits
// or fewer, and integers narrower than a byte, are converted by expressions on their bits.
namespace onnx2cpp::ops {

/// To which power of two a float8e8m0 goes. `nearest` sends ties up.
enum class ExponentRounding : std::uint8_t { up, down, nearest };

struct Conversion {
  /// Whether an 8-bit float that overflows becomes the largest number, and not infinity or NaN.
  bool saturate = true;
  ExponentRounding rounding = ExponentRounding::up;
};

/// The number that an element of a tensor stands for: a float32 for the floats of 8 bits or fewer, and
/// otherwise the element itself.
Expr decoded(DType type, Expr element);

/// A number as an element of `type`, in its storage type. Floats round to nearest even. Integers truncate.
Expr encoded(DType type, Expr number, const Conversion& conversion = {});

}  // namespace onnx2cpp::ops
