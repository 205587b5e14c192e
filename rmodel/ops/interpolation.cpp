#include "rmodel/ops/interpolation.hpp"

#include <utility>

#include "rmodel/ops/operands.hpp"

namespace onnx2cpp::ops {
namespace {

/// Taps multiply from axis to axis, and all are written out.
constexpr std::size_t max_taps = 256;

struct Tap {
  Index index;
  Expr weight;
  Expr inside = true;
};

/// Where a position beyond the ends reads. With zeros it stays where it is.
Expr folded(Expr position, Expr extent, Border border) {
  if (border == Border::zeros) return position;
  if (border == Border::repeat) return clamp(position, 0, extent - 1);
  const bool at_edges = border == Border::reflect_at_edges;
  const Expr period = at_edges ? extent * 2 : max(extent * 2 - 2, 1);
  const Expr phase = floor_mod(position, period);
  return min(phase, period - phase - (at_edges ? 1 : 0));
}

/// The whole positions around a coordinate, each with its weight.
std::vector<std::pair<Expr, Expr>> neighbours(Expr coordinate, Filter filter) {
  // The limit is beyond every extent. It keeps positions from overflowing and infinities from giving NaN.
  const auto limit = static_cast<double>(2 * max_dimension);
  const Expr bounded = clamp(coordinate, -limit, limit);
  if (filter == Filter::nearest) return {{cast(DType::int64, round(bounded)), like(bounded, 1)}};
  const Expr whole = floor(bounded);
  const Expr fraction = bounded - whole;
  const Expr base = cast(DType::int64, whole);
  if (filter == Filter::linear) return {{base, like(fraction, 1) - fraction}, {base + 1, fraction}};
  std::vector<std::pair<Expr, Expr>> result;
  for (int step = 1 - radius_of(filter); step <= radius_of(filter); ++step) {
    result.emplace_back(base + step, filter_weight(filter, fraction - like(fraction, step)));
  }
  return result;
}

std::vector<Tap> extended(const std::vector<Tap>& taps, Expr coordinate, Expr extent, Filter filter,
                          Border border) {
  std::vector<Tap> result;
  for (const Tap& tap : taps) {
    for (const auto& [position, weight] : neighbours(coordinate, filter)) {
      Tap& longer = result.emplace_back(tap);
      longer.index.push_back(folded(position, extent, border));
      longer.weight = tap.weight.defined() ? tap.weight * weight : weight;
      if (border == Border::zeros) longer.inside = tap.inside && in_range(position, extent);
    }
  }
  if (result.size() > max_taps) fail("interpolating over so many axes needs more than {} taps", max_taps);
  return result;
}

}  // namespace

int radius_of(Filter filter) { return filter == Filter::cubic ? 2 : 1; }

Expr filter_weight(Filter filter, Expr distance, double cubic_coefficient) {
  const Expr away = abs(distance);
  if (filter != Filter::cubic) return max(like(away, 1) - away, 0.0);
  // Keys' cubic convolution kernel, factored so that it is exactly zero at whole distances.
  const Expr near = (away - 1.0) * ((away * (cubic_coefficient + 2) - 1.0) * away - 1.0);
  const Expr far = (away - 1.0) * (away - 2.0) * (away - 2.0) * cubic_coefficient;
  return select(away < 1.0, near, select(away < 2.0, far, like(away, 0)));
}

std::vector<Expr> weighted_neighbours(const Tensor& tensor, const Index& leading,
                                      const std::vector<Expr>& point, Filter filter, Border border) {
  const Shape shape = tensor.shape();
  std::vector<Tap> taps{{.index = leading}};
  for (std::size_t axis = 0; axis < point.size(); ++axis) {
    taps = extended(taps, point[axis], shape[leading.size() + axis], filter, border);
  }
  std::vector<Expr> terms;
  for (const Tap& tap : taps) {
    const Expr element = tensor(tap.index);
    const Expr value = masked(tap.inside, element, like(element, 0));
    const DType type = is_float(value.type()) ? value.type() : tap.weight.type();
    terms.push_back(filter == Filter::nearest ? value : cast(type, value) * cast(type, tap.weight));
  }
  return terms;
}

Expr sample(const Tensor& tensor, const Index& leading, const std::vector<Expr>& point, Filter filter,
            Border border) {
  Expr total;
  for (const Expr term : weighted_neighbours(tensor, leading, point, filter, border)) {
    total = total.defined() ? total + term : term;
  }
  return total;
}

}  // namespace onnx2cpp::ops
