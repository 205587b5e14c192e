#include "rmodel/ops/sizes.hpp"

#include <algorithm>
#include <cmath>

#include "rmodel/graph/limits.hpp"
#include "rmodel/ir/traverse.hpp"
#include "rmodel/ops/advice.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/scope.hpp"

namespace onnx2cpp::ops {
namespace {

const std::string& output_name(const Node& node, std::size_t output) {
  const std::vector<std::string>& names = node.source().outputs;
  return node.has_output(output) ? names[output] : *std::ranges::find(names, false, &std::string::empty);
}

}  // namespace

std::vector<Expr> list_elements(Builder& builder, const Tensor& tensor) {
  require_integer(tensor);
  return listed_values(builder, tensor);
}

std::vector<Expr> listed_values(Builder& builder, const Tensor& tensor) {
  if (auto known = builder.elements(tensor)) return *known;
  const auto count = tensor.size().as_int();
  if (!count || *count > static_cast<std::int64_t>(limits::nodes)) {
    fail("a list of sizes must be short and of a fixed length, but has the shape {}",
         to_string(tensor.shape()));
  }
  std::vector<Expr> elements;
  for (std::int64_t position = 0; position < *count; ++position) {
    elements.push_back(builder.traced_element(tensor, position));
  }
  return elements;
}

Expr scalar_element(Builder& builder, const Tensor& tensor, std::string_view role) {
  builder.require_equal(tensor.size(), 1, fmt::format("{} must have one element", role));
  if (auto known = builder.elements(tensor)) return known->front();
  return is_integer(tensor.type()) ? builder.traced_element(tensor, 0) : tensor(Index(tensor.rank(), 0));
}

std::optional<Ints> ints_from(const Node& node, std::size_t position, const std::string& attribute) {
  if (node.has_input(position)) return node.ints(position);
  if (node.has(attribute)) return node.attribute<Ints>(attribute);
  return std::nullopt;
}

std::vector<Expr> to_expressions(const Ints& values) { return {values.begin(), values.end()}; }

Expr as_size(Builder& builder, Expr value, Expr bound) {
  return value.is_size() ? value : builder.measure(value, bound);
}

std::optional<std::int64_t> user_bound(const Node& node) {
  const auto& bounds = node.scope().lowering().options.max_sizes;
  for (const std::string& output : node.source().outputs) {
    if (const auto found = bounds.find(output); found != bounds.end())
      return std::min(found->second, limits::elements);
  }
  return std::nullopt;
}

std::optional<Expr> likely_bound(Builder& builder, Expr value) {
  // Beyond this, the bound is more likely an accident of the arithmetic than what the model means.
  constexpr std::int64_t largest = 1 << 20;
  const Expr most = builder.range(builder.with_measured(max(value, 0)), Certainty::likely).high;
  if (!most.defined()) return std::nullopt;
  const Expr at_one = rewrite(most, [](Expr node) { return node.op() == Op::dim ? Expr(1) : node; });
  return (at_one <= largest).is(1) ? std::optional(max(most, 0)) : std::nullopt;
}

void refuse_unbounded(const Node& node, std::size_t output, const Tensors& causes) {
  const std::string options = const_options(node.builder(), causes);
  throw Unbounded(
      fmt::format("the size of '{0}' depends on data, and the model gives no bound; add --max {0}=N{1}",
                  output_name(node, output), options.empty() ? "" : ", or " + options));
}

Expr as_bounded_size(const Node& node, Expr value, const Tensors& causes, std::size_t number) {
  Builder& builder = node.builder();
  if (const Expr measured = builder.with_measured(value); measured.is_size()) return measured;
  if (const auto bound = user_bound(node)) return builder.measure(value, *bound);
  if (const auto bound = likely_bound(builder, value)) return builder.measure(value, *bound);
  const auto size = node.scope().lowering().implied_bounds.measure(builder, value, {&node.source(), number},
                                                                   output_name(node, 0));
  if (!size) refuse_unbounded(node, 0, causes);
  return *size;
}

Shape extents_from(const Node& node, std::size_t position) {
  const Tensor list = node.input(position);
  Shape extents = list_elements(node.builder(), list);
  if (extents.size() > limits::rank)
    fail("a rank of {} is above the limit of {}", extents.size(), limits::rank);
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    const Expr extent = extents[axis] =
        as_bounded_size(node, extents[axis], {list}, position * limits::rank + axis);
    node.builder().require(extent >= 0, "an extent must not be negative");
    if (extent.as_int() > limits::elements) fail("an extent is above the limit of {}", limits::elements);
  }
  return extents;
}

Expr only_size(const Node& node, std::size_t position, std::string_view role) {
  const Tensor input = node.input(position);
  require_integer(input);
  return as_bounded_size(node, scalar_element(node.builder(), input, role), {input}, position);
}

std::vector<Expr> lengths_from(const Node& node, std::size_t position, Expr extent) {
  std::vector<Expr> lengths = list_elements(node.builder(), node.input(position));
  for (Expr& length : lengths) length = as_size(node.builder(), length, extent);
  return lengths;
}

bool is_endless(Expr value) {
  constexpr std::int64_t least = 999'999'999;
  const auto known = value.as_int();
  return known && (*known >= least || *known <= -least);
}

std::optional<Expr> whole_number(Builder& builder, Expr value) {
  if (value.type() == DType::int64) return value;
  if (value.type() != DType::float32 && value.type() != DType::float64) return std::nullopt;
  constexpr std::int64_t exact = std::int64_t{1} << 24;
  if (const auto known = value.as_double()) {
    if (std::abs(*known) <= exact && *known == std::floor(*known)) return cast(DType::int64, value);
  } else if (value.is_size() && value.op() == Op::cast && is_integer(value.operand(0).type())) {
    const Expr integer = cast(DType::int64, value.operand(0));
    if (integer.is_entry_size())
      builder.require(integer >= -exact && integer <= exact,
                      "the model holds a size in a float, and it doesn't fit");
    return integer;
  }
  return std::nullopt;
}

bool proves(const Builder& builder, Expr condition) { return builder.resolve(condition).is(1); }

}  // namespace onnx2cpp::ops
