#include "codegen/header/sessions.hpp"

#include "codegen/cpu/entry.hpp"
#include "codegen/cuda/entry.hpp"
#include "codegen/custom/emit.hpp"
#include "codegen/header/levels.hpp"
#include "codegen/header/members.hpp"
#include "codegen/header/signature.hpp"
#include "codegen/text/embedded.hpp"
#include "codegen/text/templates.hpp"
#include "codegen/text/text.hpp"

namespace onnx2cpp::codegen {
namespace {

std::string loading_code(const cuda::Module& module) {
  Statements out;
  for (const std::string& call : module.loads) out.line("processors.{};", call);
  for (const std::string& kernel : module.weights.fragment_packers())
    out.line("processors.load<cuda::{}>();", kernel);
  if (module.weights.plain_bytes() != 0) out.line("processors.load<cuda::UnpackPanels>();");
  return out.printed();
}

std::string repacking_code(const cuda::Module& module) {
  Statements out;
  for (const std::string& launch : module.weights.fragment_launches()) out.verbatim(launch);
  const auto unpack = [&] {
    for (const std::string& launch : module.weights.plain_launches()) out.verbatim(launch);
  };
  if (!module.weights.plain_launches().empty()) module.where_library_is(out, unpack);
  return out.printed();
}

std::string model_code(const cuda::Module& module, const std::vector<EntryPoint>& entries) {
  Statements out;
  out.line("model.repacked_bytes = {};", module.weights.fragment_bytes());
  if (module.weights.has_boards()) out.line("model.has_boards = true;");
  if (module.options.swappable) out.line("model.is_swappable = true;");
  out.line("model.measured_dims = {};", module.measured_dims);
  for (const EntryPoint& entry : entries)
    out.line("model.entries[model.entry_count++] = {}::entry_point();", entry.name);
  if (!module.text.may_call_blas) return out.printed();
  module.where_library_is(out, [&] {
    out.line("model.repacked_bytes += {};", module.weights.plain_bytes());
    out.line("model.make_library = cuda::make_cublas;");
  });
  return out.printed();
}

using Holes = std::map<std::string, std::string>;

// What both kinds of session have of --swappable and --state. `path` is the constructor's, of the weights.
Holes base_holes(const Compilation& compilation, const std::string& path) {
  const bool is_swappable = compilation.options.swappable;
  const bool has_state = !compilation.state.empty();
  return {{"bases", std::string(is_swappable ? ", public detail::Swapping" : "") +
                        (has_state ? ", public detail::Keeping" : "")},
          {"first_initializer", is_swappable ? "Swapping(detail::weights_hub(), " + path + "), " : ""},
          {"first_weights", is_swappable ? "weights_in_use()" : "detail::weights(" + path + ")"},
          {"busy_flag", has_state ? "" : "bool is_busy_ = false;"},
          {"forwarding", forwarding_members(compilation.reference)}};
}

custom::Programs programs_on(Device device, const Compilation& compilation) {
  custom::Programs programs;
  for (const EntryPoint& entry : compilation.entries) programs.push_back(&entry.schedules.at(device).program);
  return programs;
}

}  // namespace

DeviceText cpu_text(const Compilation& compilation, WeightTable& weights) {
  const custom::Support custom = custom::cpu_support(programs_on(Device::cpu, compilation));
  DeviceText text{.custom_sources = custom.sources, .is_marked = compilation.is_marked};
  const bool is_static = stated_dim_count(compilation.reference) == 0;
  std::string construction;
  for (const EntryPoint& entry : compilation.entries) {
    const std::string space = "cpu_" + entry.name;
    cpu::write_entry(entry.schedules.at(Device::cpu), space, weights, text);
    if (is_static && compilation.state.empty())
      construction += fmt::format("detail::{0}::frame_for(workspace_, detail::{0}::sizes_up_to());\n", space);
  }
  if (!compilation.state.empty()) {
    text.runtime_headers.insert("runtime/state/host_memory.hpp");
    construction += "keep(detail::state_layout, detail::host_state_memory(), state_length);\n";
    if (is_static) construction += "reserve();\n";
  }
  if (compilation.options.swappable) construction += "seat().join();\n";
  text.needs_blas = text.may_call_blas && compilation.options.gemm == Gemm::library;
  const std::vector<Level> levels = levels_named(compilation.options.isa, text);
  Statements isa;
  write_dispatch(levels, string_literal, isa);
  Holes holes = base_holes(compilation, "weights");
  holes.insert({{"entry_points", custom.definitions + text.code},
                {"levels", level_copies(levels, text.code, text)},
                {"isa", isa.printed()},
                {"construction", construction},
                {"calls", cpu_members(compilation, levels)}});
  text.code = fill_template("cpu_session.hxx.in", holes);
  return text;
}

DeviceText gpu_text(const Compilation& compilation, WeightTable& weights) {
  const custom::Support custom = custom::gpu_support(programs_on(Device::cuda, compilation));
  cuda::Module module{compilation.options,
                      cuda::DeviceWeights(weights),
                      {custom.definitions, custom.runtime_headers, custom.sources},
                      {"an index is out of range"}};
  DeviceText& text = module.text;
  text.is_marked = compilation.is_marked;
  text.runtime_headers.insert({"runtime/cuda/engine.cuh", "runtime/cuda/vector.cuh"});
  for (const EntryPoint& entry : compilation.entries)
    cuda::write_entry(entry.schedules.at(Device::cuda), entry.name, module);
  text.needs_blas = text.may_call_blas && compilation.options.gemm == Gemm::library;
  Statements messages;
  for (const std::string& message : module.messages) messages.line("{},", string_literal(message));
  std::string construction;
  if (!compilation.state.empty()) {
    text.runtime_headers.insert("runtime/cuda/state_memory.cuh");
    construction +=
        "keep(detail::state_layout, detail::gpu_code::cuda::state_memory(Engine::of(engine_)), "
        "options.state_length);\n";
  }
  if (stated_dim_count(compilation.reference) == 0) construction += "reserve();\n";
  if (compilation.options.swappable) construction += "seat().join(Engine::upload, &Engine::of(engine_));\n";
  Holes holes = base_holes(compilation, "options.weights.c_str()");
  holes.insert({{"runtime_namespace", runtime_namespace()},
                {"constants", module.weights.definitions()},
                {"entries", text.code},
                {"messages", messages.printed()},
                {"loads", custom.loads + loading_code(module)},
                {"repacking", repacking_code(module)},
                {"model", model_code(module, compilation.entries)},
                {"construction", construction},
                {"destruction", compilation.options.swappable ? "leave_seat();" : ""},
                {"calls", gpu_members(compilation)}});
  text.code = fill_template("gpu_session.hxx.in", holes);
  return text;
}

}  // namespace onnx2cpp::codegen
