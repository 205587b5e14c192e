#include "rmodel/ir/value_ranges.hpp"

#include <vector>

#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::ir {
namespace {

constexpr std::int64_t largest_scanned_constant = 4096;
/// An end that takes more nodes than this came through a network, and is of no use as a size.
constexpr std::size_t longest_end = 32;

Range constant_range(const Buffer& buffer) {
  const DType type = buffer.type;
  if (!buffer.data || buffer.is_trained() || buffer.data->size() > largest_scanned_constant) return {};
  if (type != compute_type(type) || type == DType::uint64) return {};
  Range range;
  for (std::int64_t position = 0; position < buffer.data->size(); ++position) {
    const Expr stored = Expr::from_bits(type, read_element(type, buffer.data->bytes().data(), position));
    const Expr value = is_float(type) ? stored : cast(DType::int64, stored);
    range = position == 0 ? Range{value, value} : Range{min(range.low, value), max(range.high, value)};
  }
  return range;
}

}  // namespace

void ValueRanges::define(const Buffer* buffer, Expr value, Combine combine, Expr count) {
  definitions_.emplace(buffer, Definition{value, combine, count});
}

Range ValueRanges::of_buffer(const Buffer* buffer, const KnownRange& known, Certainty certainty) const {
  const auto found = definitions_.find(buffer);
  if (buffer->data || found == definitions_.end()) return constant_range(*buffer);
  const auto& [value, combine, count] = found->second;
  if (combine == Combine::arg_min || combine == Combine::arg_max)
    return range_of(clamp(index(0, count), 0, max(count - 1, 0)), known, certainty);
  // A sum of floats rounds, and the least of no values is infinite.
  if (combine == Combine::product || (combine != Combine::replace && certainty == Certainty::proved))
    return {};
  if (combine != Combine::sum) return range_of(value, known, certainty);
  return range_of(value * cast(value.type(), count), known, certainty);
}

Range ValueRanges::of(Expr value, Certainty certainty) {
  Known& ranges = known_[static_cast<std::size_t>(certainty)];
  const KnownRange known = [&](Expr node) -> std::optional<Range> {
    if (node.op() != Op::load) return entry_size_itself(node);
    Range range = ranges.at(node->buffer);
    if (!range.low.defined() && !range.high.defined()) return std::nullopt;
    if (node.operand(0).is(1)) return range;
    // What a mask hides reads as 0.
    if (range.low.defined()) range.low = min(range.low, 0);
    if (range.high.defined()) range.high = max(range.high, 0);
    return range;
  };
  std::vector<const Buffer*> pending;
  const auto add_sources = [&](Expr reader) {
    for (const Expr source : find_all(reader, Op::load)) {
      if (!ranges.contains(source->buffer)) pending.push_back(source->buffer);
    }
  };
  add_sources(value);
  while (!pending.empty()) {
    const Buffer* buffer = pending.back();
    const auto definition = definitions_.find(buffer);
    if (!ranges.contains(buffer) && definition != definitions_.end()) add_sources(definition->second.value);
    if (pending.back() != buffer) continue;
    pending.pop_back();
    if (ranges.contains(buffer)) continue;
    Range range = of_buffer(buffer, known, certainty);
    for (Expr* end : {&range.low, &range.high}) {
      if (end->defined() && post_order({*end}).size() > longest_end) *end = {};
    }
    ranges.emplace(buffer, range);
  }
  return range_of(value, known, certainty);
}

}  // namespace onnx2cpp::ir
