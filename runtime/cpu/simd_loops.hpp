#pragma once

#include <cstdint>
#include <utility>

#include "runtime/cpu/simd_memory.hpp"

// Loops over vectors. A body takes the first index and the number of lanes in use.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace simd {

/// The extent is a multiple of the lanes.
template <class Body>
ONNX2CPP_INLINE void for_whole_vectors(std::int64_t extent, const Body& body) {
  for (std::int64_t first = 0; first < extent; first += lanes) body(first, lanes);
}

template <class Body>
ONNX2CPP_INLINE void for_vectors(std::int64_t extent, const Body& body) {
  const int rest = static_cast<int>(extent & (lanes - 1));
  for_whole_vectors(extent - rest, body);
  if (rest != 0) body(extent - rest, rest);
}

// clang-format off
struct Sum { static ONNX2CPP_INLINE Floats join(Floats left, Floats right) { return left + right; } };
struct Product { static ONNX2CPP_INLINE Floats join(Floats left, Floats right) { return left * right; } };
struct Min { static ONNX2CPP_INLINE Floats join(Floats left, Floats right) { return min(right, left); } };
struct Max { static ONNX2CPP_INLINE Floats join(Floats left, Floats right) { return max(right, left); } };
// clang-format on

/// Joins `term(i)` for i in [0, extent), lane by lane. Four partial results hide the latency of a join, and
/// results of blocks are joined apart, so that a long sum loses few digits.
template <class Op, class Term>
ONNX2CPP_INLINE Floats fold(float identity, std::int64_t extent, const Term& term) {
  constexpr std::int64_t block = 1024;
  Floats total = splat(identity);
  const std::int64_t fours = extent & ~std::int64_t{3};
  for (std::int64_t first = 0; first < fours; first += block) {
    Floats parts[4] = {splat(identity), splat(identity), splat(identity), splat(identity)};
    for (std::int64_t next = first, end = fours - first < block ? fours : first + block; next < end;
         next += 4) {
      ONNX2CPP_UNROLL_BY(4)
      for (int part = 0; part < 4; ++part) parts[part] = Op::join(parts[part], term(next + part));
    }
    total = Op::join(total, Op::join(Op::join(parts[0], parts[1]), Op::join(parts[2], parts[3])));
  }
  for (std::int64_t next = fours; next < extent; ++next) total = Op::join(total, term(next));
  return total;
}

/// A sum of any number of parts, which are added in blocks, so that it loses few digits.
struct LongSum {
  Floats blocks{};
  Floats block{};
  unsigned parts = 0;

  ONNX2CPP_INLINE void add(Floats part) {
    block += part;
    if (++parts % layout::summed_block != 0) return;
    blocks += block;
    block = Floats{};
  }
  ONNX2CPP_INLINE Floats result() const { return blocks + block; }
};

/// Has the sign of start + slope * lane, for a slope of at most 2^16.
ONNX2CPP_INLINE Ints ramp(std::int64_t start, std::int32_t slope) {
  constexpr std::int64_t far = 1 << 24;
  return static_cast<std::int32_t>(start < -far  ? -far
                                   : start > far ? far
                                                 : start) +
         slope * lane_numbers(Lanes<lanes>());
}

/// Joins the vectors of an axis into one.
template <class Op, class Term>
ONNX2CPP_INLINE Floats fold_vectors(float identity, std::int64_t extent, const Term& term) {
  const int rest = static_cast<int>(extent & (lanes - 1));
  const Floats total = fold<Op>(identity, extent / lanes, [&](std::int64_t next) ONNX2CPP_INLINED {
    return term(next * lanes, lanes);
  });
  if (rest == 0) return total;
  return Op::join(total, select(ramp(rest, -1) > 0, term(extent - rest, rest), splat(identity)));
}

template <int Distance, int... Lane>
ONNX2CPP_INLINE Floats swapped(Floats value, std::integer_sequence<int, Lane...>) {
  return shuffle<(Lane ^ Distance)...>(value, value);
}

/// Joins the lanes of one vector.
template <class Op, int Distance = lanes / 2>
ONNX2CPP_INLINE float fold_lanes(Floats value) {
  if constexpr (Distance == 0) {
    return value[0];
  } else {
    return fold_lanes<Op, Distance / 2>(Op::join(value, swapped<Distance>(value, Lanes<lanes>())));
  }
}

}  // namespace simd
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
