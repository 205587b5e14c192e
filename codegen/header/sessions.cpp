#include "codegen/header/sessions.hpp"

#include "codegen/cpu/entry.hpp"
#include "codegen/cuda/entry.hpp"
#include "codegen/custom/emit.hpp"
#include "codegen/header/levels.hpp"
#include "codegen/header/signature.hpp"
#include "codegen/text/embedded.hpp"
#include "codegen/text/templates.hpp"
#include "codegen/text/text.hpp"

namespace onnx2cpp::codegen {
namespace {

/// An entry point as a member of a session. A scalar argument comes last, and is 0 unless it is given.
class Member {
 public:
  explicit Member(const EntryPoint& entry)
      : entry_(entry), program_(entry.schedules.begin()->second.program), names_(program_) {
    for (const ir::Port& port : program_.inputs) {
      const std::string& name = names_.of(port.buffer);
      port.buffer->role == ir::Role::argument
          ? void(scalar_ = name)
          : void(tensors_.add("const " + cpp_type(port.type) + "*", name));
    }
    tensors_.add(output_parameters(program_, names_));
  }

  void write_for_cpu(const std::vector<Level>& levels, Statements& out) {
    out.verbatim("/// " + entry_.comment);
    define(out, entry_.name, {}, "std::size_t&", [&] {
      out.line("const detail::Turn turn(is_busy_);");
      const std::string call =
          fmt::format("cpu_{}::call({})", entry_.name,
                      join(Parameters().add("", "workspace_").add(run_parameters(program_, names_)).names));
      write_dispatch(
          levels, [&](const std::string& level) { return fmt::format("detail::{}::{}", level, call); }, out);
      out.line("detail::{};", call);
    });
  }

  void write_for_gpu(std::size_t number, Statements& out) {
    const auto call = [&](const std::string& function, const char* count_prefix) {
      std::string ports;
      for (const std::string& port : tensors_.names) ports += port + ", ";
      for (const std::string& count : count_parameters(program_, names_, "").names)
        ports += count_prefix + count + ", ";
      declare_dims(Presence::by_pointer, out);
      out.line("const void* const ports[] = {{{}nullptr}};", ports);
      out.line("Engine::of(engine_).{}, dims, const_cast<void* const*>(ports), {});", function,
               scalar_.empty() ? "0" : scalar_);
    };
    out.verbatim("/// " + entry_.comment);
    out.line("/// Takes host pointers, and returns when the outputs are there.");
    define(out, entry_.name, {}, "std::size_t&", [&] { call(fmt::format("run({}", number), "&"); });
    out.line(
        "/// Takes device pointers, and returns once the work is on the stream. The caller may be capturing "
        "it.");
    define(out, number == 0 ? "enqueue" : "enqueue_" + entry_.name,
           Parameters().add("cudaStream_t", "stream"), "std::size_t*",
           [&] { call(fmt::format("enqueue({}, stream", number), ""); });
  }

  /// Each array ends in a spare element, so that none is empty.
  void declare_dims(Presence presence, Statements& out) {
    std::string values;
    for (const std::string& dim : size_arguments(program_, names_, presence))
      values += fmt::format("static_cast<int64_t>({}), ", dim);
    out.line("const int64_t dims[] = {{{}0}};", values);
  }

 private:
  void define(Statements& out, const std::string& name, Parameters parameters, const char* count_type,
              const Statements::Body& body) {
    parameters.add(dimension_parameters(program_, names_))
        .add(tensors_)
        .add(count_parameters(program_, names_, count_type));
    if (!scalar_.empty()) parameters.add("float", scalar_ + " = 0");
    out.function(fmt::format("ONNX2CPP_TAGGED void {}({})", name, join(parameters.declarations)), [&] {
      if (!entry_.zero_refusal.empty())
        out.line("if ({} == 0) detail::fail({});", scalar_, string_literal(entry_.zero_refusal));
      body();
    });
  }

