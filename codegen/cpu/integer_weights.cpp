#include "codegen/cpu/integer_weights.hpp"

#include <algorithm>
#include <array>

#include "codegen/cpu/kernel_code.hpp"
#include "runtime/cpu/byte_orders.hpp"

namespace onnx2cpp::codegen::cpu {

namespace {

using layout::bytes_per_word;

constexpr std::size_t step_bytes = std::size_t{layout::panel_width} * bytes_per_word;
constexpr std::ptrdiff_t most_tried_groups = 48;  // Keeps the search linear.

// For each 16-bit sum of a step, the size of its positive weights, and then that of its negative ones.
using Burden = std::array<std::int16_t, step_bytes>;

using BytePlaces = std::uint8_t[bytes_per_word];

Burden burden_of(std::span<const std::byte> step, const BytePlaces& pairing = {0, 1, 2, 3}) {
  Burden burden{};
  for (std::size_t place = 0; place < step_bytes; ++place) {
    const auto weight =
        static_cast<std::int8_t>(step[place - place % bytes_per_word + pairing[place % bytes_per_word]]);
    std::int16_t& total = burden[place / 2 * 2 + (weight < 0 ? 1 : 0)];
    total = static_cast<std::int16_t>(total + std::abs(weight));
  }
  return burden;
}

bool fit_together(const Burden& first, const Burden& second) {
  int most = 0;
  for (std::size_t place = 0; place < step_bytes; ++place)
    most = std::max(most, first[place] + second[place]);
  return most <= layout::most_short_weight;
}

struct Group {
  Burden burden;
  std::vector<std::uint32_t> entries;
};

// Each step joins the first of the latest groups that has room, so the order stays near that of the memory.
void add_order(std::span<const std::byte> panel, std::vector<std::uint32_t>& orders) {
  std::vector<Group> groups;
  std::vector<std::uint32_t> paired_anew;
  std::vector<std::uint32_t> unsafe;
  for (std::uint32_t step = 0; step < panel.size() / step_bytes; ++step) {
    const std::span<const std::byte> weights = panel.subspan(step * step_bytes, step_bytes);
    const Burden burden = burden_of(weights);
    if (!fit_together(burden, {})) {
      const auto is_safe = [&](std::size_t way) {
        return fit_together(burden_of(weights, layout::other_pairings[way]), {});
      };
      const std::uint32_t way = is_safe(0) ? 0 : 1;
      is_safe(way) ? paired_anew.push_back(step * layout::order_unit + way)
                   : unsafe.push_back(step * layout::order_unit);
      continue;
    }
    auto group = std::find_if(
        groups.end() - std::min(std::ssize(groups), most_tried_groups), groups.end(), [&](const Group& each) {
          return each.entries.size() < layout::longest_short_group && fit_together(burden, each.burden);
        });
    if (group == groups.end()) group = groups.insert(group, Group{});
    std::ranges::transform(group->burden, burden, group->burden.begin(), std::plus{});
    group->entries.push_back(step * layout::order_unit);
  }
  std::vector<std::uint32_t> entries;
  for (std::size_t size = layout::longest_short_group; size > 0; --size) {
    for (const Group& group : groups) {
      if (group.entries.size() == size)
        entries.insert(entries.end(), group.entries.begin(), group.entries.end());
    }
    orders.push_back(static_cast<std::uint32_t>(entries.size()));
  }
  entries.insert(entries.end(), paired_anew.begin(), paired_anew.end());
  orders.push_back(static_cast<std::uint32_t>(entries.size()));
  orders.insert(orders.end(), entries.begin(), entries.end());
  orders.insert(orders.end(), unsafe.begin(), unsafe.end());
}

// From [column][item] to [strip][item][column], padded with zeros.
template <class T>
TensorData in_strips(DType type, const std::vector<T>& values, std::size_t columns) {
  constexpr std::size_t width = layout::packed_columns;
  const std::size_t items = values.size() / columns;
  std::vector<T> strips((columns + width - 1) / width * width * items);
  for (std::size_t column = 0; column < columns; ++column) {
    for (std::size_t item = 0; item < items; ++item)
      strips[(column / width * items + item) * width + column % width] = values[column * items + item];
  }
  return TensorData::of(type, {std::ssize(strips)}, strips);
}

}  // namespace

BytePanels pack_bytes(const TensorData& right, std::int64_t depth, std::int64_t own_columns) {
  // Several matrices lie side by side, each in whole panels.
  const std::int64_t matrices = right.size() / (depth * own_columns);
  const std::int64_t pitch = layout::whole_panels(own_columns);
  const std::int64_t columns = (matrices - 1) * pitch + own_columns;
  std::vector<std::int8_t> bytes(static_cast<std::size_t>(depth * columns));
  std::vector<std::uint32_t> sums(static_cast<std::size_t>(columns));
  for (std::int64_t term = 0; term < depth; ++term) {
    for (std::int64_t column = 0; column < columns; ++column) {
      if (column % pitch >= own_columns) continue;
      const auto weight =
          right.at<std::int8_t>((column / pitch * depth + term) * own_columns + column % pitch);
      const std::int64_t word = term / bytes_per_word * columns + column;
      bytes[static_cast<std::size_t>(word * bytes_per_word + term % bytes_per_word)] = weight;
      sums[static_cast<std::size_t>(column)] += static_cast<std::uint32_t>(weight);
    }
  }
  const std::int64_t steps = depth / bytes_per_word;
  const TensorData words = pack_panels(
      TensorData::of(DType::int8, {depth * columns}, bytes).viewed_as(DType::uint32, {steps, columns}), steps,
      columns);
  std::vector<std::uint32_t> orders;
  const std::size_t panel_bytes = static_cast<std::size_t>(steps) * step_bytes;
  for (std::size_t first = 0; first < words.bytes().size(); first += panel_bytes)
    add_order(words.bytes().subspan(first, panel_bytes), orders);
  return {words, TensorData::of(DType::uint32, {columns}, sums),
          TensorData::of(DType::uint32, {std::ssize(orders)}, orders)};
}

PackedStrips pack_strips(const FewBits& weights, std::int64_t depth) {
  const auto bits = static_cast<std::size_t>(weights.bits);
  std::vector<std::uint32_t> words(weights.counts.size() * bits / 32);
  for (std::size_t next = 0; next < weights.counts.size(); ++next)
    words[next * bits / 32] |= std::uint32_t{weights.counts[next]} << next * bits % 32;
  const std::size_t columns = weights.counts.size() / static_cast<std::size_t>(depth);
  return {in_strips(DType::uint32, words, columns), in_strips(DType::float32, weights.scales, columns),
          in_strips(DType::uint8, weights.zeros, columns)};
}

}  // namespace onnx2cpp::codegen::cpu
