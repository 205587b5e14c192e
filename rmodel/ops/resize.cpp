// Resize and Upsample, one axis at a time, each with tables of the positions that it reads and their weights.
#include <algorithm>
#include <cmath>

#include "rmodel/ops/axes.hpp"
#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/interpolation.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/sizes.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

enum class Mapping : std::uint8_t {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  align_corners,
  asymmetric,
  tf_half_pixel_for_nn,
  tf_crop_and_resize,
};

/// Which element is the nearest. Before opset 11 it is the floor, but the ceiling when shrinking.
enum class Rounding : std::uint8_t { prefer_floor, prefer_ceil, floor, ceil, by_direction };

enum class Aspect : std::uint8_t { stretch, not_larger, not_smaller };

struct Method {
  Filter filter = Filter::nearest;
  Mapping mapping = Mapping::asymmetric;
  Rounding rounding = Rounding::by_direction;
  double cubic_coefficient = default_cubic_coefficient;
  bool antialias = false;
  bool exclude_outside = false;
  double extrapolation = 0;
};

/// Scales and coordinates are float32, as in the exporters and ONNX Runtime, so that ties fall the same way.
struct ResizedAxis {
  std::size_t axis;
  Expr input;
  Expr output;
  Expr scale;
  Expr crop_begin;
  Expr crop_end;
};

Expr real(Expr value) { return cast(DType::float32, value); }

bool has_old_form(const Node& node) { return node.opset() < 11 || node.source().type == "Upsample"; }

Method method_of(const Node& node) {
  const auto filter = choice_attribute<Filter>(node, "mode",
                                               {{"nearest", Filter::nearest},
                                                {"linear", Filter::linear},
                                                {"bilinear", Filter::linear},
                                                {"cubic", Filter::cubic}});
  if (has_old_form(node)) return {.filter = filter};
  return {.filter = filter,
          .mapping = choice_attribute<Mapping>(node, "coordinate_transformation_mode",
                                               {{"half_pixel", Mapping::half_pixel},
                                                {"half_pixel_symmetric", Mapping::half_pixel_symmetric},
                                                {"pytorch_half_pixel", Mapping::pytorch_half_pixel},
                                                {"align_corners", Mapping::align_corners},
                                                {"asymmetric", Mapping::asymmetric},
                                                {"tf_half_pixel_for_nn", Mapping::tf_half_pixel_for_nn},
                                                {"tf_crop_and_resize", Mapping::tf_crop_and_resize}}),
          .rounding = choice_attribute<Rounding>(node, "nearest_mode",
                                                 {{"round_prefer_floor", Rounding::prefer_floor},
                                                  {"round_prefer_ceil", Rounding::prefer_ceil},
                                                  {"floor", Rounding::floor},
                                                  {"ceil", Rounding::ceil}}),
          .cubic_coefficient = node.float_or("cubic_coeff_a", default_cubic_coefficient),
          .antialias = node.int_or("antialias", 0) != 0,
          .exclude_outside = node.int_or("exclude_outside", 0) != 0,
          .extrapolation = node.float_or("extrapolation_value", 0)};
}

/// The value of a constant that is a whole number, and small enough to multiply a size by.
std::optional<std::int64_t> whole_factor(Expr value) {
  constexpr double limit = 1 << 20;
  const std::optional<double> number = value.as_double();
  if (!number || !(*number >= 1 && *number <= limit) || std::trunc(*number) != *number) return std::nullopt;
  return static_cast<std::int64_t>(*number);
}

void apply_scales(const Node& node, const std::vector<Expr>& scales, std::vector<ResizedAxis>& axes) {
  if (scales.size() != axes.size()) fail("there are {} scales for {} axes", scales.size(), axes.size());
  for (std::size_t number = 0; number < axes.size(); ++number) {
    ResizedAxis& axis = axes[number];
    axis.scale = real(scales[number]);
    const Expr length = real(axis.input) * axis.scale;
    if (!length.is_size()) {
      // A scale that isn't positive gives a length that the measurement refuses.
      const Expr whole = select(axis.scale > 0.0, cast(DType::int64, length), -1);
      axis.output = as_bounded_size(node, whole, {node.input(has_old_form(node) ? 1 : 2)}, number);
      continue;
    }
    const std::optional<std::int64_t> factor = whole_factor(axis.scale);
    node.builder().require(
        factor.has_value() || (axis.scale > 0.0 && length <= static_cast<double>(max_dimension)),
        "a scale must be positive, and give a size below 2^40");
    axis.output = factor ? axis.input * *factor : cast(DType::int64, length);
  }
}

