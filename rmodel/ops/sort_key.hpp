#pragma once

#include "rmodel/ops/node.hpp"

namespace onnx2cpp::ops {

inline DType key_type(DType type) { return byte_size(type) == 8 ? DType::int64 : DType::int32; }

/// An integer that orders as the value does, so that one routine serves every type, under any
/// floating-point flags. Neighbouring floats have consecutive keys, both zeros have one, and NaN has the
/// last.
inline Expr sort_key(Expr value) {
  const DType type = key_type(value.type());
  if (value.type() == DType::uint32 || value.type() == DType::uint64)
    return bit_xor(cast(type, value), lowest(type));
  if (!is_float(value.type())) return cast(type, value);
  const Expr bits = bitcast(type, value);
  const Expr magnitude = bit_and(bits, highest(type));
  return select(is_nan(value), highest(type), select(bits < 0, -magnitude, magnitude));
}

}  // namespace onnx2cpp::ops
