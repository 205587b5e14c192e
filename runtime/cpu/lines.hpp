#pragma once

#include <cstdint>

#include "runtime/scalar.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

/// Calls `body(line, begin, end)` for the part of each line of `width` rows that is in [first, first + rows).
template <class Body>
ONNX2CPP_INLINE void for_lines(std::int64_t first, std::int64_t rows, std::int64_t width, const Body& body) {
  if (width <= 0) return;
  for (std::int64_t line = first / width, begin = first % width; rows > 0; ++line, begin = 0) {
    const std::int64_t count = scalar::min(rows, width - begin);
    body(line, begin, begin + count);
    rows -= count;
  }
}

/// Calls `body(start, count, is_inner)` for the parts of [begin, end) before, in and after the inner range.
template <class Body>
ONNX2CPP_INLINE void for_runs(std::int64_t begin, std::int64_t end, std::int64_t inner_begin,
                              std::int64_t inner_end, const Body& body) {
  while (begin < end) {
    const bool is_inner = begin >= inner_begin && begin < inner_end;
    const std::int64_t stop = scalar::min(end, is_inner              ? inner_end
                                               : begin < inner_begin ? inner_begin
                                                                     : end);
    body(begin, stop - begin, is_inner);
    begin = stop;
  }
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
