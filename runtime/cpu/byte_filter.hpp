#pragma once

#include <cstdint>
#include <cstring>

#include "runtime/cpu/byte_panels.hpp"
#include "runtime/cpu/filter_steps.hpp"

// Depthwise convolutions of bytes, channels last, with exact 32-bit sums. filter_steps.hpp has the method.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

/// The lines of an image that lie under one line of outputs.
template <int Lines>
struct ImageLines {
  const std::uint8_t* image;
  std::int64_t starts[Lines];  ///< The offset of each one's column 0, which may lie outside.
  bool are_inside[Lines];
  std::int64_t pitch;  ///< From column to column.
  std::int64_t begin;  ///< The columns that are inside.
  std::int64_t end;
  std::uint8_t zero_point;
};

/// Stores each sum as a float.
struct BareSums {
  using Output = float;
  static constexpr int vectors_at_once = 1;

  static ONNX2CPP_INLINE simd::Floats scaled(simd::Floats sum, std::int64_t) { return sum; }
  static ONNX2CPP_INLINE void store(float* target, std::int64_t, const simd::Floats* values, int) {
    simd::store(target, *values);
  }
};

/// Stores round(clamp((sum * scale + bias) / divisor)) + Offset, saturated.
template <int Offset>
struct RequantizedSums {
  using Output = std::uint8_t;
  static constexpr int vectors_at_once = 4;

  const float* scales;  ///< Both are in panels.
  const float* biases;
  float divisor;
  float low;
  float high;  ///< Above 255 it is left out, and then an int32 must hold what is rounded.

  ONNX2CPP_INLINE simd::Floats scaled(simd::Floats sum, std::int64_t place) const {
    simd::Floats value =
        simd::fma(sum, simd::load(scales + place), simd::settled(simd::load(biases + place)));
    if (divisor != 1) value = simd::div(value, simd::splat(divisor));
    if (low > -Offset) value = simd::at_least(simd::splat(low), value);
    return high <= UINT8_MAX ? simd::at_most(simd::splat(high), value) : value;
  }
  static ONNX2CPP_INLINE void store(std::uint8_t* target, std::int64_t pitch, const simd::Floats* values,
                                    int count) {
    bytes::store_panels<Offset>(target, pitch, values, count);
  }
};

/// Output x has the columns x * Stride + tap * Dilation. There is a panel of channels at least, and the last
/// one moves back to end with them.
template <int Lines, int Taps, int Stride, std::int64_t Dilation, int Channels, class Finish>
struct ByteFilter {
  const std::uint32_t* pairs;  ///< The weights, for words of two terms and of four.
  const std::uint32_t* quads;
  const std::uint32_t* weight_sums;  ///< In panels.
  Finish finish;

  using Output = typename Finish::Output;
  static constexpr int panel = layout::panel_width;
  static constexpr int group = layout::filter_group;
  static constexpr int terms = bytes::terms_per_word;
  static constexpr int vectors = bytes::panel_vectors;
  static constexpr int advance = Stride * Lines;
  static constexpr int steps = layout::filter_steps(Lines * Taps, advance, terms);
  static constexpr int columns = (group - 1) * Stride + Taps;  ///< Under a group.
  using Pixel = const std::uint8_t*;
  using Sequence = Pixel[columns * Lines];  ///< Each is the image's, or the padding.
  using Sums = bytes::Words[group * vectors];

