#include "rmodel/ops/axes.hpp"

#include <algorithm>

namespace onnx2cpp::ops {
namespace {

bool contains(const Axes& axes, std::size_t axis) {
  return std::find(axes.begin(), axes.end(), axis) != axes.end();
}

Index::const_iterator position_in(const Index& list, std::size_t axis) {
  ensure(axis <= list.size(), "an axis is within the rank");
  return list.begin() + static_cast<std::ptrdiff_t>(axis);
}

}  // namespace

std::size_t normalize_axis(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) fail("the axis {} is out of range for rank {}", axis, rank);
  return static_cast<std::size_t>(axis < 0 ? axis + count : axis);
}

Axes normalize_axes(const Ints& axes, std::size_t rank) {
  Axes result;
  for (const std::int64_t axis : axes) {
    const std::size_t normalized = normalize_axis(axis, rank);
    if (contains(result, normalized)) fail("the axis {} is listed twice", normalized);
    result.push_back(normalized);
  }
  return result;
}

Axes axis_range(std::size_t begin, std::size_t end) {
  Axes result;
  for (std::size_t axis = begin; axis < end; ++axis) result.push_back(axis);
  return result;
}

Axes other_axes(const Axes& axes, std::size_t rank) {
  Axes result = axis_range(0, rank);
  std::erase_if(result, [&](std::size_t axis) { return contains(axes, axis); });
  return result;
}

Index slice(const Index& list, std::size_t begin, std::size_t end) {
  ensure(begin <= end, "a range of axes ascends");
  return {position_in(list, begin), position_in(list, end)};
}

Index slice(const Index& list, std::size_t begin) { return slice(list, begin, list.size()); }

Index pick(const Index& list, const Axes& axes) {
  Index result;
  for (const std::size_t axis : axes) result.push_back(list.at(axis));
  return result;
}

Index join(std::initializer_list<Index> lists) {
  Index result;
  for (const Index& list : lists) result.insert(result.end(), list.begin(), list.end());
  return result;
}

Index replaced(Index list, std::size_t axis, Expr value) {
  list.at(axis) = value;
  return list;
}

Index replaced(Index list, const Axes& axes, const Index& values) {
  for (std::size_t position = 0; position < axes.size(); ++position) {
    list.at(axes[position]) = values.at(position);
  }
  return list;
}

Index inserted(Index list, std::size_t axis, Expr value) {
  list.insert(position_in(list, axis), value);
  return list;
}

Index erased(Index list, std::size_t axis) {
  ensure(axis < list.size(), "an axis is within the rank");
  list.erase(position_in(list, axis));
  return list;
}

}  // namespace onnx2cpp::ops
