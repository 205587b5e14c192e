#include "rmodel/ops/broadcast.hpp"

#include <string>
#include <unordered_set>
#include <utility>

#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::ops {
namespace {

Expr joined_extent(Expr left, Expr right) { return select(equal(left, 1), right, left); }

/// Whether `whole` came from broadcasting `part` with other extents. It keeps a chain of residual
/// connections from growing a longer size at every link.
bool absorbs(Expr whole, Expr part) {
  std::vector<Expr> pending{whole};
  std::unordered_set<Expr> seen;
  while (!pending.empty()) {
    const Expr extent = pending.back();
    pending.pop_back();
    if (extent == part) return true;
    if (extent.op() != Op::select || !seen.insert(extent).second) continue;
    if (extent.operand(0) != equal(extent.operand(2), 1)) continue;
    pending.push_back(extent.operand(1));
    pending.push_back(extent.operand(2));
  }
  return false;
}

bool never_one(Expr extent) { return equal(extent, 1).is(0); }

/// The value of `part` when `extent` has the given one.
Expr where_extent_is(Expr part, Expr extent, std::int64_t value) {
  return substitute(part, {{extent, value}});
}

/// Whether `part` is what table[:extent] gives, min(extent, length), so that the two can only be equal.
bool follows(Expr part, Expr extent) {
  return !extent.is_constant() && where_extent_is(part, extent, 1).is(1) &&
         where_extent_is(part, extent, 2).is(2);
}

/// Whether `part` is what x[:1] gives, min(extent, 1), which always broadcasts to the extent.
bool is_one_of(Expr part, Expr extent) {
  return part == min(extent, 1) || part == extent - max(extent - 1, 0);
}

/// Whether `part` depends on data, and can't outgrow an extent that doesn't: a window of that length, or a
/// mask for that axis. The result then has the fixed extent.
bool lies_within(Builder& builder, Expr part, Expr extent) {
  if (part.is_entry_size() || !extent.is_entry_size()) return false;
  const std::optional<Expr> most = upper_bound(part);
  return most && (builder.resolve(*most) == max(extent, 1) || builder.resolve(*most <= extent).is(1));
}

Expr broadcast_extents(Builder& builder, Expr left, Expr right, const std::function<std::string()>& message) {
  left = builder.resolve(left);
  right = builder.resolve(right);
  if (right.is(1) || absorbs(left, right) || is_one_of(right, left)) return left;
  if (left.is(1) || absorbs(right, left) || is_one_of(left, right)) return right;
  if ((never_one(left) && never_one(right)) || follows(left, right) || follows(right, left))
    return builder.require_equal(left, right, message());
  if (lies_within(builder, right, left)) std::swap(left, right);
  if (lies_within(builder, left, right)) {
    builder.require(equal(left, right) || equal(left, 1), message());
    return right;
  }
  builder.require(equal(left, right) || equal(left, 1) || equal(right, 1), message());
  if (never_one(left)) return left;
  if (never_one(right)) return right;
  if (left->id > right->id) std::swap(left, right);
  return joined_extent(left, right);
}

}  // namespace

Shape broadcast_shapes(Builder& builder, const std::vector<Shape>& shapes) {
  Shape result;
  for (const Shape& shape : shapes) {
    const Shape before = result;
    const auto message = [&] {
      return fmt::format("the shapes {} and {} must broadcast", to_string(before), to_string(shape));
    };
    if (shape.size() > result.size()) result.insert(result.begin(), shape.size() - result.size(), 1);
    const std::size_t skipped = result.size() - shape.size();
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      result[skipped + axis] = broadcast_extents(builder, result[skipped + axis], shape[axis], message);
    }
  }
  for (Expr& extent : result) extent = builder.resolve(extent);
  return result;
}

Shape common_shape(Builder& builder, const Tensors& tensors) {
  std::vector<Shape> shapes;
  for (const Tensor& tensor : tensors) shapes.push_back(tensor.shape());
  return broadcast_shapes(builder, shapes);
}

void require_broadcast(Builder& builder, const Shape& from, const Shape& to) {
  const std::string message =
      fmt::format("the shape {} must broadcast to {}", to_string(from), to_string(to));
  if (from.size() > to.size()) fail("{}", message);
  const std::size_t skipped = to.size() - from.size();
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    const Expr source = builder.resolve(from[axis]);
    const Expr target = builder.resolve(to[skipped + axis]);
    if (source.is(1) || absorbs(target, source)) continue;
    if (never_one(source)) {
      builder.require_equal(source, target, message);
    } else {
      builder.require(equal(source, target) || equal(source, 1), message);
    }
  }
}

Index broadcast_index(const Shape& from, const Index& index, const Shape& to) {
  ensure(from.size() <= to.size() && index.size() == to.size(), "a broadcast adds axes");
  const std::size_t skipped = to.size() - from.size();
  Index result;
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    const Expr position = index[skipped + axis];
    const bool same = from[axis] == to[skipped + axis];
    const bool single = is_one_of(from[axis], to[skipped + axis]);
    result.push_back(same ? position : single ? 0 : position * select(equal(from[axis], 1), 0, 1));
  }
  return result;
}

Expr read_broadcast(const Tensor& tensor, const Index& index, const Shape& to) {
  return tensor(broadcast_index(tensor.shape(), index, to));
}

Tensor broadcast_to(Builder& builder, const Tensor& tensor, const Shape& shape) {
  require_broadcast(builder, tensor.shape(), shape);
  Shape target = shape;
  for (Expr& extent : target) extent = builder.resolve(extent);
  if (tensor.shape() == target) return tensor;
  return builder.map(tensor.type(), target,
                     [&](const Index& index) { return read_broadcast(tensor, index, target); });
}

Tensor elementwise(Builder& builder, DType type, const Tensors& operands,
                   const std::function<Expr(const std::vector<Expr>&)>& function) {
  const Shape shape = common_shape(builder, operands);
  return builder.map(type, shape, [&](const Index& index) {
    std::vector<Expr> elements;
    for (const Tensor& operand : operands) elements.push_back(read_broadcast(operand, index, shape));
    return function(elements);
  });
}

Tensor map_elements(Builder& builder, const Tensor& operand, const std::function<Expr(Expr)>& function) {
  return map_elements(builder, operand.type(), operand, function);
}

Tensor map_elements(Builder& builder, DType type, const Tensor& operand,
                    const std::function<Expr(Expr)>& function) {
  return builder.map(type, operand.shape(), [&](const Index& index) { return function(operand(index)); });
}

}  // namespace onnx2cpp::ops
