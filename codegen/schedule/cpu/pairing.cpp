#include "codegen/schedule/cpu/pairing.hpp"

#include <algorithm>
#include <cmath>

#include "codegen/passes/analysis.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "runtime/cpu/winograd_points.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

std::optional<PairedAxis> paired_axis(const Strides& view, const Strides::Axis& tap, std::size_t first_axis) {
  const std::int64_t taps = tap.extent.as_int().value_or(0);
  if (taps != 3 && taps != 5 && (view.depth.size() > 2 || taps < 4 || taps > tuned::longest_cut_filter))
    return std::nullopt;
  for (std::size_t axis = first_axis; axis < view.rows.size(); ++axis) {
    const Strides::Axis& row = view.rows[axis];
    const std::optional<Expr> quotient =
        row.stride.is(0) ? std::nullopt : exact_quotient(tap.stride, row.stride);
    const std::int64_t distance = quotient.value_or(0).as_int().value_or(0);
    if (distance > 0 && 2 * static_cast<double>(distance) <= typical(row.extent))
      return PairedAxis{axis, distance, static_cast<int>(*tap.extent.as_int()), tap.stride};
  }
  return std::nullopt;
}

// Costs are in multiply-adds of the widest vectors, whose lanes a narrow layer wastes most.
bool pays(const MatMul& product, const Pairing& pairing) {
  // One axis of three or four taps would gain a few percent, and lose more where a free size turns out small.
  const int taps = pairing.axes.back().taps;
  if (pairing.axes.size() == 1 && taps < 5) return false;
  const double channels =
      static_cast<double>(pairing.channels) * (layout::term_count(taps, 0) + layout::term_count(taps, 1)) / 2;
  const double vectors = std::ceil(typical(product.columns) / layout::most_lanes);
  // A narrow product fills its lanes with several terms.
  const double direct_vectors = 4 * typical(product.columns) <= layout::most_lanes   ? 0.25
                                : 2 * typical(product.columns) <= layout::most_lanes ? 0.5
                                                                                     : vectors;
  const double per_point = (channels + tuned::output_transform_cost) * vectors +
                           tuned::input_transform_cost * std::ceil(channels / layout::most_lanes);
  const double matrices = typical(product.rows) / typical(product.rows_per_matrix);
  return typical(pairing.patches) >= tuned::fewest_patches * matrices &&
         static_cast<double>(pairing.channels) * typical(product.columns) <= tuned::most_weights_per_tap &&
         tuned::least_gain * typical(pairing.patches) * static_cast<double>(pairing.points) * per_point <=
             typical(product.rows) * typical(product.depth) * direct_vectors;
}

}  // namespace

std::optional<Pairing> pairing_of(const MatMul& product, const Scheduling& scheduling) {
  if (scheduling.options.convolution == Convolution::direct || !product.view ||
      product.zero_point != nullptr || !product.right->data)
    return std::nullopt;
  const Strides view(product);
  if (view.depth.size() < 2 || view.depth.size() > 3 || !view.depth.back().stride.is(1)) return std::nullopt;

  Pairing pairing{{}, view.depth.back().extent.as_int().value(), {}, view.rows.size(), 1};
  for (const Strides::Axis& axis : view.rows) pairing.patches.push_back(axis.extent);
  for (Expr rows = 1; rows != product.rows_per_matrix; rows = rows * pairing.patches[--pairing.batch_axes]) {
    if (pairing.batch_axes == 0) return std::nullopt;
  }
  for (std::size_t tap = 0; tap + 1 < view.depth.size(); ++tap) {
    const std::optional<PairedAxis> axis =
        paired_axis(view, view.depth[tap], tap == 0 ? pairing.batch_axes : pairing.axes[0].row_axis + 1);
    if (!axis) return std::nullopt;
    pairing.axes.push_back(*axis);
    Expr& extent = pairing.patches[axis->row_axis];  // It becomes the pairs and the lone outputs.
    extent = floor_div(extent, 2 * axis->distance) * axis->distance +
             min(floor_mod(extent, 2 * axis->distance), axis->distance);
    pairing.points *= layout::point_count(axis->taps);
  }
  const bool is_faster = pays(product, pairing);
  if (!is_faster && !scheduling.chooser.is_listening()) return std::nullopt;
  const TensorData& weights = *product.right->data;
  const std::int64_t filters = pairing.channels * product.columns.as_int().value_or(0);
  const bool suits =
      filters > 0 && has_fractions(weights) &&
      (weights.lineage().is_trained() ? !weights.lineage().is_quantized()
                                      : std::ranges::count(masking_columns(product, pairing), true) == 0) &&
      scheduling.chooser.decide(product.output, Knob::winograd, is_faster);
  return suits ? std::optional(pairing) : std::nullopt;
}

}  // namespace onnx2cpp::codegen::cpu
