#pragma once

#include <cstdint>

#include "runtime/cpu/matmul.hpp"
#include "runtime/cpu/simd_loops.hpp"
#include "runtime/cpu/winograd_points.hpp"

// Winograd's convolution, for two outputs along each axis: a filter of r taps then takes r + 1 products in
// place of 2r. Longer runs would save more. But with two, no output is computed from data outside its own
// window, so a NaN or a huge value reaches only the outputs that it should. The transforms take differences,
// which turn infinities into NaN and may overflow, so an output that isn't finite is computed again as a
// plain sum.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace winograd {

using layout::far_point;
using layout::near_point;
using layout::point_count;
using simd::Floats;

/// From the data under two neighbouring windows to the left factors of the products.
template <int Taps>
ONNX2CPP_INLINE void spread(Floats (&d)[point_count(Taps)]) {
  if constexpr (Taps == 3) {
    const Floats d1 = d[1];
    d[0] = d[2] - d[0];
    d[1] = d[2] + d1;
    d[2] = d[2] - d1;
    d[3] = d[3] - d1;
  } else if constexpr (Taps == 5) {
    constexpr float a = near_point * near_point;
    constexpr float b = far_point * far_point;
    const Floats near_even = d[4] - b * d[2];
    const Floats near_odd = d[3] - b * d[1];
    const Floats far_even = d[4] - a * d[2];
    const Floats far_odd = d[3] - a * d[1];
    d[0] = d[4] + a * b * d[0] - (a + b) * d[2];
    d[5] = d[5] + a * b * d[1] - (a + b) * d[3];
    d[1] = near_even + near_point * near_odd;
    d[2] = near_even - near_point * near_odd;
    d[3] = far_even + far_point * far_odd;
    d[4] = far_even - far_point * far_odd;
  }
}

/// From the products to the two outputs, which take the place of the first two.
template <int Taps>
ONNX2CPP_INLINE void collect(Floats (&m)[point_count(Taps)]) {
  if constexpr (Taps == 3) {
    m[0] = m[0] + (m[1] + m[2]);
    m[1] = m[3] + (m[1] - m[2]);
  } else if constexpr (Taps == 5) {
    m[0] = m[0] + (m[1] + m[2]) + (m[3] + m[4]);
    m[1] = m[5] + near_point * (m[1] - m[2]) + far_point * (m[3] - m[4]);
  }
}

/// The outputs that are computed together: two lines of two, less what lies beyond the edges.
struct Patch {
  std::int64_t input;  ///< Offsets of the first element.
  std::int64_t output;
  bool has_second_line;
  bool has_second_pixel;
};

struct Pitches {
  std::int64_t line;
  std::int64_t pixel;
};

/// Channels are innermost. An axis of one tap isn't paired. A filter that is cut has one line.
template <int Lines, int Pixels, std::int64_t Channels, std::int64_t Columns, std::int64_t TilePatches>
struct Convolution {
  const float* input;
  const float* weights;        ///< [point][matrix] right sides, as panels.
  const float* plain_weights;  ///< [matrix] right sides, as panels.
  float* output;
  Pitches taps;
  Pitches outputs;  ///< Between the outputs of a patch.
  std::int64_t matrices;
  std::int64_t patches_per_matrix;
  Finish finish;

  static constexpr int height = point_count(Lines);
  static constexpr int width = point_count(Pixels);
  static constexpr int piece_taps = width - 1;
  static constexpr int pieces = layout::piece_count(Pixels);
  static constexpr std::int64_t deepest = Channels * layout::term_count(Pixels, 0);
  static constexpr std::int64_t padded_columns = layout::whole_panels(Columns);
  static constexpr std::int64_t left_pitch = layout::point_pitch(TilePatches, deepest);
  static constexpr std::int64_t sum_pitch = layout::point_pitch(TilePatches, padded_columns);

  /// Computes patches [first, first + count), which `patch_at` locates.
  template <class PatchAt>
  ONNX2CPP_INLINE void run(std::int64_t first, std::int64_t count, float* scratch,
                           const PatchAt& patch_at) const {
    float* const sums = scratch + height * width * left_pitch;
    Patch patches[TilePatches];
    for (std::int64_t next = 0; next < count; ++next) patches[next] = patch_at(first + next);
    spread_patches(patches, count, scratch);
    const float* right = weights;
    for (int point = 0; point < height * width; ++point) {
      const std::int64_t depth = Channels * layout::term_count(Pixels, point);
      multiply_batch<padded_columns>(
          MatMul<Storage::panels, Dense, (deepest > layout::longest_plain_sum)>{
              scratch + point * left_pitch, right, sums + point * sum_pitch, depth, padded_columns, Finish{}},
          first, count, patches_per_matrix);
      right += matrices * depth * padded_columns;
    }
    if (collect_patches(patches, count, sums)) return;
    for (std::int64_t next = 0; next < count; ++next) {
      const Patch& patch = patches[next];
      for (int place = 0; place < 4; ++place) {
        const int y = place / 2;
        const int x = place % 2;
        if ((y == 1 && (Lines == 1 || !patch.has_second_line)) || (x == 1 && !patch.has_second_pixel))
          continue;
        replace_nans(input + patch.input + y * taps.line + x * taps.pixel,
                     (first + next) / patches_per_matrix,
                     output + patch.output + y * outputs.line + x * outputs.pixel);
      }
    }
  }

