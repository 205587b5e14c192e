#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// The machines that a model is scheduled for. A schedule for one is right on any other.

namespace onnx2cpp::codegen {

enum class Device : std::uint8_t { cpu, cuda };

inline const char* device_name(Device device) { return device == Device::cpu ? "cpu" : "cuda"; }

struct CpuTarget {
  std::string_view name;
  bool is_measured;    ///< Else the figures were read from its maker's manuals, and nothing was timed on it.
  std::int64_t lanes;  ///< Floats in a vector.
  std::int64_t first_level_bytes;  ///< Of one core's data caches.
  std::int64_t second_level_bytes;
};

struct GpuTarget {
  std::string_view name;
  bool is_measured;
  std::int64_t multiprocessors;
  std::int64_t shared_bytes;  ///< Of one multiprocessor.
  bool has_clusters;
  std::string_view host;  ///< The CPU that it comes with, if any.

  /// The power of two nearest to the multiprocessors.
  std::int64_t blocks() const {
    return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(multiprocessors * 3 / 2)));
  }
};

struct Target {
  CpuTarget cpu;
  GpuTarget gpu;
};

/// Throws Error for an unknown name, or two of one kind. What isn't named is AVX2 and Hopper.
Target target_named(const std::vector<std::string>& names);

/// A line for people.
std::string describe(const Target& target, Device device);

}  // namespace onnx2cpp::codegen
