// Operators that draw random numbers. A number is a pure function of the session's seed, the count of its
// calls, the node's site and the element's position. So no pass need keep draws in order.
#include "runtime/routines/random.hpp"

#include <bit>
#include <cmath>
#include <numbers>

#include "rmodel/ops/axes.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/routine.hpp"
#include "rmodel/ops/scope.hpp"
#include "rmodel/ops/table.hpp"
#include "runtime/routines/scan.hpp"

namespace onnx2cpp::ops {
namespace {

// Nodes of one graph that have the same `seed` draw the same numbers, as in ONNX Runtime.
Tensor site_of(const Node& node) {
  Index site = node.scope().site_of(node.source());
  if (const auto seed = node.source().attributes.find("seed"); seed != node.source().attributes.end()) {
    const auto* whole = std::get_if<std::int64_t>(&seed->second);
    const double value = whole != nullptr ? static_cast<double>(*whole) : node.float_or("seed", 0);
    site.back() = std::bit_cast<std::int64_t>(value);
    site.emplace_back(0);
  }
  return node.builder().map(DType::int64, {site.size()}, [&](const Index& at) {
    Expr part = site[0];
    for (std::size_t next = 1; next < site.size(); ++next)
      part = select(equal(at[0], next), site[next], part);
    return part;
  });
}

/// A node's uniform numbers, strictly between 0 and 1: as many sets of one shape as it asks for.
class Draws {
 public:
  Draws(const Node& node, DType type, const Shape& shape, int sets = 1) : shape_(shape) {
    constexpr const char* header = "runtime/routines/random.hpp";
    const bool is_double = type == DType::float64;
    const Routine routine = is_double
                                ? make_routine(header, "draw_uniform", onnx2cpp_runtime::draw_uniform<double>)
                                : make_routine(header, "draw_uniform", onnx2cpp_runtime::draw_uniform<float>);
    const int per_block = is_double ? 2 : 4;
    const Expr blocks = ceil_div(product(shape) * sets, per_block);
    const Tensor site = site_of(node);
    Builder& builder = node.builder();
    values_ = builder.call(routine, blocks, {builder.random_state(), site},
                           {{is_double ? type : DType::float32, {blocks * per_block}}}, {site.size()})[0];
  }

  Expr operator()(const Index& at, int set = 0) const {
    return values_({product(shape_) * set + linearize(at, shape_)});
  }