  __attribute__((noinline, cold)) void replace_nans(const float* window, std::int64_t matrix,
                                                    float* target) const {
    constexpr std::int64_t depth = Lines * Pixels * Channels;
    for (std::int64_t column = 0; column < Columns; column += simd::lanes) {
      const int count = static_cast<int>(scalar::min<std::int64_t>(Columns - column, simd::lanes));
      const Floats old = simd::load(target + column, count);
      if (!scalar::is_nan(simd::fold_lanes<simd::Max>(old))) continue;
      const std::int64_t lane = column % layout::panel_width;
      const float* right = plain_weights + (matrix * padded_columns + column - lane) * depth + lane;
      Floats sum[1][1] = {{simd::load(finish.bias != nullptr ? finish.bias + column : simd::zeros)}};
      for (int tap = 0; tap < Lines * Pixels; ++tap) {
        const float* const data = window + tap / Pixels * taps.line + tap % Pixels * taps.pixel;
        for (std::int64_t channel = 0; channel < Channels; ++channel, right += layout::panel_width)
          sum[0][0] = simd::multiply_add(simd::splat(data[channel]), simd::load(right), sum[0][0]);
      }
      clamp_sums(sum, finish);
      simd::store(target + column, simd::select(simd::is_nan(old), sum[0][0], old), count);
    }
  }

  // Whole vectors are stored: what runs over into the next patch's row is overwritten by it.
  __attribute__((noinline)) void spread_patches(const Patch* patches, std::int64_t patch_count,
                                                float* left) const {
    const Pitches pitch = taps;
    for (std::int64_t next = 0; next < patch_count * pieces; ++next) {
      const std::int64_t row = next / pieces;
      const std::int64_t piece = next % pieces;
      const Patch* const patch = patches + row;
      const float* const source = input + patch->input + piece * piece_taps * pitch.pixel;
      const auto target = [&](int point, std::int64_t term) ONNX2CPP_INLINED {
        return left + point * left_pitch + (row * layout::term_count(Pixels, point) + term) * Channels;
      };
      // Only the second output depends on the last data. Where there is none, any that exist will do.
      const std::int64_t last_line = patch->has_second_line ? (height - 1) * pitch.line : 0;
      const std::int64_t last_pixel = patch->has_second_pixel ? (width - 1) * pitch.pixel : 0;
      simd::for_vectors(Channels, [&](std::int64_t channel, int count) ONNX2CPP_INLINED {
        Floats lines[height][width];
        ONNX2CPP_UNROLL_BY(6)
        for (int x = 0; x < width; ++x) {
          const float* const top = source + channel + (x < width - 1 ? x * pitch.pixel : last_pixel);
          Floats column[height];
          ONNX2CPP_UNROLL_BY(6)
          for (int y = 0; y < height; ++y)
            column[y] = simd::load(top + (y < height - 1 ? y * pitch.line : last_line), count);
          spread<Lines>(column);
          ONNX2CPP_UNROLL_BY(6)
          for (int y = 0; y < height; ++y) lines[y][x] = column[y];
        }
        ONNX2CPP_UNROLL_BY(6)
        for (int y = 0; y < height; ++y) {
          spread<piece_taps>(lines[y]);
          ONNX2CPP_UNROLL_BY(6)
          for (int x = 0; x < width; ++x) simd::store(target(y * width + x, piece) + channel, lines[y][x]);
        }
      });
      for (int spare = 0; spare < layout::spare_taps(Pixels) && piece == pieces - 1; ++spare) {
        const float* const data = source + (piece_taps + spare) * pitch.pixel;
        simd::copy(target(0, pieces + spare), data, Channels);
        simd::copy(target(width - 1, pieces + spare), patch->has_second_pixel ? data + pitch.pixel : data,
                   Channels);
      }
    }
  }

  /// Stores NaN for whatever isn't finite, and tells whether it is sure that all was.
  __attribute__((noinline)) bool collect_patches(const Patch* patches, std::int64_t patch_count,
                                                 const float* sums) const {
    constexpr int output_lines = Lines > 1 ? 2 : 1;
    const Pitches pitch = outputs;
    const Finish end = finish;
    const Floats zero = simd::settled(Floats{});
    Floats witnesses[2] = {};
    for (const Patch* next = patches; next < patches + patch_count; ++next, sums += padded_columns) {
      const Patch patch = *next;
      float* const target = output + patch.output;
      simd::for_vectors(Columns, [&](std::int64_t column, int count) ONNX2CPP_INLINED {
        Floats pixels[2][height];
        ONNX2CPP_UNROLL_BY(6)
        for (int y = 0; y < height; ++y) {
          Floats line[width];
          ONNX2CPP_UNROLL_BY(6)
          for (int x = 0; x < width; ++x) line[x] = simd::load(sums + (y * width + x) * sum_pitch + column);
          collect<piece_taps>(line);
          pixels[0][y] = line[0];
          pixels[1][y] = line[1];
        }
        collect<Lines>(pixels[0]);
        collect<Lines>(pixels[1]);
        const Floats bias = simd::load(end.bias != nullptr ? end.bias + column : simd::zeros);
        ONNX2CPP_UNROLL_BY(2)
        for (int y = 0; y < output_lines; ++y) {
          if (y == 1 && !patch.has_second_line) break;
          Floats pair[1][2] = {{pixels[0][y] + bias, pixels[1][y] + bias}};
          for (Floats& value : pair[0]) value = simd::multiply_add(value, zero, value);
          witnesses[y] += pair[0][0] + pair[0][1];
          clamp_sums(pair, end);
          simd::store(target + y * pitch.line + column, pair[0][0], count);
          if (patch.has_second_pixel)
            simd::store(target + y * pitch.line + pitch.pixel + column, pair[0][1], count);
        }
      });
    }
    return !scalar::is_nan(simd::fold_lanes<simd::Sum>(witnesses[0] + witnesses[1]));
  }
};

}  // namespace winograd
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
