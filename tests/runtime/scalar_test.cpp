#include "runtime/scalar.hpp"

#include <limits>

#include "tests/support/catch.hpp"

namespace {

using onnx2cpp_runtime::bfloat16;
using onnx2cpp_runtime::float16;
namespace scalar = onnx2cpp_runtime::scalar;

template <class T>
using Limits = std::numeric_limits<T>;
constexpr float infinity = Limits<float>::infinity();
constexpr float not_a_number = Limits<float>::quiet_NaN();

/// The number that IEEE 754 gives a code without a sign, as if the exponent had no limit.
double value_of(int code, int fraction_bits) {
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const int exponent = code >> fraction_bits;
  const int fraction = code & ((1 << fraction_bits) - 1);
  if (exponent == 0) return std::ldexp(fraction, 1 - bias - fraction_bits);
  return std::ldexp(fraction + (1 << fraction_bits), exponent - bias - fraction_bits);
}

/// The first finite code that decodes wrongly, or around whose upper midpoint a Wide rounds wrongly; or -1.
template <class Half, class Wide>
int first_faulty_code(int fraction_bits) {
  const auto code_of = [](Wide value) { return int{scalar::cast<Half>(value).bits}; };
  for (int code = 0; code < 0x8000 - (1 << fraction_bits); ++code) {
    const double value = value_of(code, fraction_bits);
    const auto midpoint = static_cast<Wide>((value + value_of(code + 1, fraction_bits)) / 2);
    const auto negative = scalar::bitcast<Half>(static_cast<std::uint16_t>(code | 0x8000));
    const bool right =
        scalar::cast<double>(negative) == -value && code_of(static_cast<Wide>(-value)) == (code | 0x8000) &&
        code_of(std::nextafter(midpoint, Wide{0})) == code && code_of(midpoint) == code + code % 2 &&
        code_of(std::nextafter(midpoint, Wide{infinity})) == code + 1;
    if (!right) return code;
  }
  return -1;
}

}  // namespace

TEST_CASE("halves round once, to nearest even, at every code") {
  CHECK(first_faulty_code<float16, float>(10) == -1);
  CHECK(first_faulty_code<float16, double>(10) == -1);
  CHECK(first_faulty_code<bfloat16, float>(7) == -1);
  CHECK(first_faulty_code<bfloat16, double>(7) == -1);
  CHECK(scalar::cast<bfloat16>(std::int32_t{(1 << 30) + (1 << 22) + 1}) == 0x1.02p30F);
}

TEMPLATE_TEST_CASE("halves keep infinity and NaN", "", float16, bfloat16) {
  CHECK(TestType(-infinity) == -infinity);
  CHECK(scalar::cast<TestType>(1e300) == infinity);
  CHECK(std::isnan(static_cast<float>(TestType(scalar::bitcast<float>(0x7f800001U)))));
  CHECK(scalar::is_nan(scalar::cast<TestType>(scalar::bitcast<double>(std::uint64_t{0x7ff0000000000001}))));
  CHECK_FALSE(scalar::is_nan(TestType(infinity)));
}

TEMPLATE_TEST_CASE("a cast to an integer truncates and saturates", "", std::int8_t, std::uint8_t,
                   std::int32_t, std::uint32_t, std::int64_t, std::uint64_t) {
  const double beyond = std::ldexp(1.0, Limits<TestType>::digits);
  CHECK(scalar::cast<TestType>(7.9F) == 7);
  CHECK(scalar::cast<TestType>(-7.9) == (Limits<TestType>::is_signed ? static_cast<TestType>(-7) : 0));
  CHECK(scalar::cast<TestType>(not_a_number) == 0);
  CHECK(scalar::cast<TestType>(beyond) == Limits<TestType>::max());
  CHECK(scalar::cast<TestType>(beyond / 2) == Limits<TestType>::max() / 2 + 1);
  CHECK(scalar::cast<TestType>(-infinity) == Limits<TestType>::min());
}

TEST_CASE("a cast to bool asks whether the value isn't zero") {
  CHECK(scalar::cast<bool>(not_a_number));
  CHECK(scalar::cast<bool>(256));
  CHECK(scalar::cast<bool>(float16(0.25F)));
  CHECK_FALSE(scalar::cast<bool>(-0.0));
}

TEST_CASE("integer division is defined for all operands") {
  struct Row {
    int left, right, div, rem, floor_div, floor_mod;
  };
  constexpr int least = Limits<int>::min();
  for (const Row row : {Row{7, 2, 3, 1, 3, 1}, Row{-7, 2, -3, -1, -4, 1}, Row{7, -2, -3, 1, -4, -1},
                        Row{-7, -2, 3, -1, 3, -1}, Row{-6, 2, -3, 0, -3, 0}, Row{-7, 0, 0, 0, 0, 0},
                        Row{least, -1, least, 0, least, 0}}) {
    CAPTURE(row.left, row.right);
    CHECK(scalar::div(row.left, row.right) == row.div);
    CHECK(scalar::rem(row.left, row.right) == row.rem);
    CHECK(scalar::floor_div(row.left, row.right) == row.floor_div);
    CHECK(scalar::floor_mod(row.left, row.right) == row.floor_mod);
  }
  CHECK(scalar::div<std::uint8_t>(200, 255) == 0);
}

TEST_CASE("integers wrap, and long shifts leave nothing") {
  CHECK(scalar::mul<std::uint16_t>(65535, 65535) == 1);
  CHECK(scalar::add(Limits<int>::max(), 1) == Limits<int>::min());
  CHECK(scalar::abs(Limits<int>::min()) == Limits<int>::min());
  CHECK(scalar::pow<std::int64_t>(3, 39) == 4052555153018976267);
  CHECK(scalar::pow(2, -1) == 0);
  CHECK(scalar::pow(-1, -3) == -1);
  CHECK(scalar::shift_left(1U, 32U) == 0);
  CHECK(scalar::shift_left(1, -1) == 0);
  CHECK(scalar::shift_right(-8, 1) == -4);
  CHECK(scalar::shift_right(-8, 99) == -1);
}

TEST_CASE("float operations at their edges") {
  for (const auto function : {scalar::min<float>, scalar::max<float>}) {
    CHECK(std::isnan(function(not_a_number, 1)));
    CHECK(std::isnan(function(1, not_a_number)));
  }
  CHECK(scalar::round(2.5F) == 2);
  CHECK(scalar::round(-3.5) == -4);
  CHECK(scalar::floor_mod(-7.5F, 2.0F) == 0.5F);
  CHECK(scalar::sigmoid(-infinity) == 0);
  CHECK(scalar::sigmoid(infinity) == 1);
  CHECK(scalar::sigmoid(-80.0F) == Approx(1.8048513878e-35));
}
