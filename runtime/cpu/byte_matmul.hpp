#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "runtime/cpu/byte_factors.hpp"
#include "runtime/cpu/matmul.hpp"
#include "runtime/cpu/short_sums.hpp"
#include "runtime/cpu/workspace.hpp"

// Products of unsigned by signed bytes, with exact 32-bit sums. A lane takes a word of four terms at a time.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace bytes {

constexpr int unrounded = -1;

}  // namespace bytes

/// output = finish(scale * ((left - zero_point) * right)), or for an integer output the bare product.
/// With an `Offset` it is rounded: to floats that a byte could hold, or with that added to saturated bytes.
/// The depth is a positive multiple of a word.
template <class Output, int Offset, class Left = Dense>
struct ByteMatMul {
  const std::uint8_t* left;
  const std::uint32_t* right;  ///< Panels of words.
  Output* output;
  std::int64_t depth;
  std::int64_t columns;
  Finish finish;
  const float* scale;                ///< By column.
  const std::uint32_t* column_sums;  ///< Of the right side.
  const std::uint32_t* orders;       ///< By panel.
  std::uint32_t zero_point;
  Left places{};

  using Sum = bytes::Words;
  static constexpr Storage storage = bytes::has_short_sums ? Storage::ordered_panels : Storage::panels;
  static constexpr bool is_scaled = !std::is_same_v<Output, std::int32_t>;
  static constexpr bool is_deep = false;  ///< Integer sums are exact.
  static constexpr int terms_per_step = layout::bytes_per_word;
  static constexpr int sum_registers =
      std::is_same_v<bytes::Factor, Sum> ? MatMul<storage>::sum_registers : simd::registers / 2;

  ONNX2CPP_INLINE void skip_matrices(std::int64_t count) {
    const std::int64_t skipped = count * layout::whole_panels(columns);
    right += skipped * (depth / terms_per_step);
    column_sums += skipped;
    orders += skipped / layout::panel_width * (layout::order_heading + depth / terms_per_step);
  }

  ONNX2CPP_INLINE Sum start(std::int64_t column) const {
    return simd::load_raw<std::uint32_t, simd::lanes>(column_sums + column) * (bytes::shift - zero_point);
  }
  static ONNX2CPP_INLINE bytes::Factor weights(const std::uint32_t* source) {
    return bytes::right_factor(simd::load_raw<std::uint32_t, simd::lanes>(source));
  }
  static ONNX2CPP_INLINE bytes::Factor value(const std::uint8_t* source) {
    float word;
    std::memcpy(&word, source, sizeof word);
    // Settled, or the compiler works on the word before it spreads it, which takes a trip between register
    // files.
    return bytes::left_factor(reinterpret_cast<Sum>(simd::settled(simd::splat(word))));
  }
  static ONNX2CPP_INLINE Sum add(const bytes::Factor& value, const bytes::Factor& weights, Sum sum) {
    return bytes::add(value, weights, sum);
  }
  /// Follows a panel's order, which the processor can't foresee. So the words at `ahead` are asked for
  /// meanwhile, at an eighth of the pace.
  template <int Rows, int Vectors>
  ONNX2CPP_INLINE void add_in_order(Sum (&sums)[Rows][Vectors], const std::uint8_t* const (&rows)[Rows],
                                    const std::uint32_t* panel, const std::uint32_t* heading,
                                    std::size_t steps, const std::uint32_t* ahead) const {
    constexpr std::size_t unit = layout::order_unit;
    const std::uint32_t* const order = heading + layout::order_heading;
    const auto words = [&](std::size_t entry)
                           ONNX2CPP_INLINED { return panel + entry * (layout::panel_width / unit); };
    const auto offset = [&](std::size_t entry) ONNX2CPP_INLINED {
      if constexpr (std::is_same_v<Left, Dense>) {
        return static_cast<std::int64_t>(entry / (unit / terms_per_step));
      } else {
        return *reinterpret_cast<const std::int64_t*>(reinterpret_cast<const char*>(places.offsets) + entry);
      }
    };
    std::size_t next = 0;
    const auto add_groups = [&](auto size) ONNX2CPP_INLINED {
      for (const std::size_t end = heading[layout::longest_short_group - size]; next < end; next += size) {
        simd::prefetch<2>(ahead, static_cast<std::int64_t>(next) * (layout::panel_width / 8));
        bytes::add_short<decltype(size)::value>(sums, rows, order + next, offset, words);
      }
    };
    add_groups(std::integral_constant<int, 4>());
    add_groups(std::integral_constant<int, 3>());
    add_groups(std::integral_constant<int, 2>());
    if (next == steps) return;
    add_groups(std::integral_constant<int, 1>());
    for (; next < heading[layout::longest_short_group]; ++next) {
      const std::size_t entry = order[next] / unit * unit;
      bytes::add_paired_anew(sums, rows, offset(entry), words(entry), order[next] % unit);
    }
    for (; next < steps; ++next) {
      bytes::Factor factors[Vectors];
      ONNX2CPP_UNROLL_BY(2)
      for (int v = 0; v < Vectors; ++v) factors[v] = weights(words(order[next]) + v * simd::lanes);
      ONNX2CPP_UNROLL_BY(8)
      for (int r = 0; r < Rows; ++r) {
        const bytes::Factor factor = value(rows[r] + offset(order[next]));
        ONNX2CPP_UNROLL_BY(2)
        for (int v = 0; v < Vectors; ++v) sums[r][v] = add(factor, factors[v], sums[r][v]);
      }
    }
  }

