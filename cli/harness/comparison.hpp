#pragma once

#include <cmath>

#include "cli/harness/plan.hpp"
#include "runtime/half.hpp"

namespace onnx2cpp::harness {

/// It holds every 64-bit integer.
using Number = long double;

struct Comparison {
  std::size_t elements = 0;
  std::size_t mismatches = 0;
  Number largest_error = 0;
  Number largest_value = 0;  ///< Among the finite expected ones.
  std::size_t first_mismatch = 0;
  Number first_got = 0;
  Number first_expected = 0;
};

template <class Element>
Number read_as(const char* data, std::size_t position) {
  Element element;
  std::memcpy(static_cast<void*>(&element), data + position * sizeof element, sizeof element);
  return element;
}

/// Booleans, 8-bit floats and packed types count as bytes.
inline Number element_of(int type, const char* data, std::size_t position) {
  switch (type) {
    case 1: return read_as<float>(data, position);
    case 3: return read_as<std::int8_t>(data, position);
    case 4: return read_as<std::uint16_t>(data, position);
    case 5: return read_as<std::int16_t>(data, position);
    case 6: return read_as<std::int32_t>(data, position);
    case 7: return read_as<std::int64_t>(data, position);
    case 10: return read_as<onnx2cpp_runtime::float16>(data, position);
    case 11: return read_as<double>(data, position);
    case 12: return read_as<std::uint32_t>(data, position);
    case 13: return read_as<std::uint64_t>(data, position);
    case 16: return read_as<onnx2cpp_runtime::bfloat16>(data, position);
    default: return read_as<std::uint8_t>(data, position);
  }
}

/// A NaN matches a NaN, and an infinity only itself.
inline Comparison compare(const Output& output, const char* data) {
  Comparison result;
  result.elements = output.expected.size() / static_cast<std::size_t>((output.bits + 7) / 8);
  for (std::size_t position = 0; position < result.elements; ++position) {
    const Number magnitude = std::fabs(element_of(output.type, output.expected.data(), position));
    if (std::isfinite(magnitude) && magnitude > result.largest_value) result.largest_value = magnitude;
  }
  const Number floor = output.absolute_tolerance + output.tolerance_of_largest * result.largest_value;
  for (std::size_t position = 0; position < result.elements; ++position) {
    const Number got = element_of(output.type, data, position);
    const Number expected = element_of(output.type, output.expected.data(), position);
    if (got == expected || (std::isnan(got) && std::isnan(expected))) continue;
    const bool is_finite = std::isfinite(got) && std::isfinite(expected);
    const Number error = is_finite ? std::fabs(got - expected) : HUGE_VALL;
    if (error > result.largest_error) result.largest_error = error;
    if (is_finite && error <= output.relative_tolerance * std::fabs(expected) + floor) continue;
    if (result.mismatches++ != 0) continue;
    result.first_mismatch = position;
    result.first_got = got;
    result.first_expected = expected;
  }
  return result;
}

}  // namespace onnx2cpp::harness
