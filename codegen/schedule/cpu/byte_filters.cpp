#include "codegen/schedule/cpu/byte_filters.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/schedule/cpu/byte_taps.hpp"
#include "codegen/schedule/cpu/loop_nests.hpp"
#include "codegen/schedule/cpu/requantization.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/bounds.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"
#include "runtime/cpu/filter_steps.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

constexpr double largest_sum = tuned::most_byte_taps * double{UINT8_MAX} * -INT8_MIN;
static_assert(largest_sum <= 1 << 24, "float lanes must give the same sums");

// Empty unless the value is a constant for each place along the last axis.
std::optional<TensorData> by_channel(Expr value, const Shape& shape) {
  const Expr channel = indices(shape).back();
  if ((value->index_mask & ~channel->index_mask) != 0 || !is_fixed(value)) return std::nullopt;
  return *tabulate({shape.back()}, substitute(value, {{channel, index(0, shape.back())}}), "")->data;
}

// A tap's conditions, by what they bound.
struct Limits {
  Expr line = true;
  Expr lower = true;  ///< Of the position.
  Expr upper = true;
};

std::optional<Limits> limits_of(const ByteTap& tap, Expr position) {
  Limits limits;
  for (const Expr condition : tap.conditions) {
    if (condition->index_mask == 0) {
      limits.line = limits.line && condition;
      continue;
    }
    if (condition->index_mask != position->index_mask || condition.op() != Op::less_equal ||
        !is_tame(condition.operand(0)) || !is_tame(condition.operand(1)))
      return std::nullopt;
    const Expr slope = stride_of(condition.operand(1) - condition.operand(0), position).value_or(0);
    Expr& side = slope->low > 0 ? limits.lower : limits.upper;
    if (!slope.is_constant() || slope.is(0) || !(side.is(1) || side == condition)) return std::nullopt;
    side = condition;
  }
  return limits;
}

// Reads a filter's shape off its taps. Each guess is checked against every tap.
class WindowFinder {
 public:
  WindowFinder(const Nest& line, std::span<const ByteTap> taps, std::vector<Limits> limits)
      : position_(index(0, line.shape[0])),
        channel_(index(1, line.shape[1])),
        taps_(taps),
        limits_(std::move(limits)) {}

  /// Tries lines of `filter.taps` taps.
  bool fit(ByteFilter& filter) const {
    const std::int64_t output_step = stride_of(taps_[0].offset, position_).value_or(0).as_int().value_or(0);
    const std::int64_t tap_step =
        filter.taps == 1 ? output_step : (taps_[1].offset - taps_[0].offset).as_int().value_or(0);
    if (output_step <= 0 || tap_step <= 0) return false;
    filter.pitch = std::gcd(output_step, tap_step);
    filter.stride = output_step / filter.pitch;
    filter.dilation = tap_step / filter.pitch;
    if (std::cmp_greater(filter.stride, filter.taps)) return false;
    filter.lines.clear();
    for (std::size_t next = 0; next < taps_.size(); ++next) {
      const ByteFilter::Line line{taps_[next].offset - column_of(filter, next) * filter.pitch - channel_,
                                  limits_[next].line};
      if (next % filter.taps == 0) filter.lines.push_back(line);
      if (line != filter.lines.back() || !line.start.is_size()) return false;
    }
    filter.begin = edge_of(filter, &Limits::lower, 0);
    filter.end = edge_of(filter, &Limits::upper,
                         (filter.width - 1) * filter.stride + (filter.taps - 1) * filter.dilation + 1);
    return filter.begin.defined() && filter.end.defined();
  }

 private:
  Expr column_of(const ByteFilter& filter, std::size_t tap) const {
    return position_ * filter.stride + static_cast<std::int64_t>(tap % filter.taps) * filter.dilation;
  }

  // The one column at which all taps have their limit on that side.
  Expr edge_of(const ByteFilter& filter, Expr Limits::*side, Expr outermost) const {
    const bool is_lower = side == &Limits::lower;
    std::vector<Expr> guesses{outermost};
    for (std::size_t tap = 0; tap < filter.taps; ++tap) {
      const Expr limit = limits_[tap].*side;
      if (limit.is(1)) continue;
      // A comparison is in lowest terms, so it may leave open a stride's worth of columns.
      const Expr slack = limit.operand(1) - limit.operand(0);
      const std::int64_t factor = filter.stride / std::abs(stride_of(slack, position_).value()->low);
      for (std::int64_t rest = 0; rest < factor; ++rest) {
        const Expr columns = slack * factor + rest;
        guesses.push_back(is_lower ? column_of(filter, tap) - columns : column_of(filter, tap) + columns + 1);
      }
    }
    const auto edge = std::ranges::find_if(guesses, [&](Expr guess) {
      for (std::size_t tap = 0; tap < taps_.size(); ++tap) {
        const Expr column = column_of(filter, tap);
        if (limits_[tap].*side != (is_lower ? column >= guess : column < guess)) return false;
      }
      return guess.is_size();
    });
    return edge == guesses.end() ? Expr() : *edge;
  }

  Expr position_;
  Expr channel_;
  std::span<const ByteTap> taps_;
  std::vector<Limits> limits_;
};

bool take_window(ByteFilter& filter, const Nest& line, std::span<const ByteTap> taps) {
  std::vector<Limits> limits;
  for (const ByteTap& tap : taps) {
    const std::optional<Limits> own = limits_of(tap, index(0, line.shape[0]));
    if (!own || tap.image != taps[0].image || tap.zero_point != taps[0].zero_point) return false;
    limits.push_back(*own);
  }
  const WindowFinder finder(line, taps, std::move(limits));
  for (filter.taps = taps.size(); filter.taps > 0; --filter.taps) {
    if (taps.size() % filter.taps == 0 && finder.fit(filter)) return true;
  }
  return false;
}

