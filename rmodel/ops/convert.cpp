#include "rmodel/ops/convert.hpp"

#include <array>
#include <cmath>
#include <limits>

#include "rmodel/ops/operands.hpp"

namespace onnx2cpp::ops {
namespace {

/// What the codes that aren't numbers mean.
enum class Specials : std::uint8_t {
  none,
  nan_on_top,  ///< The greatest magnitude is NaN.
  nan_as_negative_zero,
  infinity_and_nan  ///< As in IEEE 754: infinity follows the largest number, and NaNs follow that.
};

/// A sign bit above a magnitude, whose low bits are the mantissa.
struct Format {
  DType type;
  int mantissa_bits;
  int bias;
  int largest;  ///< The magnitude of the largest number.
  Specials specials;

  int sign_bit() const { return 1 << (bit_width(type) - 1); }
  /// The distance between subnormal numbers.
  double quantum() const { return std::ldexp(1.0, 1 - bias - mantissa_bits); }
};

constexpr std::array formats{
    Format{DType::float8e4m3fn, 3, 7, 0x7e, Specials::nan_on_top},
    Format{DType::float8e4m3fnuz, 3, 8, 0x7f, Specials::nan_as_negative_zero},
    Format{DType::float8e5m2, 2, 15, 0x7b, Specials::infinity_and_nan},
    Format{DType::float8e5m2fnuz, 2, 16, 0x7f, Specials::nan_as_negative_zero},
    Format{DType::float4e2m1, 1, 1, 0x7, Specials::none},
    Format{DType::float6e2m3, 3, 1, 0x1f, Specials::none},
    Format{DType::float6e3m2, 2, 3, 0x1f, Specials::none},
};

const Format* format_of(DType type) {
  for (const Format& format : formats) {
    if (format.type == type) return &format;
  }
  return nullptr;
}

/// The layout of a float32 or a float64.
struct Wide {
  DType bits_type;
  int mantissa_bits;
  int bias;
};
constexpr Wide single_layout{DType::uint32, 23, 127};
constexpr Wide double_layout{DType::uint64, 52, 1023};

const Wide& layout_of(Expr value) { return value.type() == DType::float32 ? single_layout : double_layout; }

Expr not_a_number() { return constant(DType::float32, std::numeric_limits<double>::quiet_NaN()); }

Expr decode_float(const Format& format, Expr element) {
  const Expr code = cast(DType::uint32, element);
  const Expr magnitude = bit_and(code, format.sign_bit() - 1);
  const Expr rebiased = magnitude + ((single_layout.bias - format.bias) << format.mantissa_bits);
  const Expr normal =
      bitcast(DType::float32, shift_left(rebiased, single_layout.mantissa_bits - format.mantissa_bits));
  const Expr subnormal = cast(DType::float32, magnitude) * format.quantum();
  Expr value = select(magnitude < (1 << format.mantissa_bits), subnormal, normal);
  if (format.largest + 1 < format.sign_bit())
    value = select(magnitude > format.largest, not_a_number(), value);
  if (format.specials == Specials::infinity_and_nan) {
    value = select(equal(magnitude, format.largest + 1), highest(DType::float32), value);
  }
  value = select(code >= format.sign_bit(), -value, value);
  if (format.specials != Specials::nan_as_negative_zero) return value;
  return select(equal(code, format.sign_bit()), not_a_number(), value);
}

/// The magnitude nearest to a number that isn't negative, as if the exponent had no upper limit.
Expr nearest_magnitude(const Format& format, Expr number) {
  const Wide& wide = layout_of(number);
  const int dropped = wide.mantissa_bits - format.mantissa_bits;
  const Expr bits = bitcast(wide.bits_type, number);
  const Expr odd = bit_and(shift_right(bits, dropped), 1);
  const Expr rounded = shift_right(bits + odd + ((std::int64_t{1} << (dropped - 1)) - 1), dropped);
  const Expr normal = cast(DType::int32, rounded) - ((wide.bias - format.bias) << format.mantissa_bits);
  const Expr subnormal = cast(DType::int32, round(number * (1 / format.quantum())));
  return select(number < std::ldexp(1.0, 1 - format.bias), subnormal, normal);
}

Expr encode_float(const Format& format, Expr number, bool saturate) {
  // In every format that has one, the code after the largest number is what an overflow becomes.
  const bool overflows = !saturate && format.specials != Specials::none;
  const Expr magnitude = min(nearest_magnitude(format, abs(number)), format.largest + (overflows ? 1 : 0));
  const DType signed_bits = number.type() == DType::float32 ? DType::int32 : DType::int64;
  const Expr sign = cast(DType::int32, bitcast(signed_bits, number) < 0) * format.sign_bit();
  const Expr code = bit_or(magnitude, sign);
  const Expr negative_zero = like(code, format.sign_bit());
  switch (format.specials) {
    case Specials::nan_on_top: return select(is_nan(number), bit_or(sign, 0x7f), code);
    case Specials::infinity_and_nan: return select(is_nan(number), bit_or(sign, 0x7e), code);
    case Specials::nan_as_negative_zero:
      return select(is_nan(number), negative_zero, select(equal(magnitude, 0), magnitude, code));
    case Specials::none: break;
  }
  return select(is_nan(number), negative_zero, code);
}

// A float8e8m0 is 2^(code - 127).
constexpr int exponent_bias = 127;
constexpr int exponent_nan = 0xff;

Expr decode_exponent(Expr element) {
  const Expr code = cast(DType::uint32, element);
  const Expr value = bitcast(DType::float32, shift_left(code, single_layout.mantissa_bits));
  const Expr least = like(value, std::ldexp(1.0, -exponent_bias));
  return select(equal(code, exponent_nan), not_a_number(), select(equal(code, 0), least, value));
}

Expr encode_exponent(Expr number, const Conversion& conversion) {
  // Every float32 is a normal float64, so its exponent can be read off.
  const Expr magnitude = abs(cast(DType::float64, number));
  const std::int64_t unit = std::int64_t{1} << double_layout.mantissa_bits;
  std::int64_t carry = 0;
  if (conversion.rounding == ExponentRounding::up) carry = unit - 1;
  if (conversion.rounding == ExponentRounding::nearest) carry = unit / 2;
  const Expr exponent = shift_right(bitcast(DType::uint64, magnitude) + carry, double_layout.mantissa_bits);
  const Expr code = cast(DType::int32, exponent) - (double_layout.bias - exponent_bias);
  const Expr invalid = conversion.saturate ? is_nan(magnitude) : !in_range(code, exponent_nan);
  return select(invalid, like(code, exponent_nan), clamp(code, 0, exponent_nan - 1));
}

Expr encode_narrow_integer(DType type, Expr number) {
  const int count = 1 << bit_width(type);
  const int least = is_signed_integer(type) ? -count / 2 : 0;
  const Expr whole = cast(DType::int32, number);
  if (!is_float(number.type())) return bit_and(whole - least, count - 1) + least;
  // ONNX leaves a float out of range undefined. Its reference gives 0.
  return select(whole >= least && whole < least + count, whole, like(whole, 0));
}

}  // namespace

Expr decoded(DType type, Expr element) {
  if (type == DType::float8e8m0) return decode_exponent(element);
  const Format* format = format_of(type);
  return format != nullptr ? decode_float(*format, element) : element;
}

Expr encoded(DType type, Expr number, const Conversion& conversion) {
  const DType storage = storage_type(type);
  if (storage == type) return cast(type, number);
  if (is_integer(type)) return cast(storage, encode_narrow_integer(type, number));
  if (type == DType::float8e8m0) return cast(storage, encode_exponent(number, conversion));
  const Expr wide = number.type() == DType::float64 ? number : cast(DType::float32, number);
  return cast(storage, encode_float(*format_of(type), wide, conversion.saturate));
}

}  // namespace onnx2cpp::ops
