#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "codegen/demap/calibration.hpp"
#include "codegen/options.hpp"
#include "codegen/passes/memory.hpp"
#include "rmodel/ir/program.hpp"

// From a model to scheduled programs, and from those to a header. All of it needs a current ir::Context.
namespace onnx2cpp::codegen {

enum class Device { cpu, cuda };

/// One entry point on one device. Its steps are Kernels, Ifs, Loops, Sizes and Checks.
struct Schedule {
  ir::Program program;
  MemoryPlan memory;
};

struct DeviceCode {
  Schedule run;
  std::optional<Schedule> demap;  ///< Inputs: symbols, magnitudes, scale. Output: llrs.
};

struct Compilation {
  Options options;
  ir::Program reference;    ///< `run` before any pass, with the int16 glue: what the interpreter runs.
  int bits_per_symbol = 0;  ///< 0 where there is no `demap`.
  int demap_inputs = 0;     ///< 2 or 4, where there is a `demap`.
  std::optional<demap::Mismatch> demap_mismatch;  ///< Where `demap` needs a scale.
  std::optional<DeviceCode> cpu;
  std::optional<DeviceCode> cuda;
  std::uint64_t custom_checksum = 0;  ///< Of the files behind `options.custom_ops`.
};

/// `options.name` is a legal identifier, and the options' shapes, dims and constants are already applied.
Compilation compile(const RModel& model, const Options& options);

}  // namespace onnx2cpp::codegen
