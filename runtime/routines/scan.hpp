#pragma once

#include <cstdint>

#include "runtime/config.hpp"
#include "runtime/scalar.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

/// The running sums, or products, down the columns of one matrix of `length` by `width`.
template <class T>
ONNX2CPP_HOST_DEVICE void accumulate(std::int64_t matrix, const T* values, T* totals, std::int64_t length,
                                     std::int64_t width, std::int64_t multiplies) {
  if (length == 0) return;
  values += matrix * length * width;
  totals += matrix * length * width;
  for (std::int64_t at = 0; at < width; ++at) totals[at] = values[at];
  for (std::int64_t at = width; at < length * width; ++at) {
    totals[at] = multiplies != 0 ? scalar::mul(totals[at - width], values[at])
                                 : scalar::add(totals[at - width], values[at]);
  }
}

/// The same for sums of numbers that are given as their logarithms.
ONNX2CPP_HOST_DEVICE inline void accumulate_logarithms(std::int64_t matrix, const double* values,
                                                       double* totals, std::int64_t length,
                                                       std::int64_t width) {
  values += matrix * length * width;
  totals += matrix * length * width;
  for (std::int64_t at = 0; at < length * width; ++at) {
    if (at < width) {
      totals[at] = values[at];
      continue;
    }
    const double high = scalar::max(totals[at - width], values[at]);
    const double low = scalar::min(totals[at - width], values[at]);
    // Equal infinities have no difference.
    totals[at] = high + scalar::log1p(low == high ? 1.0 : scalar::exp(low - high));
  }
}

/// Lists the positions of the flags that are set, and counts them.
ONNX2CPP_HOST_DEVICE inline void list_set_flags(std::int64_t /*task*/, const std::uint8_t* flags,
                                                std::int64_t* positions, std::int64_t* found,
                                                std::int64_t count) {
  std::int64_t next = 0;
  for (std::int64_t position = 0; position < count; ++position) {
    positions[next] = position;
    next += flags[position] != 0 ? 1 : 0;
  }
  *found = next;
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
