// Operators that read an image where their other inputs point: grids and regions of interest.
#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/interpolation.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/reduction.hpp"
#include "rmodel/ops/sizes.hpp"
#include "rmodel/ops/table.hpp"
#include "rmodel/ops/window.hpp"

namespace onnx2cpp::ops {
namespace {

void require_pixels(Builder& builder, const Tensor& image) {
  builder.require(product(slice(image.shape(), 2)) > 0, "the image must not be empty");
}

/// From [-1, 1] to element coordinates.
Expr denormalized(Expr value, Expr extent, bool align_corners) {
  const Expr length = cast(value.type(), extent);
  return align_corners ? (value + 1.0) * 0.5 * (length - 1.0) : ((value + 1.0) * length - 1.0) * 0.5;
}

Tensors grid_sample(const Node& node) {
  Builder& builder = node.builder();
  const Tensor image = node.input(0);
  const Tensor grid = node.input(1);
  require_float(grid);
  require_least_rank(image, 3, "the input");
  require_rank(grid, image.rank(), "the grid");
  const std::size_t rank = image.rank() - 2;
  require_shape(builder, grid, join({{image.extent(0)}, slice(grid.shape(), 1, 1 + rank), {rank}}),
                "the grid");
  const bool align_corners = node.int_or("align_corners", 0) != 0;
  const auto filter = choice_attribute<Filter>(node, "mode",
                                               {{"linear", Filter::linear},
                                                {"bilinear", Filter::linear},
                                                {"nearest", Filter::nearest},
                                                {"cubic", Filter::cubic},
                                                {"bicubic", Filter::cubic}});
  const auto border = choice_attribute<Border>(
      node, "padding_mode",
      {{"zeros", Border::zeros},
       {"border", Border::repeat},
       {"reflection", align_corners ? Border::reflect_at_centres : Border::reflect_at_edges}});
  if (filter != Filter::nearest) require_number(image);
  if (border != Border::zeros) require_pixels(builder, image);

  const Shape shape = join({slice(image.shape(), 0, 2), slice(grid.shape(), 1, 1 + rank)});
  return {builder.map(image.type(), shape, [&](const Index& index) {
    std::vector<Expr> point;
    for (std::size_t axis = 0; axis < rank; ++axis) {
      // A grid lists the last axis first.
      const Expr value = grid(join({erased(index, 1), {rank - 1 - axis}}));
      point.push_back(denormalized(value, image.shape()[2 + axis], align_corners));
    }
    return sample(image, slice(index, 0, 2), point, filter, border);
  })};
}

Tensors affine_grid(const Node& node) {
  Builder& builder = node.builder();
  const Tensor theta = node.input(0);
  require_float(theta);
  require_integer(node.input(1));
  const Shape size = extents_from(node, 1);
  if (size.size() != 4 && size.size() != 5) fail("the size must have 4 or 5 values");
  const std::size_t rank = size.size() - 2;
  require_shape(builder, theta, {size[0], rank, rank + 1}, "theta");
  const bool align_corners = node.int_or("align_corners", 0) != 0;

  const DType type = compute_type(theta.type());
  const auto normalized = [&](Expr position, Expr extent) {
    if (align_corners) return cast(type, position * 2) / cast(type, max(extent - 1, 1)) - 1.0;
    return cast(type, position * 2 + 1 - extent) / cast(type, extent);
  };
  return {builder.map(theta.type(), join({erased(size, 1), {rank}}), [&](const Index& index) {
    Expr total = theta({index[0], index.back(), rank});
    for (std::size_t column = 0; column < rank; ++column) {
      const std::size_t axis = rank - 1 - column;
      total = total + theta({index[0], index.back(), column}) * normalized(index[1 + axis], size[2 + axis]);
    }
    return total;
  })};
}

/// The greatest of a tensor of counts, as a size.
Expr greatest_count(Builder& builder, const Tensor& counts, Expr bound) {
  const Tensor greatest =
      Reduction(builder, counts.shape(), axis_range(0, counts.rank())).apply(Combine::max, counts);
  return as_size(builder, max(greatest({}), 1), bound);
}

/// How RoiAlign divides the regions along one axis. The tensors have an element per region.
struct AlignedBins {
  Tensor start;
  Tensor bin_size;
  Tensor samples;
  Expr most_samples;

