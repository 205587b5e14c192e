#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "runtime/cpu/matmul.hpp"
#include "runtime/cpu/row_lanes.hpp"
#include "runtime/cpu/simd_loops.hpp"
#include "runtime/cpu/simd_math.hpp"
#include "tests/support/catch.hpp"

namespace rt = onnx2cpp_runtime;
namespace simd = rt::simd;

namespace {

// Floats of every sign, exponent and kind, and the places where the functions change their method.
std::vector<float> all_kinds_of_floats() {
  std::vector<float> values{0.0F, -0.0F, INFINITY, -INFINITY, 1,      -1,     0.5F,
                            2.5F, -3.5F, 88.7F,    88.8F,     -87.4F, -103.9F};
  for (std::uint64_t bits = 1; bits >> 32 == 0; bits += 65521)
    values.push_back(rt::copy_bits<float>(static_cast<std::uint32_t>(bits)));
  return values;
}

// In units in the last place. Errors below `floor` don't count.
double worst_error(simd::Floats (*function)(simd::Floats), double (*exact)(double), double floor = 0) {
  double worst = 0;
  for (const float x : all_kinds_of_floats()) {
    const float got = function(simd::splat(x))[0];
    const double want = exact(x);
    const auto rounded = static_cast<float>(want);
    if (got == rounded || (std::isnan(got) && std::isnan(want)) || std::abs(got - want) < floor) continue;
    const double error =
        std::abs(got - want) / (std::nextafter(std::abs(rounded), INFINITY) - std::abs(rounded));
    worst = std::isnan(error) ? INFINITY : std::max(worst, error);
  }
  return worst;
}

// Small integers, so that every sum is exact.
std::vector<float> numbers(std::int64_t count, int seed) {
  std::vector<float> values;
  values.reserve(static_cast<std::size_t>(count));
  for (std::int64_t n = 0; n < count; ++n)
    values.push_back(static_cast<float>((n * n * 7 + n * seed) % 11 - 5));
  return values;
}

void check_product(int rows, int depth, int columns) {
  const std::vector<float> left = numbers(rows * depth, 1);
  const std::vector<float> right = numbers(depth * columns, 2);
  const std::vector<float> bias = numbers(columns + 16, 3);
  std::vector<float> panels((columns + 15) / 16 * 16 * depth);
  std::vector<float> want(rows * columns + 1, -1);
  for (int column = 0; column < columns; ++column) {
    for (int k = 0; k < depth; ++k)
      panels[(column / 16 * depth + k) * 16 + column % 16] = right[k * columns + column];
    for (int row = 0; row < rows; ++row) {
      float sum = bias[column];
      for (int k = 0; k < depth; ++k) sum += left[row * depth + k] * right[k * columns + column];
      want[row * columns + column] = std::clamp(sum, -20.0F, 30.0F);
    }
  }
  CAPTURE(rows, depth, columns);
  const rt::Finish finish{bias.data(), true, -20, true, 30};
  std::vector<float> got(want.size(), -1);
  rt::multiply<0>(
      rt::MatMul<rt::Storage::panels>{left.data(), panels.data(), got.data(), depth, columns, finish}, rows);
  REQUIRE(got == want);
  got.assign(want.size(), -1);
  rt::multiply<0>(
      rt::MatMul<rt::Storage::rows>{left.data(), right.data(), got.data(), depth, columns, finish}, rows);
  REQUIRE(got == want);
}

template <int Columns, class T>
void check_transposes() {
  for (const int rows : {1, 7, 8, 21, rt::row_lanes::tile_rows}) {
    std::vector<T> source(rows * Columns);
    for (std::size_t n = 0; n < source.size(); ++n) source[n] = static_cast<T>(n + 1);
    std::vector<T> tile(Columns * rt::row_lanes::tile_rows);
    rt::row_lanes::load_tile<Columns>(tile.data(), source.data(), rows);
    bool is_transposed = true;
    for (int n = 0; n < rows * Columns; ++n)
      is_transposed &= tile[n % Columns * rt::row_lanes::tile_rows + n / Columns] == source[n];
    std::vector<T> back(source.size());
    rt::row_lanes::store_tile<Columns>(back.data(), tile.data(), rows);
    CAPTURE(Columns, rows);
    CHECK(is_transposed);
    CHECK(back == source);
  }
}

}  // namespace

TEST_CASE("vector functions are close to the C library's in double precision") {
  CHECK(worst_error([](simd::Floats x) { return simd::exp(x); }, std::exp) <= 2);
  CHECK(worst_error([](simd::Floats x) { return simd::expm1(x); }, std::expm1) <= 3);
  CHECK(worst_error([](simd::Floats x) { return simd::log(x); }, std::log) <= 3);
  CHECK(worst_error([](simd::Floats x) { return simd::log1p(x); }, std::log1p) <= 3);
  CHECK(worst_error([](simd::Floats x) { return simd::tanh(x); }, std::tanh) <= 4);
  CHECK(worst_error([](simd::Floats x) { return simd::erf(x); }, std::erf) <= 6);
  CHECK(worst_error([](simd::Floats x) { return simd::sigmoid(x); },
                    [](double x) { return 1 / (1 + std::exp(-x)); }, 1e-38) <= 4);
}

TEST_CASE("vector rounding is exact") {
  CHECK(worst_error([](simd::Floats x) { return simd::round(x); }, std::nearbyint) == 0);
  CHECK(worst_error([](simd::Floats x) { return simd::floor(x); }, std::floor) == 0);
  CHECK(worst_error([](simd::Floats x) { return simd::ceil(x); }, std::ceil) == 0);
  CHECK(worst_error(
            [](simd::Floats x) { return simd::narrow<std::int16_t>(x); },
            [](double x) { return std::isnan(x) ? 0 : std::trunc(std::clamp(x, -32768.0, 32767.0)); }) == 0);
}

TEST_CASE("vector minima and maxima keep NaN from either side") {
  const simd::Floats nan = simd::splat(std::numeric_limits<float>::quiet_NaN());
  const simd::Floats one = simd::splat(1);
  for (const simd::Floats result : {simd::max(nan, one), simd::max(one, nan), simd::min(nan, one),
                                    simd::min(one, nan), simd::clamp(nan, 0, 1)}) {
    CHECK(std::isnan(result[0]));
  }
}

TEST_CASE("a long vector sum keeps its digits") {
  constexpr std::int64_t count = 10'000'003;
  const simd::Floats parts =
      simd::fold_vectors<simd::Sum>(0, count, [](std::int64_t, int) { return simd::splat(0.1F); });
  CHECK(simd::fold_lanes<simd::Sum>(parts) == Approx(1000000.3).epsilon(1e-4));
}

TEST_CASE("matrix products are right at every edge of their blocks") {
  for (int rows = 0; rows <= 19; ++rows) {
    for (const int columns : {1, 3, 4, 9, 16, 23, 31, 40, 56, 67, 130})
      check_product(rows, rows % 2 == 0 ? 5 : 1, columns);
  }
}

TEST_CASE("tiles are transposed both ways") {
  check_transposes<1, float>();
  check_transposes<2, std::int16_t>();
  check_transposes<3, float>();
  check_transposes<4, float>();
  check_transposes<8, std::int16_t>();
  check_transposes<4, std::uint8_t>();
}
