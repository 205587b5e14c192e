#pragma once

#include <cmath>
#include <cstdint>

inline void rms_norm(const float* x, const float* gain, float* y, std::int64_t rows, std::int64_t width,
                     float epsilon) {
  for (std::int64_t row = 0; row < rows; ++row, x += width, y += width) {
    float squares = 0;
    for (std::int64_t column = 0; column < width; ++column) squares += x[column] * x[column];
    const float scale = 1 / std::sqrt(squares / static_cast<float>(width) + epsilon);
    for (std::int64_t column = 0; column < width; ++column) y[column] = x[column] * scale * gain[column];
  }
}
