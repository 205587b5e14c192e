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

struct KernelSummary {
  std::vector<std::string> nodes;
  std::string place;  ///< Such as "loop/then"; empty outside control flow. Amounts are for one launch.
  Amount flops;
  Amount bytes;  ///< The sizes of what it reads and writes, weights included.
  std::string refusal;
  std::vector<const ir::Buffer*> reads;
  std::vector<const ir::Buffer*> writes;
};

struct KernelPlan {
  std::string device;
  std::string entry;
  std::vector<KernelSummary> kernels;
  Amount arena_bytes;
};

/// One for each entry point on each device. `sizes` has the free dimensions of `run` whose values are given.
std::vector<KernelPlan> kernel_plans(const codegen::Compilation& compilation,
                                     const std::vector<std::optional<std::int64_t>>& sizes);

}  // namespace onnx2cpp::cli
