#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>

// The model takes 24 resource blocks at a time. This cuts an allocation into such tiles, and joins their
// LLRs.
namespace tiling {

constexpr std::size_t subcarriers_per_block = 12;
constexpr std::size_t tile_subcarriers = 24 * subcarriers_per_block;
constexpr std::size_t ofdm_symbols = 13;
constexpr std::size_t dmrs_symbols = 3;
constexpr std::size_t bits = 4;
constexpr float fixed_point = 256;

struct Allocation {
  std::size_t subcarriers;
  const std::int16_t* symbols;    ///< [subcarriers][ofdm_symbols][2]
  const std::int16_t* estimates;  ///< [dmrs_symbols][subcarriers / 2][2]
  float norm_scale;
  std::int16_t* llrs;  ///< [subcarriers][ofdm_symbols][bits]
};

/// Converts `count` items of `width` values, and mirrors them until there are `size`: a b c b a b c b ...
template <std::size_t width>
void fill_mirrored(const std::int16_t* items, std::size_t count, float scale, float* result,
                   std::size_t size) {
  const std::size_t period = 2 * (count - 1);
  for (std::size_t index = 0; index < count * width; ++index) result[index] = items[index] * scale;
  for (std::size_t item = count; item < size; ++item) {
    const std::size_t phase = item % period;
    std::copy_n(result + std::min(phase, period - phase) * width, width, result + item * width);
  }
}

/// Rounds to nearest even, and avoids -32768, which the gNB couldn't negate. NaN gives 0.
inline std::int16_t to_fixed_point(float llr) {
  constexpr float limit = 32767;
  const float scaled = llr == llr ? llr * fixed_point : 0;
  return static_cast<std::int16_t>(std::rint(std::clamp(scaled, -limit, limit)));
}

/// The model's inputs and output for the subcarriers from `first`.
struct Tile {
  float symbols[tile_subcarriers * ofdm_symbols * 2];
  float estimates[dmrs_symbols * (tile_subcarriers / 2) * 2];
  float llrs[bits * tile_subcarriers * ofdm_symbols];

  void load(const Allocation& allocation, std::size_t first) {
    const std::size_t count = std::min(tile_subcarriers, allocation.subcarriers - first);
    const float scale = allocation.norm_scale / fixed_point;
    fill_mirrored<ofdm_symbols * 2>(allocation.symbols + first * ofdm_symbols * 2, count, scale, symbols,
                                    tile_subcarriers);
    // Each DMRS symbol has its own row of estimates, so a tile's are three slices and not one.
    for (std::size_t row = 0; row < dmrs_symbols; ++row) {
      fill_mirrored<2>(allocation.estimates + row * allocation.subcarriers + first, count / 2, scale,
                       estimates + row * tile_subcarriers, tile_subcarriers / 2);
    }
  }

  void store(const Allocation& allocation, std::size_t first) const {
    const std::size_t count = std::min(tile_subcarriers, allocation.subcarriers - first);
    std::int16_t* result = allocation.llrs + first * ofdm_symbols * bits;
    for (std::size_t element = 0; element < count * ofdm_symbols; ++element) {
      for (std::size_t bit = 0; bit < bits; ++bit) {
        *result++ = to_fixed_point(llrs[bit * tile_subcarriers * ofdm_symbols + element]);
      }
    }
  }
};

}  // namespace tiling
