#pragma once

#include <cstdint>

#include "runtime/cpu/simd_words.hpp"
#include "runtime/routines/sort.hpp"

// The few smallest of a row's keys, with hardly a branch that depends on them.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace selection {

using simd::Ints;
using simd::lanes;

/// No key above this is wanted: each of the `wanted` smallest minima of some groups is a key of its own.
template <int Groups>
ONNX2CPP_INLINE std::int32_t threshold(const std::int32_t* keys, std::int64_t count, int wanted) {
  constexpr int vectors = Groups / lanes;
  Ints minima[vectors];
  ONNX2CPP_UNROLL_BY(16)
  for (int v = 0; v < vectors; ++v) minima[v] = simd::ints::splat(INT32_MAX);
  for (std::int64_t first = 0; first + Groups <= count; first += Groups) {
    ONNX2CPP_UNROLL_BY(16)
    for (int v = 0; v < vectors; ++v)
      minima[v] = simd::ints::min(minima[v], simd::ints::load(keys + first + v * lanes));
  }
  std::int32_t each[Groups];
  std::memcpy(each, minima, sizeof each);
  Ints least = simd::ints::splat(INT32_MAX);
  for (const Ints own : minima) {
    Ints larger{};
    ONNX2CPP_UNROLL_BY(16)
    for (const std::int32_t other : each) larger -= own < other;
    least = larger <= Groups - wanted ? simd::ints::min(least, own) : least;
  }
  return simd::ints::fold_lanes<simd::ints::min>(least, simd::Lanes<lanes>());
}

/// A bit for each of up to 32 keys that isn't above the limit.
ONNX2CPP_INLINE std::uint32_t passing(const std::int32_t* keys, int count, std::int32_t limit) {
  // nvcc 13 crashes on this shift of 16 lanes if the ones are a constant.
  const simd::Words lane_bits = simd::ints::wrapping(simd::ints::splat(1))
                                << simd::ints::wrapping(simd::lane_numbers(simd::Lanes<lanes>()));
  Ints bits{};
  ONNX2CPP_UNROLL_BY(8)
  for (int first = 0; first < count; first += lanes) {
    bits |= (simd::ints::load(keys + first, scalar::min(count - first, lanes)) <= limit) &
            reinterpret_cast<Ints>(lane_bits << first);
  }
  const auto all =
      static_cast<std::uint32_t>(simd::ints::fold_lanes<simd::ints::bit_or>(bits, simd::Lanes<lanes>()));
  return all & UINT32_MAX >> (32 - count);
}

/// Lists the keys that pass, and counts for each how many come before it. Gives up if too many pass, as ties
/// do.
template <int Groups>
bool by_ranks(const std::int32_t* keys, std::int64_t* positions, std::int64_t count, int wanted) {
  constexpr int most = 4 * Groups;
  const std::int32_t limit = threshold<Groups>(keys, count, wanted);
  std::int32_t listed[most + 32 + lanes];
  std::int64_t places[most + 32];
  int found = 0;
  for (std::int64_t first = 0; first < count; first += 32) {
    std::uint32_t bits = count - first >= 32 ? passing(keys + first, 32, limit)
                                             : passing(keys + first, static_cast<int>(count - first), limit);
    for (; bits != 0; bits &= bits - 1, ++found)
      listed[found] = keys[places[found] = first + __builtin_ctz(bits)];
    if (found > most) return false;
  }
  simd::store_raw(listed + found, Ints{}, lanes);
  std::int32_t ranks[most + lanes];
  for (int first = 0; first < found; first += lanes) {
    const Ints own = simd::ints::load(listed + first);
    const Ints numbers = simd::lane_numbers(simd::Lanes<lanes>()) + first;
    Ints rank{};
    for (int other = 0; other < found; ++other)
      rank -= (own > listed[other]) | ((own == listed[other]) & (numbers > other));
    simd::store_raw(ranks + first, rank, lanes);
  }
  std::int64_t ordered[most];
  for (int next = 0; next < found; ++next) ordered[ranks[next]] = places[next];
  simd::copy(positions, ordered, wanted);
  return true;
}

}  // namespace selection

/// As select_smallest.
inline void select_few(std::int64_t row, const std::int32_t* keys, std::int64_t* positions,
                       std::int64_t count, std::int64_t wanted) {
  const auto with_groups = [&](auto& by_ranks) {
    return by_ranks(keys + row * count, positions + row * wanted, count, static_cast<int>(wanted));
  };
  const bool is_done = wanted > 0 && (wanted <= 10   ? with_groups(selection::by_ranks<16>)
                                      : wanted <= 24 ? with_groups(selection::by_ranks<32>)
                                                     : wanted <= 56 && with_groups(selection::by_ranks<64>));
  if (!is_done) select_smallest(row, keys, positions, count, wanted);
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
