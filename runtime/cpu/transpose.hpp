#pragma once

#include <cstdint>

#include "runtime/cpu/simd_memory.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace simd {

/// Interleaves each run of `Width` lanes of one vector with that of the other, from its lane `First` on.
template <int First, int Width, class V, int... Lane>
ONNX2CPP_INLINE V zip(V even, V odd, std::integer_sequence<int, Lane...>) {
  return shuffle<(Lane / Width * Width + First + Lane % Width / 2 +
                  Lane % 2 * static_cast<int>(sizeof...(Lane)))...>(even, odd);
}

/// Interleaves the first half of all elements with the second. That rotates the bits of each position left by
/// one, so log2(n) rounds transpose a matrix of n rows. Vectors that are wider than `Width` hold several
/// matrices.
template <int Rows, int Width, class V, int Count>
ONNX2CPP_INLINE void riffle(V (&vectors)[Count]) {
  if constexpr (Rows > 1 && Count > 1) {
    using All = Lanes<sizeof(V) / sizeof(vectors[0][0])>;
    V next[Count];
    ONNX2CPP_UNROLL_BY(8)
    for (int pair = 0; pair < Count / 2; ++pair) {
      next[2 * pair] = zip<0, Width>(vectors[pair], vectors[pair + Count / 2], All());
      next[2 * pair + 1] = zip<Width / 2, Width>(vectors[pair], vectors[pair + Count / 2], All());
    }
    ONNX2CPP_UNROLL_BY(16)
    for (int n = 0; n < Count; ++n) vectors[n] = next[n];
    riffle<Rows / 2, Width>(vectors);
  }
}

/// The half of each vector that starts at lane `First`.
template <int First, int... Lane>
ONNX2CPP_INLINE Floats halves(Floats first, Floats second, std::integer_sequence<int, Lane...>) {
  return shuffle<(First + Lane + Lane / (lanes / 2) * (lanes / 2))...>(first, second);
}

template <int Count>
ONNX2CPP_INLINE void transpose(Floats (&block)[Count]) {
  if constexpr (Count == 8) {
    // AVX2 shuffles fast only within its halves, so those are brought together first.
    Floats low[4];
    Floats high[4];
    ONNX2CPP_UNROLL_BY(4)
    for (int n = 0; n < 4; ++n) {
      low[n] = halves<0>(block[n], block[n + 4], Lanes<lanes>());
      high[n] = halves<lanes / 2>(block[n], block[n + 4], Lanes<lanes>());
    }
    riffle<4, 4>(low);
    riffle<4, 4>(high);
    ONNX2CPP_UNROLL_BY(8)
    for (int n = 0; n < Count; ++n) block[n] = n < 4 ? low[n % 4] : high[n % 4];
  } else {
    riffle<Count, Count>(block);
  }
}

/// Stores lane n of the vectors as row n.
template <class T>
__attribute__((noinline)) void store_transposed(T* target, std::int64_t pitch, const Floats (&vectors)[lanes],
                                                int rows, int columns) {
  Floats block[lanes];
  ONNX2CPP_UNROLL_BY(16)
  for (int n = 0; n < lanes; ++n) block[n] = vectors[n];
  transpose(block);
  if (rows == lanes && columns == lanes) {
    ONNX2CPP_UNROLL_BY(16)
    for (int row = 0; row < lanes; ++row) store(target + row * pitch, block[row]);
    return;
  }
  Floats results[lanes];
  ONNX2CPP_UNROLL_BY(16)
  for (int n = 0; n < lanes; ++n) results[n] = block[n];
  for (int row = 0; row < rows; ++row) store(target + row * pitch, results[row], columns);
}

/// Fills a matrix whose values come cheapest in vectors down its columns, as `value(row, column, count)`.
template <class T, class Value>
ONNX2CPP_INLINE void for_transposed(T* target, std::int64_t pitch, std::int64_t rows, std::int64_t columns,
                                    const Value& value) {
  Floats vectors[lanes] = {};
  const auto take_rows = [&](std::int64_t row, int count) ONNX2CPP_INLINED {
    for (std::int64_t column = 0; column < columns; column += lanes) {
      const auto width = static_cast<int>(scalar::min<std::int64_t>(columns - column, lanes));
      for (int next = 0; next < width; ++next) vectors[next] = value(row, column + next, count);
      store_transposed(target + row * pitch + column, pitch, vectors, count, width);
    }
  };
  const int rest = static_cast<int>(rows & (lanes - 1));
  for (std::int64_t row = 0; row < rows - rest; row += lanes) take_rows(row, lanes);
  if (rest != 0) take_rows(rows - rest, rest);
}

}  // namespace simd
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
