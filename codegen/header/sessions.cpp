#include "codegen/header/sessions.hpp"

#include "codegen/cpu/entry.hpp"
#include "codegen/cuda/entry.hpp"
#include "codegen/custom/emit.hpp"
#include "codegen/header/signature.hpp"
#include "codegen/text/embedded.hpp"
#include "codegen/text/templates.hpp"
#include "codegen/text/text.hpp"

namespace onnx2cpp::codegen {
namespace {

/// A call's arguments as the engine takes them.
struct Arguments {
  std::vector<std::string> dims;
  std::vector<std::string> ports;
  std::string scalar = "0";
  std::string check{};  ///< A statement that comes first.
};

// Each array ends in a spare element, so that none is empty.
void declare_dims(const std::vector<std::string>& dims, Statements& out) {
  std::string values;
  for (const std::string& dim : dims) values += fmt::format("static_cast<int64_t>({}), ", dim);
  out.line("const int64_t dims[] = {{{}0}};", values);
}

void write_call(const std::string& head, const std::string& call, const Arguments& arguments,
                Statements& out) {
  out.function("ONNX2CPP_TAGGED void " + head, [&] {
    if (!arguments.check.empty()) out.line("{}", arguments.check);
    declare_dims(arguments.dims, out);
    std::string ports;
    for (const std::string& port : arguments.ports) ports += port + ", ";
    out.line("const void* const ports[] = {{{}nullptr}};", ports);
    out.line("Engine::of(engine_).{}, dims, const_cast<void* const*>(ports), {});", call, arguments.scalar);
  });
}

void write_demap_calls(const Compilation& compilation, Statements& out) {
  const std::string parameters =
      "std::size_t n, const int16_t* symbols, const int16_t* magnitudes, int16_t* llrs, float scale = 0";
  const Arguments arguments{
      {"n"}, {"symbols", "magnitudes", "llrs"}, "scale", demap_scale_check(compilation)};
  out.line(
      "/// From n (real, imaginary) pairs of each input to n * bits_per_symbol LLRs, all in host memory.");
  write_call("demap(" + parameters + ")", "run(1", arguments, out);
  out.line("/// Like `demap`, but as `enqueue` is to `run`.");
  write_call("enqueue_demap(cudaStream_t stream, " + parameters + ")", "enqueue(1, stream", arguments, out);
}

std::string session_calls(const Compilation& compilation) {
  const ir::Program& program = compilation.reference;
  Names names(program);
  const Parameters dims = dimension_parameters(program, names);
  const Parameters tensors = input_parameters(program, names).add(output_parameters(program, names));
  const Parameters counts = count_parameters(program, names, "std::size_t*");
  Statements out;
  out.line("/// After this, no call that is no larger allocates or builds a graph.");
  out.function("ONNX2CPP_TAGGED void reserve(" + join(dims.declarations) + ")", [&] {
    declare_dims(size_arguments(program, names, Presence::all), out);
    out.line("Engine::of(engine_).reserve(0, dims);");
    if (compilation.entries.size() > 1 && !dims.names.empty())
      out.line("Engine::of(engine_).reserve(1, dims);");
  });

  const std::vector<std::string> sizes = size_arguments(program, names, Presence::by_pointer);
  Arguments arguments{sizes, tensors.names};
  for (const std::string& count : counts.names) arguments.ports.push_back("&" + count);
  out.line("/// Takes host pointers, and returns when the outputs are there.");
  write_call("run(" + join(run_parameters(program, names).declarations) + ")", "run(0", arguments, out);

  const Parameters enqueued = Parameters().add("cudaStream_t", "stream").add(dims).add(tensors).add(counts);
  out.line(
      "/// Takes device pointers, and returns once the work is on the stream. The caller may be capturing "
      "it.");
  write_call("enqueue(" + join(enqueued.declarations) + ")", "enqueue(0, stream",
             {sizes, Parameters(tensors).add(counts).names}, out);
  if (compilation.entries.size() > 1) write_demap_calls(compilation, out);
  return out.printed();
}

std::string loading_code(const cuda::Module& module) {
  Statements out;
  for (const std::string& kernel : module.kernels) out.line("processors.load<{}>();", kernel);
  if (module.weights.fragment_bytes() != 0) out.line("processors.load<cuda::PackFragments>();");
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
  DeviceText text{.code = custom.definitions, .custom_sources = custom.sources};
  Names names(compilation.reference);
  const Parameters dims = dimension_parameters(compilation.reference, names);
  const Parameters run = run_parameters(compilation.reference, names);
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
  text.code = fill_template(
      "cpu_session.hxx.in",
      {{"entry_points", text.code},
       {"dimension_parameters", join(dims.declarations)},
       {"reserve", reserve},
       {"reserve_at_once", construction},
       {"run_parameters", join(run.declarations)},
       {"run_arguments", join(Parameters().add("", "workspace_").add(run).names)},
       {"demap", compilation.entries.size() > 1
                     ? fill_template("cpu_demap.hxx.in", {{"scale_check", demap_scale_check(compilation)}})
                     : ""},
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
  text.runtime_headers.insert({"runtime/cuda/engine.cuh", "runtime/cuda/vector.cuh"});
  for (const EntryPoint& entry : compilation.entries)
    cuda::write_entry(entry.schedules.at(Device::cuda), entry.name, module);
  std::vector<std::string> messages;
  for (const std::string& message : module.messages) messages.push_back(string_literal(message) + ",");
  text.code =
      fill_template("gpu_session.hxx.in",
                    {{"runtime_namespace", runtime_namespace()},
                     {"constants", module.weights.definitions()},
                     {"entries", text.code},
                     {"messages", join(messages, "\n")},
                     {"loads", custom.loads + loading_code(module)},
                     {"repacking", repacking_code(module)},
                     {"model", model_code(module, compilation.entries)},
                     {"construction", stated_dim_count(compilation.reference) == 0 ? "reserve();" : ""},
                     {"calls", session_calls(compilation)},
                     {"forwarding", forwarding_members(compilation.reference)}});
  return text;
}

}  // namespace onnx2cpp::codegen
