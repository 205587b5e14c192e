#include "rmodel/ops/sizes.hpp"

#include <algorithm>
#include <cmath>

#include "rmodel/graph/limits.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/scope.hpp"

namespace onnx2cpp::ops {

std::vector<Expr> list_elements(Builder& builder, const Tensor& tensor) {
  require_integer(tensor);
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

void refuse_unbounded(const Node& node, std::size_t output, const Tensors& causes) {
  const std::string options = const_options(node.builder(), causes);
  const std::string& name =
      node.has_output(output) ? node.source().outputs[output] : node.source().outputs.front();
  throw Refusal(
      fmt::format("the size of '{}' depends on data, and the model gives no bound; add --max {}=N{}", name,
                  name, options.empty() ? "" : ", or " + options));
}

Expr as_bounded_size(const Node& node, Expr value, const Tensors& causes) {
  if (value.is_size()) return value;
  const auto bound = user_bound(node);
  if (!bound) refuse_unbounded(node, 0, causes);
  return node.builder().measure(value, *bound);
}

Shape extents_from(const Node& node, std::size_t position) {
  const Tensor list = node.input(position);
  Shape extents = list_elements(node.builder(), list);
  if (extents.size() > limits::rank)
    fail("a rank of {} is above the limit of {}", extents.size(), limits::rank);
  for (Expr& extent : extents) {
    extent = as_bounded_size(node, extent, {list});
    node.builder().require(extent >= 0, "an extent must not be negative");
    if (extent.as_int() > limits::elements) fail("an extent is above the limit of {}", limits::elements);
  }
  return extents;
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
