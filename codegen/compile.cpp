#include "codegen/compile.hpp"

#include "codegen/cuda/launches.hpp"
#include "codegen/cuda/splits.hpp"
#include "codegen/custom/gpu_launches.hpp"
#include "codegen/custom/lowering.hpp"
#include "codegen/passes/glue.hpp"
#include "codegen/passes/passes.hpp"
#include "rmodel/ops/lower.hpp"

namespace onnx2cpp::codegen {
namespace {

struct Programs {
  ir::Program portable;
  std::optional<ir::Program> for_cpu;  ///< Where some product has a form that only the CPU takes.

  const ir::Program& on(Device device) const {
    return device == Device::cpu && for_cpu ? *for_cpu : portable;
  }
};

// The passes before fusion.
class Optimizer {
 public:
  explicit Optimizer(const Options& options) : options_(options) {}

  Programs operator()(const ir::Program& source) {
    ir::Program first = optimized(source, options_.backend == Backend::cuda ? Device::cuda : Device::cpu);
    if (!has_cpu_forms(first)) return {std::move(first), std::nullopt};
    return {optimized(source, Device::cuda), std::move(first)};
  }

 private:
  ir::Program optimized(ir::Program program, Device device) {
    remove_dead_steps(program);
    find_matmuls(program, target_of(device, options_));
    unroll_windows(program);
    inline_maps(program);
    choose_layouts(program);
    remove_copies(program);
    arrange_constants(program, weights_);
    return program;
  }

  const Options& options_;
  FoldedWeights weights_;
};

// Winograd's weights are larger, and come on top of those for the GPU, which a large model has no room for.
Convolution convolution_for(const RModel& model, const Options& options) {
  constexpr std::size_t most_bytes = 128 << 20;
  std::size_t bytes = 0;
  for (const auto& [name, data] : model.graph.initializers) bytes += data.bytes().size();
  return bytes <= most_bytes ? options.convolution : Convolution::direct;
}

Schedule scheduled(ir::Program program, Device device, const Options& options) {
  if (device == Device::cuda) custom::secure_gpu_launches(program);
  if (device == Device::cpu) {
    merge_loops(program);
    hoist_right_sides(program);
    reserve_panels(program);
  }
  fuse_rows(program, target_of(device, options));
  std::vector<Overlap> overlaps;
  if (device == Device::cuda) {
    cuda::split_unfit_chains(program, options);
    cuda::split_long_reductions(program);
    overlaps = cuda::gather_launches(program, options);
  }
  MemoryPlan memory = plan_memory(program, device == Device::cpu, overlaps);
  return {std::move(program), std::move(memory)};
}

}  // namespace

Compilation compile(const RModel& model, const Options& options) {
  const custom::Declarations declarations = custom::read_declarations(options.custom_ops);
  const ops::OperatorTable custom_operators = custom::definitions_of(declarations, options.backend);
  const ops::LowerOptions lowering{options.max_sizes, &custom_operators, options.nchwc_block};
  Compilation compilation{.options = options,
                          .reference = lower_run(model, options, lowering),
                          .custom_checksum = declarations.checksum};
  compilation.options.convolution = convolution_for(model, options);
  Optimizer optimized(options);
  const Programs run = optimized(compilation.reference);
  const std::optional<Demapper> demapper = lower_demap(
      model, options.int16.empty() ? run.portable : optimized(ops::lower(model, lowering)).portable, options,
      lowering);
  const std::optional<Programs> demap = demapper ? std::optional(optimized(demapper->program)) : std::nullopt;
  if (demapper) {
    compilation.bits_per_symbol = demapper->bits;
    compilation.demap_inputs = demapper->inputs;
    compilation.demap_mismatch = demapper->mismatch;
  }
  const auto code_for = [&](Device device) {
    return DeviceCode{
        scheduled(run.on(device), device, compilation.options),
        demap ? std::optional(scheduled(demap->on(device), device, compilation.options)) : std::nullopt};
  };
  if (options.backend != Backend::cuda) compilation.cpu = code_for(Device::cpu);
  if (options.backend != Backend::cpu) compilation.cuda = code_for(Device::cuda);
  return compilation;
}

}  // namespace onnx2cpp::codegen
