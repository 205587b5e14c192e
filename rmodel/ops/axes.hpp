#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <vector>

#include "rmodel/ops/node.hpp"

// Axis attributes, and edits of the lists that shapes and indices both are.
namespace onnx2cpp::ops {

using Axes = std::vector<std::size_t>;

/// A negative axis counts from the end. Throws Error unless it is in [-rank, rank).
std::size_t normalize_axis(std::int64_t axis, std::size_t rank);
/// Keeps the order. Throws Error if an axis appears twice.
Axes normalize_axes(const Ints& axes, std::size_t rank);
/// The axes in [begin, end).
Axes axis_range(std::size_t begin, std::size_t end);
/// The axes below `rank` that aren't listed, ascending.
Axes other_axes(const Axes& axes, std::size_t rank);

/// The entries in [begin, end), and from `begin` on.
Index slice(const Index& list, std::size_t begin, std::size_t end);
Index slice(const Index& list, std::size_t begin);
/// The entries at the axes, in their order.
Index pick(const Index& list, const Axes& axes);
Index join(std::initializer_list<Index> lists);
Index replaced(Index list, std::size_t axis, Expr value);
Index replaced(Index list, const Axes& axes, const Index& values);
Index inserted(Index list, std::size_t axis, Expr value);
Index erased(Index list, std::size_t axis);

}  // namespace onnx2cpp::ops