bool take_weights(ByteFilter& filter, const Nest& line, std::span<const ByteTap> taps) {
  const Lineage& lineage = filter.source->data->lineage();
  if (lineage.is_trained() && lineage.source != Lineage::Source::signed_bytes) return false;
  for (const ByteTap& tap : taps) {
    const std::optional<TensorData> weights = by_channel(tap.weight, line.shape);
    if (!weights || tap.weight->buffer != filter.source) return false;
    for (std::int64_t channel = 0; channel < filter.channels; ++channel) {
      const auto weight = weights->at<float>(channel);
      if (!(weight >= INT8_MIN && weight <= INT8_MAX) || weight != std::floor(weight)) return false;
      filter.weights.push_back(static_cast<std::int8_t>(weight));
    }
  }
  return true;
}

}  // namespace

std::optional<ByteFilter> byte_filter_of(const Nest& nest, Expr sum) {
  if (!sum.defined() || nest.is_scatter || nest.shape.size() < 2 || !nest.shape.back().is_constant() ||
      nest.shape.back()->low < layout::panel_width || nest.shape.back()->low > tuned::most_byte_channels ||
      nest.offset != linearize(indices(nest.shape), nest.shape))
    return std::nullopt;
  Nest line{nest.output, nest.shape, {}, sum, nest.offset};
  while (line.shape.size() > 2) line = merged_at(line, 0);
  ByteFilter filter{.line = 0, .width = line.shape[0], .channels = line.shape[1]->low};
  if (const std::optional<Lines> lines = find_lines(line)) {
    line = lines->border;
    filter.line = lines->walk.line;
    filter.width = lines->walk.width;
  }
  std::vector<ByteTap> taps = taps_of(line.value);
  if (taps.empty()) return std::nullopt;
  // The weights are stored in the window's order.
  std::ranges::stable_sort(taps, {}, [](const ByteTap& tap) { return offset_of(tap.weight)->low; });
  filter.image = taps[0].image;
  filter.zero_point = taps[0].zero_point;
  filter.source = taps[0].weight->buffer;
  if (!take_window(filter, line, taps) || !take_weights(filter, line, taps)) return std::nullopt;
  return filter;
}

std::optional<ByteFilter::Requantization> requantization_of(const Nest& nest, Expr sum) {
  const std::optional<Rounding> rounding = rounding_of(nest.value);
  if (!rounding || nest.value.type() != DType::uint8 || rounding->offset < 0 || rounding->offset > UINT8_MAX)
    return std::nullopt;
  double low = rounding->low;
  double high = rounding->high;
  Expr value = rounding->source;
  // A positive divisor keeps the order, so the limits before it can follow it.
  const bool divides = value.op() == Op::div && value.operand(1).is_constant();
  const auto divisor = static_cast<float>(divides ? *value.operand(1).as_double() : 1);
  if (!std::isnormal(divisor) || divisor < 0) return std::nullopt;
  if (divides) value = value.operand(0);
  for (; (value.op() == Op::min || value.op() == Op::max) && value.operand(1).is_constant();
       value = value.operand(0)) {
    const double limit = static_cast<float>(*value.operand(1).as_double()) / divisor;
    if (std::isnan(limit)) return std::nullopt;
    (value.op() == Op::min ? high : low) = std::clamp(limit, low, high);
  }
  if ((value.op() != Op::fma && value.op() != Op::mul) ||
      (value.operand(0) != sum && value.operand(1) != sum))
    return std::nullopt;
  const auto scales = by_channel(value.operand(value.operand(0) == sum ? 1 : 0), nest.shape);
  const auto biases =
      by_channel(value.op() == Op::fma ? value.operand(2) : constant(DType::float32, 0), nest.shape);
  if (!scales || !biases) return std::nullopt;
  double reach = 0;
  for (std::int64_t channel = 0; channel < scales->size(); ++channel) {
    const double own =
        largest_sum * std::abs(scales->at<float>(channel)) + std::abs(biases->at<float>(channel));
    if (!std::isfinite(own)) return std::nullopt;
    reach = std::max(reach, own / divisor);
  }
  // The store saturates by itself, but only what an int32 holds.
  const bool is_trained = scales->lineage().with(biases->lineage()).is_trained();
  if (high + rounding->offset >= UINT8_MAX && !is_trained && reach < 0x1p30) high = UINT8_MAX + 1;
  return ByteFilter::Requantization{*scales,
                                    *biases,
                                    divisor,
                                    static_cast<float>(low),
                                    static_cast<float>(high),
                                    static_cast<int>(rounding->offset)};
}

double fill_of(const ByteFilter& filter) {
  // A tile ends a long line.
  const double run =
      std::min<double>(typical(filter.width), 2 * layout::block_rows) / static_cast<double>(filter.dilation);
  const double computed = std::ceil(run / layout::filter_group) * layout::filter_group *
                          static_cast<double>(layout::whole_panels(filter.channels));
  return run * static_cast<double>(filter.channels) / std::max(computed, 1.0);
}

double byte_filter_fill(const Step& stage) {
  if (shape_of(stage) == nullptr) return 0;
  const Nest nest = nest_of(stage);
  const std::optional<ByteFilter> filter = byte_filter_of(nest, sum_of_taps(nest));
  return filter ? fill_of(*filter) : 0;
}

}  // namespace onnx2cpp::codegen::cpu