  const EntryPoint& entry_;
  const ir::Program& program_;
  Names names_;
  Parameters tensors_;
  std::string scalar_;
};

// All entry points have `run`'s dimensions.
std::string gpu_members(const Compilation& compilation) {
  const std::vector<EntryPoint>& entries = compilation.entries;
  Names names(compilation.reference);
  Statements out;
  out.line("/// After this, no call that is no larger allocates or builds a graph.");
  out.function(fmt::format("ONNX2CPP_TAGGED void reserve({})",
                           join(dimension_parameters(compilation.reference, names).declarations)),
               [&] {
                 Member(entries.front()).declare_dims(Presence::all, out);
                 for (std::size_t number = 0; number < entries.size(); ++number)
                   out.line("Engine::of(engine_).reserve({}, dims);", number);
               });
  for (std::size_t number = 0; number < entries.size(); ++number)
    Member(entries[number]).write_for_gpu(number, out);
  return out.printed();
}

std::string loading_code(const cuda::Module& module) {
  Statements out;
  for (const std::string& kernel : module.kernels) out.line("processors.load<{}>();", kernel);
  for (const std::string& kernel : module.cluster_kernels)
    out.line("processors.load_for_clusters<{}>();", kernel);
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

custom::Programs programs_on(Device device, const Compilation& compilation) {
  custom::Programs programs;
  for (const EntryPoint& entry : compilation.entries) programs.push_back(&entry.schedules.at(device).program);
  return programs;
}

}  // namespace

DeviceText cpu_text(const Compilation& compilation, WeightTable& weights) {
  const custom::Support custom = custom::cpu_support(programs_on(Device::cpu, compilation));
  DeviceText text{.custom_sources = custom.sources, .is_marked = compilation.is_marked};
  Names names(compilation.reference);
  const Parameters dims = dimension_parameters(compilation.reference, names);
  Statements calls;
  std::string reserve;
  std::string construction;
  for (const EntryPoint& entry : compilation.entries) {
    const std::string space = "cpu_" + entry.name;
    cpu::write_entry(entry.schedules.at(Device::cpu), space, weights, text);
    reserve += fmt::format("detail::{}::reserve({});\n", space,
                           join(Parameters().add("", "workspace_").add(dims).names));
    if (dims.names.empty())
      construction += fmt::format("detail::{0}::frame_for(workspace_, detail::{0}::sizes_up_to());\n", space);
  }
  text.needs_blas = text.may_call_blas && compilation.options.gemm == Gemm::library;
  const std::vector<Level> levels = levels_named(compilation.options.isa, text);
  for (const EntryPoint& entry : compilation.entries) Member(entry).write_for_cpu(levels, calls);
  Statements isa;
  write_dispatch(levels, string_literal, isa);
  text.code = fill_template("cpu_session.hxx.in",
                            {{"entry_points", custom.definitions + text.code},
                             {"levels", level_copies(levels, text.code, text)},
                             {"isa", isa.printed()},
                             {"dimension_parameters", join(dims.declarations)},
                             {"reserve", reserve},
                             {"reserve_at_once", construction},
                             {"calls", calls.printed()},
                             {"forwarding_members", forwarding_members(compilation.reference)}});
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
  text.code =
      fill_template("gpu_session.hxx.in",
                    {{"runtime_namespace", runtime_namespace()},
                     {"constants", module.weights.definitions()},
                     {"entries", text.code},
                     {"messages", messages.printed()},
                     {"loads", custom.loads + loading_code(module)},
                     {"repacking", repacking_code(module)},
                     {"model", model_code(module, compilation.entries)},
                     {"construction", stated_dim_count(compilation.reference) == 0 ? "reserve();" : ""},
                     {"calls", gpu_members(compilation)},
                     {"forwarding", forwarding_members(compilation.reference)}});
  return text;
}

}  // namespace onnx2cpp::codegen
