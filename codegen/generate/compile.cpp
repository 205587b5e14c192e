#include "codegen/generate/compile.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "codegen/custom/gpu_launches.hpp"
#include "codegen/custom/lowering.hpp"
#include "codegen/demap/glue.hpp"
#include "codegen/header/description.hpp"
#include "codegen/passes/passes.hpp"
#include "codegen/schedule/cpu/scheduler.hpp"
#include "codegen/schedule/cuda/scheduler.hpp"
#include "codegen/target/tunables.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/ir/context.hpp"
#include "rmodel/ir/traverse.hpp"
#include "rmodel/ops/lower.hpp"
#include "rmodel/support/fail.hpp"
#include "rmodel/support/suggestion.hpp"

namespace onnx2cpp::codegen {
namespace {

struct PassInputs {
  Gemm gemm;
  Chooser& chooser;
  FoldedWeights& weights;
};

struct Pass {
  const char* name;
  void (*run)(ir::Program& program, const PassInputs& inputs);
};

constexpr auto passes = std::to_array<Pass>({
    {"remove_dead_steps", [](ir::Program& program, const PassInputs&) { remove_dead_steps(program); }},
    {"find_matmuls", [](ir::Program& program, const PassInputs& in) { find_matmuls(program, in.gemm); }},
    {"unroll_windows", [](ir::Program& program, const PassInputs&) { unroll_windows(program); }},
    {"inline_maps", [](ir::Program& program, const PassInputs& in) { inline_maps(program, in.chooser); }},
    {"choose_layouts",
     [](ir::Program& program, const PassInputs& in) { choose_layouts(program, in.chooser); }},
    {"remove_copies", [](ir::Program& program, const PassInputs&) { remove_copies(program); }},
    {"arrange_constants",
     [](ir::Program& program, const PassInputs& in) { arrange_constants(program, in.weights); }},
});

void check_pass_name(const std::string& name) {
  std::vector<std::string> names{"lower"};
  for (const Pass& pass : passes) names.emplace_back(pass.name);
  names.insert(names.end(), {"schedule", "all"});
  if (!name.empty() && std::ranges::count(names, name) == 0)
    fail("--dump-after takes {}; not '{}'", join(names), name);
}

// Winograd's weights are larger, and come on top of the plain ones, which a large model has no room for.
Convolution convolution_for(const RModel& model, const Options& options) {
  std::size_t bytes = 0;
  for (const auto& [name, data] : model.graph.initializers) bytes += data.bytes().size();
  return bytes <= tuned::most_winograd_model_bytes ? options.convolution : Convolution::direct;
}

// A file's sizes stay, since its decisions were made for them.
SavedSchedule wanted_by(const RModel& model, const Options& options) {
  if (options.schedule.empty()) return {options.targets, options.sizes};
  SavedSchedule saved = read_schedule(options.schedule, model, options);
  if (!options.targets.empty()) saved.targets = options.targets;
  return saved;
}

// `demap` has one dimension, which is `run`'s first.
void expect_sizes(const ir::Program& program, const std::vector<std::string>& names,
                  const std::map<std::string, std::int64_t>& sizes) {
  ir::Substitution& values = ir::Context::current().likely_dims;
  for (std::size_t dim = 0; dim < std::min(names.size(), program.free_dims.size()); ++dim) {
    if (const auto size = sizes.find(names[dim]); size != sizes.end())
      values[program.free_dims[dim].dim] = std::max<std::int64_t>(size->second, 1);
  }
  for (const ir::DerivedDim& derived : program.derived_dims) {
    if (const ir::Expr value = ir::substitute(derived.value, values); value.is_constant())
      values[derived.dim] = ir::max(value, 1);
  }
}

EntryPoint demap_entry(const Demapper& demapper, const Options& options) {
  EntryPoint entry{
      "demap",
      "From n (real, imaginary) symbols and magnitudes to n * bits_per_symbol LLRs. Without a scale they are "
      "ready for an int8 decoder. With one they are the model's outputs times it, rounded and saturated to "
      "+-32767."};
  if (const auto& mismatch = demapper.mismatch) {
    entry.zero_refusal =
        fmt::format("demap can't weight this model's LLRs for a decoder: {}. {}{}", mismatch->reason,
                    options.oai_demapper ? "Set ONNX2CPP_LLR_SCALE" : "Pass a scale",
                    mismatch->cure.empty() ? "" : ", or generate the model " + mismatch->cure);
  }
  return entry;
}

class Compiler {
 public:
  Compiler(Compilation& compilation, std::vector<std::string> dimensions, bool lists_offers)
      : result_(compilation),
        options_(compilation.options),
        dimensions_(std::move(dimensions)),
        is_asked_(lists_offers || !compilation.wanted.decisions.empty()) {
    for (const auto& [name, size] : options_.sizes) {
      if (std::ranges::count(dimensions_, name) == 0)
        fail("--size: the model has no free dimension '{}'{}", name, suggestion(name, dimensions_));
      if (size < 0 || size > ir::max_dimension)
        fail("--size: '{}' is past the limit of {}", name, ir::max_dimension);
    }
  }

