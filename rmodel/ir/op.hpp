#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "rmodel/graph/dtype.hpp"

// Operations with one type for all operands and the result. Each is the function of the same name in
// runtime/scalar.hpp, which defines its meaning for the interpreter, the folder and both back ends.
// All are total: integers wrap, and dividing an integer by zero gives zero.
// clang-format off
#define ONNX2CPP_ARITHMETIC_OPS(X) /* two integers or floats; div and rem truncate; min and max keep NaN */ \
  X(add) X(sub) X(mul) X(div) X(rem) X(floor_div) X(floor_mod) X(min) X(max) X(pow)
#define ONNX2CPP_BITWISE_OPS(X) /* two integers; a shift by the width or more shifts everything out */ \
  X(bit_and) X(bit_or) X(bit_xor) X(shift_left) X(shift_right)
#define ONNX2CPP_SIGN_OPS(X) /* one integer or float */ \
  X(neg) X(abs)
#define ONNX2CPP_MATH_OPS(X) /* one float; round goes to nearest even */ \
  X(floor) X(ceil) X(round) X(sqrt) X(exp) X(expm1) X(log) X(log1p) X(sigmoid) X(tanh) X(erf) \
  X(sin) X(cos) X(tan) X(asin) X(acos) X(atan) X(sinh) X(cosh) X(asinh) X(acosh) X(atanh)
// clang-format on

namespace onnx2cpp::ir {

enum class Op : std::uint8_t {
  constant,
  dim,      ///< A size known only at run time. Operand, if any: its inclusive upper bound.
  index,    ///< A loop position in [0, extent). Operand: the extent.
  load,     ///< Operands: mask, then an index per axis or one row-major offset. Zero where the mask is false.
  checked,  ///< Operands: mask, value, extent. The value if in [0, extent); else 0, and an error if masked
            ///< in.
  cast,     ///< Float to integer truncates and saturates, and NaN gives 0. Integer to integer wraps.
  bitcast,
  select,  ///< Operands: condition, then, otherwise. Both sides are evaluated.
  equal,
  less,
  less_equal,
  is_nan,
  logical_and,
  logical_or,
  logical_not,
  fma,  ///< Operands: two factors and a sum. One step of an operator's own sum of float products.
#define ONNX2CPP_ENUMERATOR(name) name,
  // clang-format off
  ONNX2CPP_ARITHMETIC_OPS(ONNX2CPP_ENUMERATOR)
  ONNX2CPP_BITWISE_OPS(ONNX2CPP_ENUMERATOR)
  ONNX2CPP_SIGN_OPS(ONNX2CPP_ENUMERATOR)
  ONNX2CPP_MATH_OPS(ONNX2CPP_ENUMERATOR)
// clang-format on
#undef ONNX2CPP_ENUMERATOR
};

std::string_view name_of(Op op);

/// One scalar of any storage type. Signed integers are sign-extended; all else, the bit patterns of floats
/// included, is zero-extended.
using Bits = std::uint64_t;

/// Applies an operation from `cast` on to `count` lanes. `operand_type` is that of the last operand.
/// float16 and bfloat16 take part only in cast, bitcast and select.
void evaluate(Op op, DType result_type, DType operand_type, std::span<const Bits* const> operands,
              Bits* result, std::int64_t count);

/// The element at a row-major position of dense data.
Bits read_element(DType type, const std::byte* data, std::int64_t position);
void write_element(DType type, std::byte* data, std::int64_t position, Bits value);

}  // namespace onnx2cpp::ir
