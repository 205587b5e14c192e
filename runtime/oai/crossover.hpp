#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>

#include "runtime/config.hpp"
#include "runtime/oai/latency.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace oai {

/// One OFDM symbol of 273 resource blocks, the widest carrier.
constexpr std::size_t largest_call = 3276;
constexpr std::size_t never = std::numeric_limits<std::size_t>::max();

/// The size from which the GPU is the faster device, or `never`. `gpu_lead(n)` is the CPU's time less the
/// GPU's.
template <class Lead>
std::size_t find_crossover(Lead gpu_lead) {
  constexpr std::size_t sizes[] = {largest_call, 2184, 1272, 612, 288, 144, 48, 12};
  double lead_above = gpu_lead(sizes[0]);
  if (lead_above <= 0) return never;
  for (std::size_t rung = 1; rung < std::size(sizes); ++rung) {
    const double lead = gpu_lead(sizes[rung]);
    if (lead <= 0) {
      const double span = static_cast<double>(sizes[rung - 1] - sizes[rung]);
      return sizes[rung] + 1 + static_cast<std::size_t>(span * -lead / (lead_above - lead));
    }
    lead_above = lead;
  }
  return 1;
}

template <class Call>
double median_ticks(Call call) {
  constexpr int repeats = 41;
  std::uint64_t times[repeats];
  for (std::uint64_t& time : times) {
    const std::uint64_t start = ticks();
    call();
    time = ticks() - start;
  }
  std::nth_element(times, times + repeats / 2, times + repeats);
  const std::uint64_t median = times[repeats / 2];
  return static_cast<double>(median);
}

}  // namespace oai
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
