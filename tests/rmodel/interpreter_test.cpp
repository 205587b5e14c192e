#include "rmodel/ir/interpreter.hpp"

#include <limits>
#include <numeric>

#include "rmodel/graph/error.hpp"
#include "rmodel/ir/context.hpp"
#include "rmodel/ir/index_math.hpp"
#include "tests/support/catch.hpp"

namespace onnx2cpp::ir {
namespace {

using Ints = std::vector<std::int64_t>;
using Floats = std::vector<float>;

template <class T>
std::vector<T> values_of(const TensorData& data) {
  std::vector<T> values;
  for (std::int64_t position = 0; position < data.size(); ++position) values.push_back(data.at<T>(position));
  return values;
}

const Buffer* floats(const Ints& shape, const Floats& values) {
  return new_constant(TensorData::of(DType::float32, shape, values), "floats");
}

const Buffer* result(DType type, const Shape& shape, Role role = Role::temporary) {
  return new_buffer(role, type, shape, "result");
}

template <class T>
std::vector<T> folded(const std::vector<Step>& steps, const Buffer* wanted) {
  return values_of<T>(fold(steps, {wanted}).front());
}

}  // namespace

TEST_CASE("the interpreter visits every index, however a box splits into batches") {
  const Context context;
  for (const Ints& extents :
       {Ints{}, Ints{5000}, Ints{3, 1025}, Ints{2, 3, 700}, Ints{7, 0, 2}, Ints{2, 1, 45, 5, 7}}) {
    const Shape shape = to_shape(extents);
    const Buffer* output = result(DType::int64, shape);
    Ints wanted(static_cast<std::size_t>(element_count(extents)));
    std::iota(wanted.begin(), wanted.end(), 0);
    CHECK(folded<std::int64_t>({{Map{output, shape, linearize(indices(shape), shape)}}}, output) == wanted);
  }
}

TEST_CASE("the interpreter's sums span batches and don't round on the way") {
  const Context context;
  const Buffer* output = result(DType::float32, {2});
  const Expr term = select(equal(index(1, 3001), 0), constant(DType::float32, 1 << 24),
                           cast(DType::float32, index(0, 2) + 1));
  CHECK(folded<float>({{Reduce{output, {2}, {3001}, Combine::sum, term}}}, output) ==
        Floats{16780216, 16783216});
  CHECK(folded<float>({{Reduce{output, {2}, {0}, Combine::product, term}}}, output) == Floats{1, 1});
}

TEST_CASE("the interpreter's search gives the first of equals, and NaN beats all") {
  const Context context;
  const float nan = std::numeric_limits<float>::quiet_NaN();
  const Expr value = load(floats({2, 4}, {1, 3, 3, 1, 9, nan, -9, nan}), indices({2, 4}));
  const Buffer* output = result(DType::int64, {2});
  CHECK(folded<std::int64_t>({{Reduce{output, {2}, {4}, Combine::arg_max, value}}}, output) == Ints{1, 1});
  CHECK(folded<std::int64_t>({{Reduce{output, {2}, {4}, Combine::arg_min, value}}}, output) == Ints{0, 1});
}

TEST_CASE("the interpreter tells a faulty load from a faulty index") {
  const Context context;
  const Buffer* source = floats({2, 2}, {1, 2, 3, 4});
  const Buffer* output = result(DType::float32, {3});
  const Expr column = index(0, 3);
  const auto run = [&](Expr value) { return folded<float>({{Map{output, {3}, value}}}, output); };
  CHECK(run(load(source, {1, column}, column < 2)) == Floats{3, 4, 0});
  CHECK(run(load(source, {column + 1})) == Floats{2, 3, 4});
  CHECK_THROWS_AS(run(load(source, {0, column})), std::logic_error);
  CHECK_THROWS_AS(run(load(source, {0, checked(column, 2)})), Error);
}

TEST_CASE("a variable keeps what a loop's scatters leave in it") {
  const Context context;
  const Buffer* counts = result(DType::int64, {3}, Role::variable);
  const Expr iteration = new_dim(DimKind::counter, 3);
  const Expr position = index(0, 5);
  const Step scatter{Scatter{counts, {5}, floor_mod(position, 2), iteration, position < 3, Combine::sum}};
  const Step loop{Loop{iteration, 4, nullptr, {{}, {scatter}}}};
  CHECK(folded<std::int64_t>({{Map{counts, {3}, 10}}, loop}, counts) == Ints{22, 16, 10});
}

TEST_CASE("the interpreter runs a kernel's matrix products") {
  const Context context;
  const Buffer* output = result(DType::float32, {2, 2});
  const MatMul product{output,
                       floats({2, 2}, {1, 2, 3, 4}),
                       floats({2, 2, 2}, {1, 0, 0, -1, 2, 1, 5, 0}),
                       floats({2}, {0.5, 1}),
                       2,
                       2,
                       2,
                       1,
                       0,
                       20};
  CHECK(folded<float>({{Kernel{2, {{product}}, {}, {}}}}, output) == Floats{1.5, 0, 20, 4});
}

TEST_CASE("folding refuses what would exhaust memory or time") {
  const Context context;
  const Shape large{std::int64_t{1} << 32};
  const Buffer* output = result(DType::int64, large);
  CHECK_THROWS_AS(fold({{Map{output, large, 1}}}, {output}), Error);
  const Buffer* total = result(DType::int64, {});
  CHECK_THROWS_AS(fold({{Reduce{total, {}, {large[0], 1024}, Combine::sum, 1}}}, {total}), Error);
}

}  // namespace onnx2cpp::ir
