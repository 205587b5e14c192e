#include "codegen/generate/compile.hpp"

#include "codegen/custom/gpu_launches.hpp"
#include "codegen/custom/lowering.hpp"
#include "codegen/demap/glue.hpp"
#include "codegen/passes/passes.hpp"
#include "codegen/schedule/cpu/scheduler.hpp"
#include "codegen/schedule/cuda/scheduler.hpp"
#include "codegen/target/tunables.hpp"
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
    find_matmuls(program, options_.gemm, device == Device::cpu);
    unroll_windows(program);
    inline_maps(program, {});
    choose_layouts(program, {});
    remove_copies(program);
    arrange_constants(program, weights_);
    return program;
  }

  const Options& options_;
  FoldedWeights weights_;
};

// Winograd's weights are larger, and come on top of those for the GPU, which a large model has no room for.
Convolution convolution_for(const RModel& model, const Options& options) {
  std::size_t bytes = 0;
  for (const auto& [name, data] : model.graph.initializers) bytes += data.bytes().size();
  return bytes <= tuned::most_winograd_model_bytes ? options.convolution : Convolution::direct;
}

}  // namespace

Compilation compile(const RModel& model, const Options& options) {
  const custom::Declarations declarations = custom::read_declarations(options.custom_ops);
  const ops::OperatorTable custom_operators = custom::definitions_of(declarations, options.backend);
  const ops::LowerOptions lowering{options.max_sizes, &custom_operators, options.nchwc_block};
  Compilation compilation{.options = options,
                          .target = target_named({}),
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
  const auto add_entry = [&](const char* name, const Programs& programs) {
    EntryPoint& entry = compilation.entries.emplace_back(EntryPoint{name});
    if (options.backend != Backend::cpu) {
      ir::Program program = programs.on(Device::cuda);
      custom::secure_gpu_launches(program);
      entry.schedules.emplace(
          Device::cuda, cuda::schedule(program, {Device::cuda, compilation.options, compilation.target}));
    }
    if (options.backend != Backend::cuda)
      entry.schedules.emplace(
          Device::cpu,
          cpu::schedule(programs.on(Device::cpu), {Device::cpu, compilation.options, compilation.target}));
  };
  add_entry("run", run);
  if (demap) add_entry("demap", *demap);
  return compilation;
}

}  // namespace onnx2cpp::codegen
