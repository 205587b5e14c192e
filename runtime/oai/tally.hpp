#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>

#include "runtime/oai/latency.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace oai {

/// How a call ended. All but the first leave it to the gNB's own code.
enum class Outcome {
  served,
  modulation,
  antennas,
  layers,
  symbols,
  dmrs,
  precoding,
  size,
  deadline,
  silence,
  busy,
  failure
};
constexpr const char* outcome_names[] = {"served",   "modulation", "antennas",  "layers",
                                         "symbols",  "dmrs",       "precoding", "size",
                                         "deadline", "silence",    "busy",      "failure"};

/// Of the calls that one session has served, or of several.
struct Tally {
  Histogram latencies;
  Counter late_calls;
  Counter llrs;
  Counter saturated_llrs;

  void record_call(std::uint64_t duration, double limit) {
    latencies.record(duration);
    if (static_cast<double>(duration) > limit) late_calls.add(1);
  }

  /// The decoder takes them as int8.
  void record_llrs(const std::int16_t* values, std::size_t count) {
    constexpr std::size_t block = 256;  // Compilers vectorize a loop of a known length even at -O2.
    const auto is_saturated = [](std::int16_t value) {
      return static_cast<std::uint16_t>(value + 126) > 252 ? 1 : 0;
    };
    std::uint64_t total = 0;
    llrs.add(count);
    for (; count >= block; count -= block, values += block) {
      std::uint16_t part = 0;
      for (std::size_t next = 0; next < block; ++next)
        part = static_cast<std::uint16_t>(part + is_saturated(values[next]));
      total += part;
    }
    for (std::size_t next = 0; next < count; ++next) total += is_saturated(values[next]);
    saturated_llrs.add(total);
  }

  void add(const Tally& other) {
    latencies.add(other.latencies);
    late_calls.add(other.late_calls.get());
    llrs.add(other.llrs.get());
    saturated_llrs.add(other.saturated_llrs.get());
  }
};

/// Of a whole plugin, at one moment.
struct Totals {
  Tally served;
  std::uint64_t on_gpu = 0;
  std::uint64_t untimed = 0;  ///< Served, but not in the tally.
  std::uint64_t fallbacks[std::size(outcome_names)] = {};

  std::uint64_t served_calls() const { return served.latencies.count() + untimed; }
};

}  // namespace oai
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