 private:
  Shape shape_;
  Tensor values_;
};

/// From the attributes, or like the input.
Builder::ResultType result_of(const Node& node) {
  const bool is_like = node.has_input(0);
  const DType usual = is_like ? node.input(0).type() : DType::float32;
  const DType type = node.has("dtype") ? type_attribute(node, "dtype") : usual;
  if (!is_float(type) || bit_width(type) < 16)
    fail("the result must be a float of 16 bits or more, not {}", name_of(type));
  return {type, is_like ? node.input(0).shape() : to_shape(node.attribute<Ints>("shape"))};
}

double largest_below(DType type, double limit) {
  const Expr nearest = constant(type, limit);
  const auto value_of = [](Expr number) { return *cast(DType::float64, number).as_double(); };
  if (value_of(nearest) < limit) return value_of(nearest);
  const Bits sign = Bits{1} << (bit_width(type) - 1);
  const Bits bits = nearest->payload;
  return value_of(Expr::from_bits(type, value_of(nearest) > 0 ? bits - 1 : (bits | sign) + 1));
}

Tensors uniform(const Node& node) {
  const Builder::ResultType result = result_of(node);
  const double low = node.float_or("low", 0);
  const double high = node.float_or("high", 1);
  const Draws draws(node, result.type, result.shape);
  return {node.builder().map(result.type, result.shape, [&](const Index& at) {
    // Neither term overflows, whatever the range.
    const Expr value = (draws(at) * 2.0 - 1.0) * ((high - low) / 2) + (high + low) / 2;
    return low < high ? min(max(value, low), largest_below(result.type, high)) : value;
  })};
}

// By the Box-Muller transform.
Tensors normal(const Node& node) {
  const Builder::ResultType result = result_of(node);
  const double mean = node.float_or("mean", 0);
  const double scale = node.float_or("scale", 1);
  const Draws draws(node, result.type, result.shape, 2);
  return {node.builder().map(result.type, result.shape, [&](const Index& at) {
    return sqrt(log(draws(at, 0)) * -2.0) * cos(draws(at, 1) * (2 * std::numbers::pi)) * scale + mean;
  })};
}

Tensors bernoulli(const Node& node) {
  const Tensor chances = node.input(0);
  require_float(chances);
  const DType type = node.has("dtype") ? type_attribute(node, "dtype") : chances.type();
  if (storage_type(type) != type) fail("the type {} isn't supported here", name_of(type));
  const Draws draws(node, chances.type(), chances.shape());
  return {
      node.builder().map(type, chances.shape(), [&](const Index& at) { return draws(at) < chances(at); })};
}

// A sample is the number of running sums below a share of the total, so no class of weight 0 is ever drawn.
Tensors multinomial(const Node& node) {
  Builder& builder = node.builder();
  const Tensor logits = node.input(0);
  require_float(logits);
  require_rank(logits, 2, "the input");
  const DType type = node.has("dtype") ? type_attribute(node, "dtype") : DType::int32;
  if (type != DType::int32 && type != DType::int64) fail("the attribute 'dtype' must be int32 or int64");
  const Expr rows = logits.extent(0);
  const Expr classes = logits.extent(1);
  builder.require(classes > 0, "there must be a class to draw");

  const Tensor largest =
      builder.reduce(Combine::max, {rows}, {classes}, [&](const Index& row, const Index& among) {
        return logits({row[0], among[0]});
      });
  const Tensor weights = builder.map(DType::float64, logits.shape(), [&](const Index& at) {
    const Expr top = largest({at[0]});
    return select(equal(logits(at), top), 1.0, exp(logits(at) - top));
  });
  const Routine accumulate =
      make_routine("runtime/routines/scan.hpp", "accumulate", onnx2cpp_runtime::accumulate<double>);
  const Tensor sums =
      builder.call(accumulate, rows, {weights}, {{DType::float64, logits.shape()}}, {classes, 1, 0})[0];

  const Shape shape{rows, positive_attribute(node, "sample_size", 1)};
  const Draws draws(node, DType::float64, shape);
  const Tensor samples =
      builder.reduce(Combine::sum, shape, {classes}, [&](const Index& at, const Index& among) {
        return cast(DType::int64, sums({at[0], among[0]}) < draws(at) * sums({at[0], classes - 1}));
      });
  return {converted(builder, samples, type)};
}

/// The share that is dropped. Before opset 12 only the runtime could choose to train, so that is 0.
Expr dropped_share(const Node& node) {
  if (!node.has_input(2)) return 0.0;
  Builder& builder = node.builder();
  require_boolean(node.input(2));
  if (node.has_input(1)) require_float(node.input(1));
  const Expr ratio =
      node.has_input(1) ? cast(DType::float64, only_element(builder, node.input(1), "ratio")) : Expr(0.5);
  const Expr share = select(only_element(builder, node.input(2), "training_mode"), ratio, 0.0);
  const Expr is_valid = cast(DType::int64, share >= 0.0 && share < 1.0);
  builder.require(equal(is_valid.is_size() ? is_valid : builder.measure(is_valid, 1), 1),
                  "the ratio must be at least 0 and below 1");
  return share;
}

Tensors dropout(const Node& node) {
  Builder& builder = node.builder();
  const Tensor input = node.input(0);
  const Expr share = dropped_share(node);
  const DType mask_type = node.opset() >= 10 ? DType::boolean : input.type();
  if (share.is(0))
    return {input, node.has_output(1) ? filled(builder, mask_type, input.shape(), true) : Tensor()};

  require_float(input);
  const Draws draws(node, DType::float32, input.shape());
  const Tensor mask = builder.map(mask_type, input.shape(),
                                  [&](const Index& at) { return draws(at) >= cast(DType::float32, share); });
  const Tensor kept = builder.map(input.type(), input.shape(), [&](const Index& at) {
    const DType type = input(at).type();
    return input(at) * cast(type, mask(at)) * cast(type, 1.0 / (1.0 - share));
  });
  return {kept, mask};
}

}  // namespace

void add_random_operators(OperatorTable& table) {
  table.add("RandomUniform", {0, 0, "dtype high low seed shape"}, uniform);
  table.add("RandomUniformLike", {1, 1, "dtype high low seed"}, uniform);
  table.add("RandomNormal", {0, 0, "dtype mean scale seed shape"}, normal);
  table.add("RandomNormalLike", {1, 1, "dtype mean scale seed"}, normal);
  table.add("Bernoulli", {1, 1, "dtype seed"}, bernoulli);
  table.add("Multinomial", {1, 1, "dtype sample_size seed"}, multinomial);
  table.add("Dropout", {1, 3, "is_test ratio seed"}, dropout);
}

}  // namespace onnx2cpp::ops
