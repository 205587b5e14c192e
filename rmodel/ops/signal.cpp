// Spectra, window functions and mel filters.
#include <numbers>

#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/fourier.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/sizes.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

Expr one_sided_bins(Expr length) { return floor_div(length, 2) + 1; }

void require_signal(Builder& builder, const Tensor& signal) {
  require_float(signal);
  require_least_rank(signal, 2, "the signal");
  builder.require(equal(signal.extent(-1), 1) || equal(signal.extent(-1), 2),
                  "the signal's last axis must be 1 for real numbers, or 2 for complex ones");
}

/// Cuts the axis of time, the last but one, or pads it with zeros.
Tensor with_length(Builder& builder, const Tensor& signal, Expr length) {
  const std::size_t time = signal.rank() - 2;
  if (length == signal.extent(-2)) return signal;
  return builder.map(signal.type(), replaced(signal.shape(), time, length), [&](const Index& index) {
    return masked(index[time] < signal.extent(-2), signal(index), constant(signal.type(), 0));
  });
}

/// The whole spectrum of a real signal, from its first half.
Tensor mirrored(Builder& builder, const Tensor& half, Expr length) {
  const std::size_t axis = half.rank() - 2;
  const Tensor fitted = with_length(builder, half, one_sided_bins(length));
  return builder.map(half.type(), replaced(half.shape(), axis, length), [&](const Index& index) {
    const Expr bin = index[axis];
    const Expr value = fitted(replaced(index, axis, min(bin, length - bin)));
    return select(bin * 2 > length && equal(index.back(), 1), -value, value);
  });
}

std::size_t time_axis(const Node& node) {
  const Ints given = node.has_input(2) ? node.ints(2) : Ints{node.int_or("axis", node.opset() < 20 ? 1 : -2)};
  if (given.size() != 1) fail("the axis must have one element");
  const std::size_t rank = node.input(0).rank();
  const std::size_t axis = normalize_axis(given.front(), rank);
  if (axis == rank - 1) fail("the last axis holds the real and imaginary parts, and can't be transformed");
  return axis;
}

Tensor inverse_transform(Builder& builder, const Tensor& spectrum, Expr length, bool one_sided) {
  const Tensor whole =
      one_sided ? mirrored(builder, spectrum, length) : with_length(builder, spectrum, length);
  const Tensor sums = fourier_transform(builder, whole, length, Direction::inverse);
  return builder.map(sums.type(), replaced(sums.shape(), sums.rank() - 1, one_sided ? 1 : 2),
                     [&](const Index& index) { return sums(index) / cast(sums.type(), length); });
}

Tensors discrete_fourier_transform(const Node& node) {
  Builder& builder = node.builder();
  require_signal(builder, node.input(0));
  const Tensor input = converted(builder, node.input(0), compute_type(node.input(0).type()));
  const std::size_t axis = time_axis(node);
  const Tensor signal = with_axis_moved(builder, input, axis, input.rank() - 2);
  const bool inverse = node.int_or("inverse", 0) != 0;
  const bool one_sided = node.int_or("onesided", 0) != 0;
  const Expr natural = inverse && one_sided ? (signal.extent(-2) - 1) * 2 : signal.extent(-2);
  const Expr length = node.has_input(1) ? only_size(node, 1, "dft_length") : natural;
  builder.require(length > 0, "the length of the transform must be positive");
  const Tensor result =
      inverse ? inverse_transform(builder, signal, length, one_sided)
              : fourier_transform(builder, with_length(builder, signal, length),
                                  one_sided ? one_sided_bins(length) : length, Direction::forward);
  return {converted(builder, with_axis_moved(builder, result, input.rank() - 2, axis), node.input(0).type())};
}

Expr frame_length(const Node& node, const Tensor& signal, const Tensor& window) {
  if (node.has_input(3)) return only_size(node, 3, "frame_length");
  return window.defined() ? window.size() : signal.extent(1);
}

