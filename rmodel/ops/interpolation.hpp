#pragma once

#include <cstdint>
#include <vector>

#include "rmodel/ops/node.hpp"

// Reading a tensor between its elements. Coordinates are floats, and element i stands at i.
namespace onnx2cpp::ops {

enum class Filter : std::uint8_t { nearest, linear, cubic };

/// What lies beyond the ends of an axis.
enum class Border : std::uint8_t {
  zeros,
  repeat,              ///< The outermost element.
  reflect_at_edges,    ///< ... b a | a b ...
  reflect_at_centres,  ///< ... c b a b c ...
};

constexpr double default_cubic_coefficient = -0.75;

/// How far from a point the linear or the cubic filter reaches.
int radius_of(Filter filter);
/// The weight that the linear or the cubic filter gives an element at a signed distance.
Expr filter_weight(Filter filter, Expr distance, double cubic_coefficient = default_cubic_coefficient);

/// The value of a tensor at whole positions in its leading axes and at a point in the others. Unless the
/// border is zeros, those must not be empty. `nearest` sends ties to the even element and keeps the
/// tensor's compute type; the other filters give integers the type of the point.
Expr sample(const Tensor& tensor, const Index& leading, const std::vector<Expr>& point, Filter filter,
            Border border);
/// The terms whose sum that is.
std::vector<Expr> weighted_neighbours(const Tensor& tensor, const Index& leading,
                                      const std::vector<Expr>& point, Filter filter, Border border);

}  // namespace onnx2cpp::ops
