// Seeded index expressions, evaluated at every index of a tile, against the regions that are claimed for it.
#include "codegen/schedule/footprint.hpp"

#include <algorithm>
#include <random>

#include "rmodel/ir/context.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"
#include "tests/support/catch.hpp"

namespace onnx2cpp::codegen {
namespace {

using ir::Expr;
using Point = std::array<std::int64_t, 3>;

constexpr Point extents{12, 5, 3};
constexpr std::int64_t free_value = 5;

/// An expression, and the same arithmetic on plain integers.
struct Formula {
  Expr expression;
  std::function<std::int64_t(const Point&)> value;
};

std::int64_t floor_quotient(std::int64_t value, std::int64_t divisor) {
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}

class Formulas {
 public:
  Formulas(unsigned seed, ir::Shape shape) : random_(seed), shape_(std::move(shape)) {}

  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(random_() % static_cast<unsigned>(high - low + 1));
  }

  std::int64_t value_of(Expr size) const {
    return ir::substitute(size, {{free_, free_value}}).as_int().value();
  }

  Formula any(int depth) {
    const auto axis = static_cast<std::size_t>(between(0, 2));
    if (depth == 0) return {ir::index(axis, shape_[axis]), [=](const Point& at) { return at[axis]; }};
    const Formula a = any(depth - 1);
    const Formula b = any(static_cast<int>(between(0, depth - 1)));
    // A factor or divisor may be a free dimension, or one that may be negative.
    const std::int64_t kind = between(0, 5);
    const std::int64_t k = kind < 2 ? free_value - kind * 2 : between(1, 7);
    const Expr size = kind < 2 ? free_ - kind * 2 : Expr(k);
    switch (between(0, 8)) {
      case 0:
        return {a.expression * size + b.expression,
                [=](const Point& at) { return a.value(at) * k + b.value(at); }};
      case 1:
        return {a.expression - b.expression, [=](const Point& at) { return a.value(at) - b.value(at); }};
      case 2: return {size - a.expression, [=](const Point& at) { return k - a.value(at); }};
      case 3:
        return {floor_div(a.expression, size),
                [=](const Point& at) { return floor_quotient(a.value(at), k); }};
      case 4:
        return {floor_mod(a.expression, size),
                [=](const Point& at) { return a.value(at) - floor_quotient(a.value(at), k) * k; }};
      case 5:
        return {min(a.expression, b.expression + size),
                [=](const Point& at) { return std::min(a.value(at), b.value(at) + k); }};
      case 6:
        return {max(a.expression - size, b.expression),
                [=](const Point& at) { return std::max(a.value(at) - k, b.value(at)); }};
      case 7:
        return {a.expression * b.expression, [=](const Point& at) { return a.value(at) * b.value(at); }};
      default:
        return {select(a.expression < size, b.expression, a.expression),
                [=](const Point& at) { return a.value(at) < k ? b.value(at) : a.value(at); }};
    }
  }

 private:
  Expr free_ = ir::new_dim(ir::DimKind::free);
  std::mt19937 random_;
  ir::Shape shape_;
};

void for_each_point(const Point& low, const Point& high, const std::function<void(const Point&)>& visit) {
  for (Point at = low; at[0] <= high[0]; ++at[0]) {
    for (at[1] = low[1]; at[1] <= high[1]; ++at[1]) {
      for (at[2] = low[2]; at[2] <= high[2]; ++at[2]) visit(at);
    }
  }
}

Expr masked_load(Expr offset, const ir::Shape& shape) {
  return ir::load(ir::new_buffer(ir::Role::input, DType::float32, shape, "x"), {offset},
                  ir::in_range(offset, ir::product(shape)));
}

TEST_CASE("a footprint holds every element that its tile reads") {
  int narrowed = 0;
  for (unsigned seed = 0; seed < 1500; ++seed) {
    CAPTURE(seed);
    const ir::Context context;
    // In every other case the tile's first row is a dimension, as in generated code.
    const Expr first_row = ir::new_dim(ir::DimKind::counter, extents[0] - 1);
    Formulas formulas(seed, {extents[0], extents[1], extents[2]});
    const Formula offset = formulas.any(3);
    const std::int64_t height = formulas.between(2, 9);
    const std::int64_t width = formulas.between(1, 8);
    const Expr load = masked_load(offset.expression, {height, width});
    if (load.op() != ir::Op::load) continue;
    Point low{};
    Point high{};
    Region tile;
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      low[axis] = formulas.between(0, extents[axis] - 1);
      high[axis] = formulas.between(low[axis], extents[axis] - 1);
      const Expr start = axis == 0 && seed % 2 == 0 ? first_row : Expr(low[axis]);
      tile.push_back({start, start + (high[axis] - low[axis])});
    }
    const Region region = footprint(load, tile, {height, width});
    const auto value_of = [&](Expr end) {
      return formulas.value_of(ir::substitute(end, {{first_row, low[0]}}));
    };
    for_each_point(low, high, [&](const Point& at) {
      const std::int64_t element = offset.value(at);
      if (element < 0 || element >= height * width) return;
      const std::array position{element / width, element % width};
      for (std::size_t axis = 0; axis < position.size(); ++axis)
        REQUIRE(
            (value_of(region[axis].low) <= position[axis] && position[axis] <= value_of(region[axis].high)));
    });
    narrowed += value_of(region[0].high) - value_of(region[0].low) < height - 1 ? 1 : 0;
  }
  CHECK(narrowed > 500);
}

TEST_CASE("a halo holds every row that a row reads") {
  int narrowed = 0;
  for (unsigned seed = 0; seed < 1500; ++seed) {
    CAPTURE(seed);
    const ir::Context context;
    Formulas formulas(seed, {extents[0], extents[1], extents[2]});
    const Formula rest = formulas.any(2);
    const std::int64_t width = formulas.between(1, 8);
    const Expr load = masked_load(ir::index(0, extents[0]) * width + rest.expression, {extents[0], width});
    if (load.op() != ir::Op::load) continue;
    const Halo halo = halo_of(load, extents[0], width);
    const std::int64_t before = formulas.value_of(halo.before);
    const std::int64_t after = formulas.value_of(halo.after);
    for_each_point({}, {extents[0] - 1, extents[1] - 1, extents[2] - 1}, [&](const Point& at) {
      const std::int64_t row = at[0] + floor_quotient(rest.value(at), width);
      if (row >= 0 && row < extents[0]) REQUIRE((at[0] - before <= row && row <= at[0] + after));
    });
    narrowed += after < extents[0] - 1 ? 1 : 0;
  }
  CHECK(narrowed > 1000);
}

TEST_CASE("the footprint of a dilated window is exact") {
  const ir::Context context;
  const Expr row = ir::index(0, 100);
  const Expr load = masked_load((row + 3 * ir::index(1, 3) - 3) * 16 + ir::index(2, 16), {100, 16});
  const Region region = footprint(load, {{40, 47}}, {100, 16});
  CHECK((region[0].low.is(37) && region[0].high.is(50) && region[1].low.is(0) && region[1].high.is(15)));
  const Halo halo = halo_of(load, 100, 16);
  CHECK((halo.before.is(3) && halo.after.is(3)));
}

}  // namespace
}  // namespace onnx2cpp::codegen