  Expr coordinate(Expr region, Expr bin, Expr sample) const {
    const Expr size = bin_size({region});
    const auto real = [&](Expr value) { return cast(size.type(), value); };
    return start({region}) + real(bin) * size + (real(sample) + 0.5) * size / real(samples({region}));
  }
};

/// `column` is where a region lists its start; its end comes two later.
AlignedBins aligned_bins(const Node& node, std::int64_t column, Expr bins, Expr extent) {
  Builder& builder = node.builder();
  const Tensor regions = node.input(1);
  const bool half_pixel =
      node.opset() >= 16 && choice_attribute<bool>(node, "coordinate_transformation_mode",
                                                   {{"half_pixel", true}, {"output_half_pixel", false}});
  const auto edge = [&](const Index& index, std::int64_t at) {
    return regions({index[0], at}) * node.float_or("spatial_scale", 1) - (half_pixel ? 0.5 : 0.0);
  };
  const DType type = compute_type(regions.type());
  const Shape shape{regions.extent(0)};
  const Tensor start = builder.map(type, shape, [&](const Index& index) { return edge(index, column); });
  const Tensor bin_size = builder.map(type, shape, [&](const Index& index) {
    const Expr length = edge(index, column + 2) - edge(index, column);
    return (half_pixel ? length : max(length, 1.0)) / cast(type, bins);
  });
  if (node.int_or("sampling_ratio", 0) != 0) {
    const Expr count = positive_attribute(node, "sampling_ratio", 0);
    return {start, bin_size, builder.map(DType::int64, shape, [&](const Index&) { return count; }), count};
  }
  // The call fails on a bin that is many times larger than the image.
  constexpr std::int64_t greatest_excess = 16;
  const Tensor samples = map_elements(builder, DType::int64, bin_size, ceil);
  return {start, bin_size, samples, greatest_count(builder, samples, (extent + 1) * greatest_excess)};
}

/// What RoiAlign's max mode takes of a sample: the greatest of the four terms of its interpolation.
Expr greatest_term(const Tensor& image, const Index& leading, const std::vector<Expr>& point) {
  const std::vector<Expr> terms = weighted_neighbours(image, leading, point, Filter::linear, Border::repeat);
  return max(max(terms[0], terms[1]), max(terms[2], terms[3]));
}

Tensors roi_align(const Node& node) {
  Builder& builder = node.builder();
  const Tensor image = node.input(0);
  const Tensor owners = node.input(2);
  require_float(image);
  require_same_type({image, node.input(1)});
  require_integer(owners);
  require_rank(image, 4, "the input");
  require_rank(owners, 1, "batch_indices");
  require_shape(builder, node.input(1), {owners.extent(0), 4}, "rois");
  require_pixels(builder, image);
  const auto combine =
      choice_attribute<Combine>(node, "mode", {{"avg", Combine::sum}, {"max", Combine::max}});
  const Shape shape{owners.extent(0), image.extent(1), positive_attribute(node, "output_height", 1),
                    positive_attribute(node, "output_width", 1)};
  const AlignedBins rows = aligned_bins(node, 1, shape[2], image.extent(2));
  const AlignedBins columns = aligned_bins(node, 0, shape[3], image.extent(3));

  const auto term = [&](const Index& index, const Index& at) {
    const Expr region = index[0];
    std::vector<Expr> point{rows.coordinate(region, index[2], at[0]),
                            columns.coordinate(region, index[3], at[1])};
    Expr near = true;
    for (std::size_t axis = 0; axis < 2; ++axis) {
      const Expr extent = cast(point[axis].type(), image.shape()[2 + axis]);
      near = near && point[axis] >= -1.0 && point[axis] <= extent;
      point[axis] = clamp(point[axis], 0.0, extent - 1.0);
    }
    const Index leading{checked(cast(DType::int64, owners({region})), image.extent(0)), index[1]};
    const Expr value = combine == Combine::max
                           ? greatest_term(image, leading, point)
                           : sample(image, leading, point, Filter::linear, Border::repeat);
    const Expr taken = at[0] < rows.samples({region}) && at[1] < columns.samples({region});
    return select(taken, select(near, value, like(value, 0)), identity_of(combine, value.type()));
  };
  const Tensor joined = builder.reduce(combine, shape, {rows.most_samples, columns.most_samples}, term);
  return {builder.map(image.type(), shape, [&](const Index& index) {
    const Expr count = max(rows.samples({index[0]}), 0) * max(columns.samples({index[0]}), 0);
    const Expr value = joined(index);
    return select(count > 0, combine == Combine::max ? value : value / cast(value.type(), count),
                  like(value, 0));
  })};
}

/// The pixels that MaxRoiPool's bins cover along one axis. The tensors have the shape [region, bin].
struct PixelBins {
  Tensor first;
  Tensor count;
  Expr most;
};

PixelBins pixel_bins(const Node& node, std::int64_t column, Expr bins, Expr extent) {
  Builder& builder = node.builder();
  const Tensor regions = node.input(1);
  const auto pixel = [&](Expr region, std::int64_t at) {
    const Expr value = regions({region, at}) * node.float_or("spatial_scale", 1);
    return select(value < 0.0, ceil(value - 0.5), floor(value + 0.5));  // Ties go away from zero.
  };
  const auto edge = [&](Expr region, Expr bin, Expr (*rounded)(Expr)) {
    const Expr start = pixel(region, column);
    const Expr size = max(pixel(region, column + 2) - start + 1.0, 1.0) / cast(start.type(), bins);
    return clamp(cast(DType::int64, rounded(cast(start.type(), bin) * size) + start), 0, extent);
  };
  const Shape shape{regions.extent(0), bins};
  const Tensor first =
      builder.map(DType::int64, shape, [&](const Index& index) { return edge(index[0], index[1], floor); });
  const Tensor count = builder.map(DType::int64, shape, [&](const Index& index) {
    return edge(index[0], index[1] + 1, ceil) - first(index);
  });
  return {first, count, greatest_count(builder, count, extent + 1)};
}

Tensors max_roi_pool(const Node& node) {
  Builder& builder = node.builder();
  const Tensor image = node.input(0);
  const Tensor regions = node.input(1);
  require_float(image);
  require_same_type({image, regions});
  require_rank(image, 4, "the input");
  require_rank(regions, 2, "rois");
  require_shape(builder, regions, {regions.extent(0), 5}, "rois");
  if (node.attribute<Ints>("pooled_shape").empty()) fail("the attribute 'pooled_shape' is empty");
  const Shape shape =
      join({{regions.extent(0), image.extent(1)}, to_shape(spatial_attribute(node, "pooled_shape", 2, 1))});
  const PixelBins rows = pixel_bins(node, 2, shape[2], image.extent(2));
  const PixelBins columns = pixel_bins(node, 1, shape[3], image.extent(3));

  const auto covered = [&](const Index& index, const Index& at) {
    return at[0] < rows.count({index[0], index[2]}) && at[1] < columns.count({index[0], index[3]});
  };
  const Tensor maxima = builder.reduce(
      Combine::max, shape, {rows.most, columns.most}, [&](const Index& index, const Index& at) {
        const Expr owner = checked(cast(DType::int64, regions({index[0], 0})), image.extent(0));
        const Expr value = image({owner, index[1], rows.first({index[0], index[2]}) + at[0],
                                  columns.first({index[0], index[3]}) + at[1]});
        return masked(covered(index, at), value, lowest(value.type()));
      });
  return {builder.map(image.type(), shape, [&](const Index& index) {
    return select(covered(index, {0, 0}), maxima(index), constant(maxima.type(), 0));
  })};
}

}  // namespace

void add_sampling_operators(OperatorTable& table) {
  table.add("GridSample", {2, 2, "align_corners mode padding_mode"}, grid_sample);
  table.add("AffineGrid", {2, 2, "align_corners"}, affine_grid);
  table.add(
      "RoiAlign",
      {3, 3, "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale"},
      roi_align);
  table.add("MaxRoiPool", {2, 2, "pooled_shape spatial_scale"}, max_roi_pool);
}

}  // namespace onnx2cpp::ops