void apply_sizes(const Node& node, const std::vector<Expr>& sizes, std::vector<ResizedAxis>& axes) {
  if (sizes.size() != axes.size()) fail("there are {} sizes for {} axes", sizes.size(), axes.size());
  const auto aspect = choice_attribute<Aspect>(node, "keep_aspect_ratio_policy",
                                               {{"stretch", Aspect::stretch},
                                                {"not_larger", Aspect::not_larger},
                                                {"not_smaller", Aspect::not_smaller}});
  Expr common;
  for (std::size_t number = 0; number < axes.size(); ++number) {
    ResizedAxis& axis = axes[number];
    axis.output = sizes[number];
    node.builder().require(axis.output >= 0 && (axis.input > 0 || equal(axis.output, 0)),
                           "a size must not be negative, and an empty axis can't grow");
    const std::optional<Expr> factor = axis.input.is(0) ? Expr(1) : exact_quotient(axis.output, axis.input);
    axis.scale = factor && factor->is_constant() ? real(*factor) : real(axis.output) / real(axis.input);
    if (!common.defined()) common = axis.scale;
    common = aspect == Aspect::not_larger ? min(common, axis.scale) : max(common, axis.scale);
  }
  if (aspect == Aspect::stretch) return;
  for (ResizedAxis& axis : axes) {
    axis.scale = common;
    axis.output = cast(DType::int64, real(axis.input) * common + 0.5);
  }
}

void apply_crop(const Node& node, std::vector<ResizedAxis>& axes) {
  const Tensor region = node.input(1);
  require_float(region);
  require_shape(node.builder(), region, {2 * axes.size()}, "roi");
  for (std::size_t number = 0; number < axes.size(); ++number) {
    axes[number].crop_begin = real(region({number}));
    axes[number].crop_end = real(region({axes.size() + number}));
  }
}

/// Exporters pass an empty tensor for the input that they omit.
bool has_values(const Node& node, std::size_t position) {
  return node.has_input(position) && !node.input(position).size().is(0);
}

std::vector<Expr> scales_from(const Node& node, std::size_t position) {
  require_float(node.input(position));
  return listed_values(node.builder(), node.input(position));
}

std::vector<ResizedAxis> axes_of(const Node& node, const Method& method) {
  const Shape shape = node.input(0).shape();
  const Ints listed = node.ints_or("axes", {});
  std::vector<ResizedAxis> axes;
  for (const std::size_t axis :
       listed.empty() ? axis_range(0, shape.size()) : normalize_axes(listed, shape.size())) {
    axes.push_back({.axis = axis, .input = shape[axis]});
  }
  if (node.has("scales")) {
    const auto& scales = node.attribute<std::vector<float>>("scales");
    apply_scales(node, std::vector<Expr>(scales.begin(), scales.end()), axes);
  } else if (has_old_form(node)) {
    apply_scales(node, scales_from(node, 1), axes);
  } else if (has_values(node, 2) == has_values(node, 3)) {
    fail("exactly one of the inputs 'scales' and 'sizes' must be given");
  } else if (has_values(node, 2)) {
    apply_scales(node, scales_from(node, 2), axes);
  } else {
    apply_sizes(node, extents_from(node, 3), axes);
  }
  if (method.mapping == Mapping::tf_crop_and_resize) apply_crop(node, axes);
  return axes;
}

