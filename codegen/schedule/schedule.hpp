#pragma once

#include "codegen/schedule/cpu_plan.hpp"
#include "codegen/schedule/gpu_plan.hpp"
#include "codegen/schedule/memory.hpp"
#include "codegen/target/target.hpp"

namespace onnx2cpp::codegen {

/// How one entry point runs on one device. It is chosen once; the emitters and `inspect` only read it.
/// The plans point into the program, so it can be moved but not copied.
struct Schedule {
  explicit Schedule(ir::Program grouped) : program(std::move(grouped)) {}
  Schedule(Schedule&&) = default;
  Schedule& operator=(Schedule&&) = default;

  ir::Program program;  ///< Its steps are Kernels, Ifs, Loops, Sizes and Checks.
  MemoryPlan memory;
  std::unordered_map<const ir::Step*, cpu::CpuKernel> cpu_kernels;
  std::unordered_map<const ir::Step*, cpu::Sweep> sweeps;  ///< These two by their first steps.
  std::unordered_map<const ir::Step*, cpu::Branches> branches;
  std::vector<cuda::GpuLaunch> launches;
  std::optional<cuda::RowEntry> row_entry;
  std::string obstacle_to_residence;  ///< Empty if a whole call can be launched before it is made.
};

/// Throws std::logic_error unless the schedule computes what its steps do when they run one by one.
void verify(const Schedule& schedule, Device device);

}  // namespace onnx2cpp::codegen
