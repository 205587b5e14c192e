#include "rmodel/ops/movement.hpp"

#include <algorithm>
#include <functional>
#include <span>
#include <utility>

#include "rmodel/ir/traverse.hpp"
#include "rmodel/ops/operands.hpp"

namespace onnx2cpp::ops {
namespace {

/// Longer lists are joined in groups, so that no element chooses among more loads than this.
constexpr std::size_t most_parts = 16;

/// The part that holds a position, where part p starts at starts[p]; found by halving [first, last).
Expr choose_part(Expr position, const std::vector<Expr>& starts, std::size_t first, std::size_t last,
                 const std::function<Expr(std::size_t)>& part) {
  if (last - first == 1) return part(first);
  const std::size_t middle = (first + last) / 2;
  const Expr below = choose_part(position, starts, first, middle, part);
  return choose(position < starts[middle], below, choose_part(position, starts, middle, last, part));
}

/// Slices that make up a whole axis have lengths such as min(n, 2) and max(n - 2, 0), which add up to n.
Expr rejoined(Expr total) {
  const Expr expanded = rewrite(total, [](Expr node) {
    if (node.op() != Op::min || node.type() != DType::int64 || !node.operand(1).is_constant()) return node;
    return node.operand(0) - max(node.operand(0) - node.operand(1), 0);
  });
  return post_order({expanded}).size() < post_order({total}).size() ? expanded : total;
}

Tensor concatenate_few(Builder& builder, std::span<const Tensor> parts, std::size_t axis) {
  if (parts.size() == 1) return parts.front();
  std::vector<Expr> starts{0};
  for (const Tensor& part : parts) starts.push_back(starts.back() + part.shape()[axis]);
  const Shape shape = replaced(parts.front().shape(), axis, rejoined(starts.back()));
  return builder.map(parts.front().type(), shape, [&](const Index& index) {
    return choose_part(index[axis], starts, 0, parts.size(), [&](std::size_t part) {
      return parts[part](replaced(index, axis, index[axis] - starts[part]));
    });
  });
}

void drop_parts(Tensors& parts, const std::function<bool(const Tensor&)>& is_empty) {
  const Tensor first = parts.front();
  std::erase_if(parts, is_empty);
  if (parts.empty()) parts = {first};
}

}  // namespace

Tensor transposed(Builder& builder, const Tensor& tensor, const Axes& order) {
  if (std::is_sorted(order.begin(), order.end())) return tensor;
  return builder.map(tensor.type(), pick(tensor.shape(), order),
                     [&](const Index& index) { return tensor(replaced(index, order, index)); });
}

Tensor with_axis_moved(Builder& builder, const Tensor& tensor, std::size_t from, std::size_t to) {
  Axes order = other_axes({from}, tensor.rank());
  order.insert(order.begin() + static_cast<std::ptrdiff_t>(to), from);
  return transposed(builder, tensor, order);
}

Tensor reversed(Builder& builder, const Tensor& tensor, std::size_t axis) {
  const Shape shape = tensor.shape();
  return builder.map(tensor.type(), shape, [&](const Index& index) {
    return tensor(replaced(index, axis, shape[axis] - 1 - index[axis]));
  });
}

Tensor narrowed(Builder& builder, const Tensor& tensor, std::size_t axis, Expr start, Expr length) {
  const Shape shape = tensor.shape();
  if (start.is(0) && length == shape[axis]) return tensor;
  return builder.map(tensor.type(), replaced(shape, axis, length),
                     [&](const Index& index) { return tensor(replaced(index, axis, start + index[axis])); });
}

Tensor taken(Builder& builder, const Tensor& tensor, std::size_t axis, Expr position) {
  return builder.map(tensor.type(), erased(tensor.shape(), axis),
                     [&](const Index& index) { return tensor(inserted(index, axis, position)); });
}

Tensors split(Builder& builder, const Tensor& tensor, std::size_t axis, const std::vector<Expr>& lengths) {
  const Expr extent = tensor.shape()[axis];
  std::vector<Expr> starts{0};
  for (const Expr length : lengths) {
    builder.require(length >= 0 && length <= extent, "each part's length must be between 0 and the extent");
    starts.push_back(starts.back() + length);
  }
  builder.require_equal(starts.back(), extent, "the lengths of the parts must add up to the extent");
  Tensors parts;
  for (std::size_t part = 0; part < lengths.size(); ++part) {
    parts.push_back(narrowed(builder, tensor, axis, starts[part], lengths[part]));
  }
  return parts;
}

Tensor concatenated(Builder& builder, Tensors parts, std::int64_t signed_axis) {
  if (parts.empty()) fail("there is nothing to concatenate");
  require_same_type(parts);
  // PyTorch writes an empty vector for "nothing", whatever the rank of the other parts.
  drop_parts(parts, [](const Tensor& part) { return part.rank() == 1 && part.size().is(0); });
  const std::size_t axis = normalize_axis(signed_axis, parts.front().rank());
  for (const Tensor& part : parts) {
    require_rank(part, parts.front().rank(), "each part");
    require_shape(builder, part, replaced(parts.front().shape(), axis, part.shape()[axis]), "each part");
  }
  drop_parts(parts, [&](const Tensor& part) { return part.shape()[axis].is(0); });
  while (parts.size() > 1) {
    Tensors groups;
    for (std::size_t first = 0; first < parts.size(); first += most_parts) {
      const auto group = std::span(parts).subspan(first, std::min(most_parts, parts.size() - first));
      groups.push_back(concatenate_few(builder, group, axis));
    }
    parts = std::move(groups);
  }
  return parts.front();
}

Tensor stacked(Builder& builder, Tensors parts, std::int64_t axis) {
  for (Tensor& part : parts) {
    part = viewed(builder, part, inserted(part.shape(), normalize_axis(axis, part.rank() + 1), 1));
  }
  return concatenated(builder, std::move(parts), axis);
}

Tensor filled(Builder& builder, DType type, const Shape& shape, Expr value) {
  return builder.map(type, shape, [&](const Index&) { return value; });
}

Tensor list_of(Builder& builder, DType type, const std::vector<Expr>& elements) {
  if (elements.empty()) return filled(builder, type, {0}, 0);
  std::vector<Expr> starts;
  for (std::size_t position = 0; position < elements.size(); ++position) starts.emplace_back(position);
  return builder.map(type, {elements.size()}, [&](const Index& index) {
    return choose_part(index[0], starts, 0, elements.size(),
                       [&](std::size_t part) { return elements[part]; });
  });
}

}  // namespace onnx2cpp::ops