Tensors short_time_fourier_transform(const Node& node) {
  Builder& builder = node.builder();
  // PyTorch exports a real signal without its last axis.
  const Tensor given = node.input(0);
  const Tensor signal = given.rank() == 2 ? viewed(builder, given, join({given.shape(), {1}})) : given;
  const Tensor window = node.optional_input(2);
  require_rank(signal, 3, "the signal");
  require_signal(builder, signal);
  require_same_type({signal, window});
  const Expr step = only_size(node, 1, "frame_step");
  const Expr length = frame_length(node, signal, window);
  builder.require(step > 0 && length > 0, "the step and the length of the frames must be positive");
  builder.require(length <= signal.extent(1), "the signal must be at least as long as a frame");
  if (window.defined()) require_shape(builder, window, {length}, "the window");

  const Shape shape{signal.extent(0), floor_div(signal.extent(1) - length, step) + 1, length,
                    signal.extent(2)};
  const Tensor frames = builder.map(compute_type(signal.type()), shape, [&](const Index& index) {
    const Expr value = signal({index[0], index[1] * step + index[2], index[3]});
    return window.defined() ? value * window({index[2]}) : value;
  });
  const Expr bins = node.int_or("onesided", 1) != 0 ? one_sided_bins(frames.extent(2)) : frames.extent(2);
  return {converted(builder, fourier_transform(builder, frames, bins, Direction::forward), signal.type())};
}

DType output_type(const Node& node) {
  const DType type = node.has("output_datatype") ? type_attribute(node, "output_datatype") : DType::float32;
  if (storage_type(type) != type) fail("the attribute 'output_datatype' can't be {}", name_of(type));
  return type;
}

/// level - first * cos(angle) + second * cos(2 * angle), over one turn.
Definition cosine_window(double level, double first, double second) {
  return [=](const Node& node) -> Tensors {
    const Expr size = only_size(node, 0, "the size");
    const Expr period = max(node.int_or("periodic", 1) != 0 ? size : size - 1, 1);
    return {tabulated(node.builder(), output_type(node), {size}, [&](const Index& index) {
      const Expr angle =
          cast(DType::float64, index[0]) * (2 * std::numbers::pi) / cast(DType::float64, period);
      return level - cos(angle) * first + cos(angle * 2.0) * second;
    })};
  };
}

Tensors hamming_window(const Node& node) {
  if (node.opset() < 29) return cosine_window(25.0 / 46, 21.0 / 46, 0)(node);
  return cosine_window(node.float_or("alpha", 0.54F), node.float_or("beta", 0.46F), 0)(node);
}

/// The bins at which the mel filters begin, peak and end. They are evenly spaced in log(1 + hertz / 700).
Tensor mel_edges(const Node& node, Expr filters, Expr length) {
  constexpr double corner_hertz = 700;
  const auto scalar = [&](std::size_t position, std::string_view role) {
    require_number(node.input(position));
    return cast(DType::float64, only_element(node.builder(), node.input(position), role));
  };
  const Expr sample_rate = scalar(2, "sample_rate");
  const Expr low = log1p(scalar(3, "lower_edge_hertz") / corner_hertz);
  const Expr high = log1p(scalar(4, "upper_edge_hertz") / corner_hertz);
  return node.builder().map(DType::float64, {filters + 2}, [&](const Index& index) {
    const Expr mel = low + cast(DType::float64, index[0]) * (high - low) / cast(DType::float64, filters + 2);
    return floor(cast(DType::float64, length + 1) * expm1(mel) * corner_hertz / sample_rate);
  });
}

Tensors mel_weight_matrix(const Node& node) {
  const Expr filters = only_size(node, 0, "num_mel_bins");
  const Expr length = only_size(node, 1, "dft_length");
  node.builder().require(filters >= 0 && length >= 0, "num_mel_bins and dft_length must not be negative");
  const Tensor edges = mel_edges(node, filters, length);
  return {tabulated(
      node.builder(), output_type(node), {one_sided_bins(length), filters}, [&](const Index& index) {
        const Expr bin = cast(DType::float64, index[0]);
        const Expr begin = edges({index[1]});
        const Expr peak = edges({index[1] + 1});
        const Expr end = edges({index[1] + 2});
        const Expr slope = select(bin < peak, (bin - begin) / (peak - begin), (end - bin) / (end - peak));
        return select(equal(bin, peak), 1.0, select(bin > begin && bin < end, slope, 0.0));
      })};
}

}  // namespace

void add_signal_operators(OperatorTable& table) {
  table.add("DFT", {1, 3, "axis inverse onesided"}, discrete_fourier_transform);
  table.add("STFT", {2, 4, "onesided"}, short_time_fourier_transform);
  table.add("HannWindow", {1, 1, "output_datatype periodic"}, cosine_window(0.5, 0.5, 0));
  table.add("HammingWindow", {1, 1, "alpha beta output_datatype periodic"}, hamming_window);
  table.add("BlackmanWindow", {1, 1, "output_datatype periodic"}, cosine_window(0.42, 0.5, 0.08));
  table.add("MelWeightMatrix", {5, 5, "output_datatype"}, mel_weight_matrix);
}

}  // namespace onnx2cpp::ops