/// Where an output position lies in the input.
Expr coordinate(Mapping mapping, const ResizedAxis& axis, Expr position) {
  const Expr at = real(position);
  const Expr last = real(axis.input - 1);
  const Expr half_pixel = (at + 0.5) / axis.scale - 0.5;
  switch (mapping) {
    case Mapping::half_pixel: break;
    case Mapping::half_pixel_symmetric:
      return half_pixel + (real(axis.input) - real(axis.output) / axis.scale) * 0.5;
    case Mapping::pytorch_half_pixel: return select(axis.output > 1, half_pixel, real(0));
    case Mapping::align_corners: return select(axis.output > 1, at * last / real(axis.output - 1), real(0));
    case Mapping::asymmetric: return at / axis.scale;
    case Mapping::tf_half_pixel_for_nn: return (at + 0.5) / axis.scale;
    case Mapping::tf_crop_and_resize:
      return select(
          axis.output > 1,
          axis.crop_begin * last + at * (axis.crop_end - axis.crop_begin) * last / real(axis.output - 1),
          (axis.crop_begin + axis.crop_end) * 0.5 * last);
  }
  return half_pixel;
}

Expr rounded(Rounding rounding, const ResizedAxis& axis, Expr coordinate) {
  switch (rounding) {
    case Rounding::prefer_floor: return ceil(coordinate - 0.5);
    case Rounding::prefer_ceil: return floor(coordinate + 0.5);
    case Rounding::floor: return floor(coordinate);
    case Rounding::ceil: return ceil(coordinate);
    case Rounding::by_direction: break;
  }
  return select(axis.scale < 1.0, ceil(coordinate), floor(coordinate));
}

/// Whether growing by a whole factor repeats each element that often.
bool repeats_elements(const Method& method) {
  if (method.mapping == Mapping::asymmetric || method.mapping == Mapping::tf_half_pixel_for_nn) {
    return method.rounding == Rounding::floor || method.rounding == Rounding::by_direction;
  }
  return method.mapping != Mapping::align_corners && method.mapping != Mapping::tf_crop_and_resize &&
         (method.rounding == Rounding::prefer_floor || method.rounding == Rounding::prefer_ceil);
}

Tensor resize_nearest(Builder& builder, const Method& method, const ResizedAxis& axis, const Tensor& input) {
  const auto gather = [&](const std::function<Expr(Expr)>& source) {
    return builder.map(
        input.type(), replaced(input.shape(), axis.axis, axis.output),
        [&](const Index& index) { return input(replaced(index, axis.axis, source(index[axis.axis]))); });
  };
  if (const auto factor = whole_factor(axis.scale); factor && repeats_elements(method)) {
    return gather([&](Expr position) { return floor_div(position, *factor); });
  }
  const Tensor sources = tabulated(builder, DType::int64, {axis.output}, [&](const Index& index) {
    const Expr nearest = rounded(method.rounding, axis, coordinate(method.mapping, axis, index[0]));
    return clamp(cast(DType::int64, nearest), 0, axis.input - 1);
  });
  return gather([&](Expr position) { return sources({position}); });
}

/// Both have the shape [output, taps].
struct Taps {
  Tensor positions;
  Tensor weights;
};

Taps taps_of(Builder& builder, const Method& method, const ResizedAxis& axis, DType type) {
  // Against aliasing, the filter widens as much as the axis shrinks.
  const Expr narrowing = method.antialias ? min(axis.scale, 1.0) : real(1);
  Expr reach = cast(DType::int64, ceil(real(radius_of(method.filter)) / narrowing));
  if (!reach.is_entry_size()) {
    // An axis that keeps an element shrinks by no more than twice its length.
    const Expr farthest = (axis.input * 2 + 1) * radius_of(method.filter);
    reach = as_size(builder, clamp(reach, 0, farthest), farthest);
  }
  const Shape shape{axis.output, method.antialias ? select(axis.output > 0, reach * 2, 0) : reach * 2};
  // A crop may point anywhere. What lies outside is replaced afterwards.
  const auto centre = [&](const Index& index) {
    return clamp(coordinate(method.mapping, axis, index[0]), -1.0, real(axis.input));
  };
  const auto position = [&](const Index& index) {
    return cast(DType::int64, floor(centre(index))) - reach + 1 + index[1];
  };
  const auto weight = [&](const Index& index) {
    const Expr distance = (cast(type, position(index)) - cast(type, centre(index))) * cast(type, narrowing);
    const Expr value = filter_weight(method.filter, distance, method.cubic_coefficient);
    return method.exclude_outside ? select(in_range(position(index), axis.input), value, like(value, 0))
                                  : value;
  };
  const Tensor positions = tabulated(builder, DType::int64, shape, [&](const Index& index) {
    return clamp(position(index), 0, axis.input - 1);
  });
  if (!method.antialias && !method.exclude_outside)
    return {positions, tabulated(builder, type, shape, weight)};
  const Tensor totals =
      builder.reduce(Combine::sum, {shape[0]}, {shape[1]}, [&](const Index& output, const Index& tap) {
        return weight({output[0], tap[0]});
      });
  return {positions, tabulated(builder, type, shape,
                               [&](const Index& index) { return weight(index) / totals({index[0]}); })};
}