  /// Writes the outputs [begin, end) of a line. `output` is the first one's place.
  ONNX2CPP_INLINE void operator()(const ImageLines<Lines>& lines, std::int64_t begin, std::int64_t end,
                                  Output* output) const {
    std::uint8_t padding[layout::whole_panels(Channels)];
    // Settled, since memset takes long to start.
    const bytes::Panel filler = simd::settled(bytes::Panel{} + lines.zero_point);
    for (int place = 0; place < Channels; place += panel) std::memcpy(padding + place, &filler, panel);
    // Columns past those that the outputs need may not be computed yet.
    const std::int64_t last = scalar::min(lines.end, (end - 1) * Stride + (Taps - 1) * Dilation + 1);
    bool has_all_lines = true;
    ONNX2CPP_UNROLL_BY(16)
    for (const bool is_inside : lines.are_inside) has_all_lines &= is_inside;
    // A group has every Dilation-th output, since those share their columns.
    for (std::int64_t start = begin; start < scalar::min(end, begin + Dilation); ++start) {
      Sequence sequence;
      std::int64_t shift = 0;
      bool was_inside = false;
      for (std::int64_t first = start; first < end; first += group * Dilation) {
        const std::int64_t column = first * Stride;
        const bool is_inside =
            has_all_lines && column >= lines.begin && column + (columns - 1) * Dilation < last;
        // Away from the borders the same pointers serve again, shifted.
        if (is_inside && was_inside) {
          shift += lines.pitch * (group * Stride * Dilation);
        } else {
          shift = 0;
          point(sequence, lines, column, last, padding);
        }
        was_inside = is_inside;
        const auto count =
            static_cast<int>(scalar::min<std::int64_t>((end - first - 1) / Dilation + 1, group));
        ONNX2CPP_UNROLL_BY(1)
        for (std::int64_t place = 0; place < Channels; place += panel) {
          const std::int64_t channel =
              Channels % panel == 0 ? place : scalar::min<std::int64_t>(place, Channels - panel);
          Sums sums;
          add_up(sums, sequence, shift + channel, place, lines.zero_point);
          store(sums, place, output + (first - begin) * Channels + channel, count);
        }
      }
    }
  }

  static ONNX2CPP_INLINE void point(Sequence& sequence, const ImageLines<Lines>& lines, std::int64_t first,
                                    std::int64_t last, const std::uint8_t* padding) {
    ONNX2CPP_UNROLL_BY(6)
    for (int next = 0; next < columns; ++next) {
      const std::int64_t column = first + next * Dilation;
      ONNX2CPP_UNROLL_BY(16)
      for (int line = 0; line < Lines; ++line) {
        sequence[next * Lines + line] = column >= lines.begin && column < last && lines.are_inside[line]
                                            ? lines.image + (lines.starts[line] + column * lines.pitch)
                                            : padding;
      }
    }
  }

  /// Each word of the sequence is put together once, for all the outputs that have it. `place` is the panel's
  /// in the tables.
  ONNX2CPP_INLINE void add_up(Sums& sums, const Sequence& sequence, std::int64_t offset, std::int64_t place,
                              std::uint32_t zero_point) const {
    ONNX2CPP_UNROLL_BY(16)
    for (int n = 0; n < group * vectors; ++n)
      sums[n] = simd::load_raw<std::uint32_t, simd::lanes>(weight_sums + place + n % vectors * simd::lanes) *
                (bytes::shift - zero_point);
    const std::uint32_t* weights = (terms == 2 ? pairs : quads) + place * steps * terms;
    const Pixel* places = sequence;
    ONNX2CPP_UNROLL_BY(256)
    for (int word = 0; word < (group - 1) * advance / terms + steps; ++word) {
      // Or the compiler loads ahead and keeps what it has loaded, and runs out of registers.
      asm volatile("" : "+r"(weights), "+r"(places));
      bytes::Sources sources;
      ONNX2CPP_UNROLL_BY(4)
      for (int n = 0; n < terms; ++n)
        sources[n] = places[scalar::min(word * terms + n, columns * Lines - 1)] + offset;
      bytes::Words values[vectors];
      bytes::interleave(sources, values);
      ONNX2CPP_UNROLL_BY(16)
      for (int n = 0; n < group * vectors; ++n) {
        const int first_term = n / vectors * advance;
        const int step = word - first_term / terms;
        if (step < 0 || step >= steps) continue;
        const int start = (step * terms + first_term % terms) * panel + n % vectors * simd::lanes;
        sums[n] = bytes::add_word(values[n % vectors], weights + start, sums[n]);
      }
    }
  }

  ONNX2CPP_INLINE void store(const Sums& sums, std::int64_t place, Output* output, int count) const {
    constexpr std::int64_t pitch = Dilation * Channels;
    simd::Floats results[group * vectors];
    ONNX2CPP_UNROLL_BY(16)
    for (int n = 0; n < group * vectors; ++n)
      results[n] = finish.scaled(simd::signed_to_floats(sums[n]), place + n % vectors * simd::lanes);
    ONNX2CPP_UNROLL_BY(16)
    for (int n = 0; n < group * vectors; n += Finish::vectors_at_once) {
      if (n / vectors >= count) return;
      Finish::store(output + n / vectors * pitch + n % vectors * simd::lanes, pitch, results + n,
                    count - n / vectors);
    }
  }
};

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
