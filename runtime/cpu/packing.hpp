#pragma once

#include <cstdint>

#include "runtime/cpu/simd_memory.hpp"
#include "runtime/cpu/workspace.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

/// Copies row-major matrices into panels. A few rows go at a time, so that both sides move whole runs.
inline void pack_panels(const Frame& frame, float* panels, const float* matrices, std::int64_t count,
                        std::int64_t depth, std::int64_t columns) {
  constexpr std::int64_t band = 8;
  using layout::panel_width;
  const std::int64_t padded = layout::whole_panels(columns);
  for (std::int64_t matrix = 0; matrix < count;
       ++matrix, matrices += depth * columns, panels += depth * padded) {
    const auto pack = [=](std::int64_t first, std::int64_t rows, unsigned char* /*scratch*/) {
      for (std::int64_t column = 0; column < padded; column += simd::lanes) {
        const auto used = static_cast<int>(scalar::min<std::int64_t>(columns - column, simd::lanes));
        float* const target = panels + column / panel_width * panel_width * depth + column % panel_width;
        for (std::int64_t row = first; row < first + rows; ++row) {
          simd::store(target + row * panel_width,
                      used > 0 ? simd::load(matrices + row * columns + column, used) : simd::Floats{});
        }
      }
    };
    for_tiles<band>(frame, depth, static_cast<double>(columns), pack);
  }
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
