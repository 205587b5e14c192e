#pragma once

#include <cstdint>

// A block is one warp, and has one row.
__global__ void rms_norm(const float* x, const float* gain, float* y, std::int64_t width, float epsilon) {
  x += blockIdx.x * width;
  y += blockIdx.x * width;
  float squares = 0;
  for (std::int64_t column = threadIdx.x; column < width; column += 32) squares += x[column] * x[column];
  for (int distance = 16; distance > 0; distance /= 2) squares += __shfl_xor_sync(~0U, squares, distance);
  const float scale = rsqrtf(squares / static_cast<float>(width) + epsilon);
  for (std::int64_t column = threadIdx.x; column < width; column += 32)
    y[column] = x[column] * scale * gain[column];
}
