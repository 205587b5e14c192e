#include "codegen/compile.hpp"

#include "codegen/cuda/kernel_plan.hpp"
#include "codegen/passes/glue.hpp"
#include "codegen/passes/passes.hpp"
#include "rmodel/ops/lower.hpp"

namespace onnx2cpp::codegen {
namespace {

// The passes that are the same for both devices.
ir::Program optimized(ir::Program program, const Options& options) {
  remove_dead_steps(program);
  find_matmuls(program, options.gemm);
  unroll_windows(program);
  inline_maps(program);
  choose_layouts(program);
  remove_copies(program);
  arrange_constants(program);
  return program;
}

Schedule scheduled(ir::Program program, Device device, const Options& options) {
  fuse_rows(program, {device, options.gemm, options.precision});
  if (device == Device::cuda) cuda::split_unfit_chains(program, options);
  MemoryPlan memory = plan_memory(program);
  return {std::move(program), std::move(memory)};
}

}  // namespace

Compilation compile(const RModel& model, const Options& options) {
  Compilation compilation{.options = options, .reference = lower_run(model, options)};
  const ir::Program run = optimized(compilation.reference, options);
  std::optional<Demapper> demapper = lower_demap(
      model, options.int16.empty() ? run : optimized(ops::lower(model, {options.max_sizes}), options),
      options);
  if (demapper) {
    demapper->program = optimized(std::move(demapper->program), options);
    compilation.bits_per_symbol = demapper->bits;
    compilation.demap_inputs = demapper->inputs;
  }
  const auto code_for = [&](Device device) {
    return DeviceCode{scheduled(run, device, options),
                      demapper ? std::optional(scheduled(demapper->program, device, options)) : std::nullopt};
  };
  if (options.backend != Backend::cuda) compilation.cpu = code_for(Device::cpu);
  if (options.backend != Backend::cpu) compilation.cuda = code_for(Device::cuda);
  return compilation;
}

}  // namespace onnx2cpp::codegen