  /// An empty name is for a program that is only to be looked at. Returns the optimized program.
  ir::Program add_entry(EntryPoint entry, ir::Program program) {
    const std::string name = entry.name;
    Chooser chooser =
        is_asked_ && !name.empty() ? Chooser(result_.wanted.decisions, result_.offers, name) : Chooser();
    expect_sizes(program, dimensions_, result_.wanted.sizes);
    ir::verify(program, "lower");
    dump(program, "lower", name);
    for (const Pass& pass : passes) {
      chooser.number_steps(program);
      pass.run(program, {options_.gemm, chooser, weights_});
      ir::verify(program, pass.name);
      dump(program, pass.name, name);
    }
    if (name.empty()) return program;
    for (const Device device : {Device::cpu, Device::cuda}) {
      if (options_.backend == (device == Device::cpu ? Backend::cuda : Backend::cpu)) continue;
      ir::Program own = program;
      if (device == Device::cuda) custom::secure_gpu_launches(own);
      const auto schedule_for = device == Device::cpu ? cpu::schedule : cuda::schedule;
      Schedule schedule =
          schedule_for(std::move(own), {device, options_, result_.target, chooser.on(device_name(device))});
      verify(schedule, device);
      dump(schedule.program, "schedule", name + " on " + device_name(device));
      entry.schedules.emplace(device, std::move(schedule));
    }
    result_.entries.push_back(std::move(entry));
    return program;
  }

 private:
  void dump(const ir::Program& program, const char* pass, const std::string& entry) const {
    if (!entry.empty() && (options_.dump_after == pass || options_.dump_after == "all"))
      fmt::print("# {}, after {}\n{}\n", entry, pass, ir::to_string(program));
  }

  Compilation& result_;
  const Options& options_;
  std::vector<std::string> dimensions_;
  bool is_asked_;
  FoldedWeights weights_;
};

}  // namespace

Compilation compile(const RModel& model, const Options& options, const Probing& probing) {
  check_pass_name(options.dump_after);
  if (options.swappable && options.weights.empty()) fail("--swappable needs --weights FILE");
  const custom::Declarations declarations = custom::read_declarations(options.custom_ops);
  const ops::OperatorTable custom_operators = custom::definitions_of(declarations, options.backend);
  const ops::LowerOptions lowering{options.max_sizes, &custom_operators, options.nchwc_block,
                                   options.swappable};
  ir::Program run = lower_run(model, options, lowering);
  KeptState state = state_of(run, options.states.size());
  ir::Program reference = first_call(run, state);
  update_in_place(run, state);
  Compilation compilation{.options = options,
                          .reference = std::move(reference),
                          .state = std::move(state),
                          .custom_checksum = declarations.checksum,
                          .wanted = probing.schedule ? *probing.schedule : wanted_by(model, options),
                          .is_marked = probing.is_marked};
  compilation.target = target_named(compilation.wanted.targets);
  compilation.options.convolution = convolution_for(model, options);

  Compiler compiler(compilation, dimension_names(model.graph, run), probing.lists_offers);
  ir::Program plain = compiler.add_entry(
      {"run",
       "Tensors are dense and row-major. An output may be the very buffer of an input of its type and size."},
      std::move(run));
  if (!options.int16.empty() && options.states.empty())
    plain = compiler.add_entry({}, ops::lower(model, lowering));
  if (const std::optional<Demapper> demapper = lower_demap(model, plain, options, lowering)) {
    compilation.bits_per_symbol = demapper->bits;
    compilation.demap_mismatch = demapper->mismatch;
    compiler.add_entry(demap_entry(*demapper, options), demapper->program);
  }
  return compilation;
}

}  // namespace onnx2cpp::codegen
