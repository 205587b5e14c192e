#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "codegen/header/compilation.hpp"

// What `inspect` tells of the scheduled programs.
namespace onnx2cpp::cli {

/// A number, or else a formula in the free dimensions.
struct Amount {
  std::optional<std::int64_t> value;
  std::string text;
};

/// A function on the CPU, or a launch on the GPU.
struct KernelSummary {
  std::vector<std::string> nodes;
  std::string place;   ///< Such as "loop/then"; empty outside the host's control flow.
  std::string method;  ///< How it runs, in a few words.
  Amount flops;
  Amount bytes;  ///< The sizes of what it reads and writes, weights included.
  std::string refusal;
  bool is_swept = false;  ///< Then the amounts are of all its starts together.
  std::vector<const ir::Buffer*> reads;
  std::vector<const ir::Buffer*> writes;
  std::vector<const ir::Buffer*> results;  ///< Those, and what exists only within it.
};

struct EntrySummary {
  std::string device;
  std::string entry;
  std::vector<KernelSummary> kernels;
  Amount arena_bytes;
  std::string target;
  std::string residence;  ///< On the GPU: what waits for a call in resident mode, or why nothing can.
};

/// `sizes` has the free dimensions whose values are given. The kernels are in the order of their marks.
EntrySummary summarize(const codegen::EntryPoint& entry, codegen::Device device,
                       const std::vector<std::optional<std::int64_t>>& sizes);

}  // namespace onnx2cpp::cli