Tensor resize_filtered(Builder& builder, const Method& method, const ResizedAxis& axis, const Tensor& input) {
  const Taps taps = taps_of(builder, method, axis, input.type());
  const auto term = [&](const Index& index, const Index& tap) {
    const Index entry{index[axis.axis], tap[0]};
    return input(replaced(index, axis.axis, taps.positions(entry))) * taps.weights(entry);
  };
  const Shape shape = replaced(input.shape(), axis.axis, axis.output);
  if (method.antialias) return builder.reduce(Combine::sum, shape, {taps.weights.extent(1)}, term);
  return builder.map(input.type(), shape, [&](const Index& index) {
    Expr total = term(index, {0});
    for (int tap = 1; tap < 2 * radius_of(method.filter); ++tap) total = total + term(index, {tap});
    return total;
  });
}

Tensor extrapolated(Builder& builder, const Method& method, const std::vector<ResizedAxis>& axes,
                    const Tensor& resized) {
  return builder.map(resized.type(), resized.shape(), [&](const Index& index) {
    Expr outside = false;
    for (const ResizedAxis& axis : axes) {
      const Expr at = coordinate(method.mapping, axis, index[axis.axis]);
      outside = outside || at < 0.0 || at > real(axis.input - 1);
    }
    const Expr value = resized(index);
    return select(outside, like(value, method.extrapolation), value);
  });
}

bool changes_nothing(const Method& method, const ResizedAxis& axis) {
  if (method.mapping == Mapping::tf_crop_and_resize && !(axis.crop_begin.is(0) && axis.crop_end.is(1)))
    return false;
  return axis.scale.is(1);
}

Tensors resize(const Node& node) {
  Builder& builder = node.builder();
  const Tensor input = node.input(0);
  const Method method = method_of(node);
  std::vector<ResizedAxis> axes = axes_of(node, method);
  std::erase_if(axes, [&](const ResizedAxis& axis) { return changes_nothing(method, axis); });
  // Only the last axis needs a gather per element, so it goes first, while an enlarged tensor is still small.
  std::sort(axes.begin(), axes.end(),
            [](const auto& left, const auto& right) { return left.axis > right.axis; });

  Tensor result = input;
  if (method.filter != Filter::nearest) {
    require_number(input);
    const bool fits_single = input.type() == DType::float32 || bit_width(input.type()) <= 16;
    result = converted(builder, input, fits_single ? DType::float32 : DType::float64);
  }
  for (const ResizedAxis& axis : axes) {
    result =
        (method.filter == Filter::nearest ? resize_nearest : resize_filtered)(builder, method, axis, result);
  }
  if (method.mapping == Mapping::tf_crop_and_resize) result = extrapolated(builder, method, axes, result);
  if (result.type() != input.type() && is_integer(input.type()))
    result = map_elements(builder, result, round);
  return {converted(builder, result, input.type())};
}

}  // namespace

void add_resize_operators(OperatorTable& table) {
  table.add("Resize",
            {1, 4,
             "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
             "extrapolation_value keep_aspect_ratio_policy mode nearest_mode"},
            resize);
  table.add("Upsample", {1, 2, "height_scale mode scales width_scale"}, resize);
}

}  // namespace onnx2cpp::ops