  /// As blocks::strip. A shallow block takes few cycles, so all that can be is worked out before the first.
  template <int Rows, int Vectors>
  ONNX2CPP_INLINE void ordered_strip(std::int64_t row, std::int64_t rows, std::int64_t column) const {
    const std::int64_t steps = depth / terms_per_step;
    const std::uint32_t* const panel = right + column * steps;
    const std::uint32_t* const heading =
        orders + column / layout::panel_width * (layout::order_heading + steps);
    const auto last_count = static_cast<int>(
        scalar::min<std::int64_t>(columns - column - (Vectors - 1) * simd::lanes, simd::lanes));
    const Scales<Vectors> scales = scales_at<Vectors>(column);
    Sum starts[Vectors];
    ONNX2CPP_UNROLL_BY(2)
    for (int v = 0; v < Vectors; ++v) starts[v] = simd::settled(start(column + v * simd::lanes));
    const std::int64_t size = steps * layout::panel_width;
    for (std::int64_t ahead = size; row < rows; row += Rows, ahead += size / 8) {
      row = row + Rows <= rows ? row : rows - Rows;
      const std::uint8_t* sources[Rows];
      Sum sums[Rows][Vectors];
      ONNX2CPP_UNROLL_BY(8)
      for (int n = 0; n < Rows * Vectors; ++n) {
        sources[n / Vectors] = left + places.start(row + n / Vectors, depth);
        sums[n / Vectors][n % Vectors] = starts[n % Vectors];
      }
      add_in_order(sums, sources, panel, heading, static_cast<std::size_t>(steps),
                   shifted(panel, ahead < 2 * size ? ahead : 0));
      store_scaled(sums, scales, output + row * columns + column, last_count);
      if (finish.lookahead != nullptr) finish.lookahead->fetch(depth * Rows * Vectors / 96);
    }
  }

  template <int Vectors>
  struct Scales {
    simd::Floats factors[Vectors];
    simd::Floats biases[Vectors];
  };
  template <int Vectors>
  ONNX2CPP_INLINE Scales<Vectors> scales_at(std::int64_t column) const {
    Scales<Vectors> scales{};
    ONNX2CPP_UNROLL_BY(8)
    for (int v = 0; v < (is_scaled ? Vectors : 0); ++v) {
      const std::int64_t first = column + v * simd::lanes;
      scales.factors[v] = simd::settled(simd::load(scale + first));
      scales.biases[v] =
          simd::settled(simd::load(finish.bias != nullptr ? finish.bias + first : simd::zeros));
    }
    return scales;
  }
  template <int Rows, int Vectors>
  ONNX2CPP_INLINE void store_scaled(Sum (&sums)[Rows][Vectors],
                                    [[maybe_unused]] const Scales<Vectors>& scales, Output* target,
                                    int last_count) const {
    if constexpr (is_scaled) {
      simd::Floats results[Rows][Vectors];
      ONNX2CPP_UNROLL_BY(32)
      for (int n = 0; n < Rows * Vectors; ++n) {
        const int v = n % Vectors;
        results[n / Vectors][v] =
            simd::signed_to_floats(sums[n / Vectors][v]) * scales.factors[v] + scales.biases[v];
      }
      clamp_sums(results, finish);
      store_results(results, target, last_count);
    } else {
      store_sums(sums, target, columns, last_count);
    }
  }
  template <int Rows, int Vectors>
  ONNX2CPP_INLINE void store_results(simd::Floats (&results)[Rows][Vectors], Output* target,
                                     int last_count) const {
    const auto result = [&](int n) ONNX2CPP_INLINED { return results[n / Vectors][n % Vectors]; };
    const auto place = [&](int n) ONNX2CPP_INLINED {
      return target + n / Vectors * columns + n % Vectors * simd::lanes;
    };
    if constexpr (std::is_same_v<Output, float>) {
      // Unlike a rounding instruction, this leaves no negative zero.
      ONNX2CPP_UNROLL_BY(32)
      for (int n = 0; n < (Offset != bytes::unrounded ? Rows * Vectors : 0); ++n)
        results[n / Vectors][n % Vectors] = simd::settled(simd::settled(result(n)) + 0x1.8p23F) - 0x1.8p23F;
      store_sums(results, target, columns, last_count);
    } else if (Rows * Vectors % 4 == 0 && last_count == simd::lanes) {
      ONNX2CPP_UNROLL_BY(8)
      for (int n = 0; n + 3 < Rows * Vectors; n += 4) {
        simd::store_rounded({place(n), place(n + 1), place(n + 2), place(n + 3)},
                            {result(n), result(n + 1), result(n + 2), result(n + 3)}, Offset, simd::lanes);
      }
    } else {
      ONNX2CPP_UNROLL_BY(32)
      for (int n = 0; n < Rows * Vectors; ++n)
        simd::store_rounded({place(n)}, {result(n)}, Offset,
                            n % Vectors == Vectors - 1 ? last_count : simd::lanes);
    }
  }
  template <int Rows, int Vectors>
  ONNX2CPP_INLINE void store(Sum (&sums)[Rows][Vectors], std::int64_t row, std::int64_t column,
                             int last_count) const {
    store_scaled(sums, scales_at<Vectors>(column), output + row * columns + column, last_count);
  }
};

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
