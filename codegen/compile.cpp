#include "codegen/compile.hpp"

#include "codegen/cuda/kernel_plan.hpp"
#include "codegen/custom/gpu_launches.hpp"
#include "codegen/custom/lowering.hpp"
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
  if (device == Device::cuda) custom::secure_gpu_launches(program);
  fuse_rows(program, {device, options.gemm, options.precision});
  if (device == Device::cuda) cuda::split_unfit_chains(program, options);
  MemoryPlan memory = plan_memory(program);
  return {std::move(program), std::move(memory)};
}

}  // namespace

Compilation compile(const RModel& model, const Options& options) {
  const custom::Declarations declarations = custom::read_declarations(options.custom_ops);
  const ops::OperatorTable custom_operators = custom::definitions_of(declarations, options.backend);
  const ops::LowerOptions lowering{options.max_sizes, &custom_operators};
  Compilation compilation{.options = options,
                          .reference = lower_run(model, options, lowering),
                          .custom_checksum = declarations.checksum};
  const ir::Program run = optimized(compilation.reference, options);
  std::optional<Demapper> demapper =
      lower_demap(model, options.int16.empty() ? run : optimized(ops::lower(model, lowering), options),
                  options, lowering);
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
