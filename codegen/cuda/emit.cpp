#include "codegen/cuda/emit.hpp"

#include "codegen/cuda/entry_writer.hpp"
#include "codegen/custom/emit.hpp"
#include "codegen/emit/signature.hpp"
#include "codegen/text/embedded.hpp"
#include "codegen/text/templates.hpp"
#include "codegen/text/text.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

/// A call's arguments as the engine takes them.
struct Arguments {
  std::vector<std::string> dims;
  std::vector<std::string> ports;
  std::string scalar = "0";
  std::string check{};  ///< A statement that comes first.
};

// Each array ends in a spare element, so that none is empty.
void declare_dims(const std::vector<std::string>& dims, CodeWriter& out) {
  std::string values;
  for (const std::string& dim : dims) values += fmt::format("static_cast<int64_t>({}), ", dim);
  out.line("const int64_t dims[] = {{{}0}};", values);
}

void write_call(const std::string& head, const std::string& call, const Arguments& arguments,
                CodeWriter& out) {
  out.open("ONNX2CPP_TAGGED void {}", head);
  if (!arguments.check.empty()) out.line("{}", arguments.check);
  declare_dims(arguments.dims, out);
  std::string ports;
  for (const std::string& port : arguments.ports) ports += port + ", ";
  out.line("const void* const ports[] = {{{}nullptr}};", ports);
  out.line("Engine::of(engine_).{}, dims, const_cast<void* const*>(ports), {});", call, arguments.scalar);
  out.close("\n");
}

void write_demap_calls(const Compilation& compilation, CodeWriter& out) {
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
  CodeWriter out;
  out.line("/// After this, no call that is no larger allocates or builds a graph.");
  out.open("ONNX2CPP_TAGGED void reserve({})", join(dims.declarations));
  declare_dims(size_arguments(program, names, Presence::all), out);
  out.line("Engine::of(engine_).reserve(0, dims);");
  if (compilation.cuda->demap && !dims.names.empty()) out.line("Engine::of(engine_).reserve(1, dims);");
  out.close("\n");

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
  if (compilation.cuda->demap) write_demap_calls(compilation, out);
  return out.text();
}

std::string loading_code(const Module& module) {
  CodeWriter out;
  for (const std::string& kernel : module.kernels) out.line("processors.load<{}>();", kernel);
  if (module.weights.fragment_bytes() != 0) out.line("processors.load<cuda::PackFragments>();");
  if (module.weights.plain_bytes() != 0) out.line("processors.load<cuda::UnpackPanels>();");
  return out.text();
}

std::string repacking_code(const Module& module) {
  std::vector<std::string> lines = module.weights.fragment_launches();
  lines.push_back(where_library_is(module, module.weights.plain_launches()));
  return join(lines, "\n");
}

std::string model_code(const Module& module, bool has_demap) {
  CodeWriter out;
  out.line("model.repacked_bytes = {};", module.weights.fragment_bytes());
  out.line("model.measured_dims = {};", module.measured_dims);
  out.line("model.entries[model.entry_count++] = run::entry_point();");
  if (has_demap) out.line("model.entries[model.entry_count++] = demap::entry_point();");
  if (!module.calls_library) return out.text();
  return out.text() +
         where_library_is(module, {fmt::format("model.repacked_bytes += {};", module.weights.plain_bytes()),
                                   "model.make_library = cuda::make_cublas;"});
}

}  // namespace

DeviceText emit(const Compilation& compilation, WeightTable& weights) {
  const DeviceCode& code = *compilation.cuda;
  Module module{compilation.options,
                DeviceWeights(weights),
                {"runtime/cuda/engine.cuh", "runtime/cuda/vector.cuh"},
                {"an index is out of range"}};
  const custom::Support custom = custom::gpu_support(code);
  module.headers.insert(custom.runtime_headers.begin(), custom.runtime_headers.end());
  std::string entries = custom.definitions + write_entry(module, code.run, "run");
  if (code.demap) entries += write_entry(module, *code.demap, "demap");

  std::vector<std::string> messages;
  for (const std::string& message : module.messages) messages.push_back(string_literal(message) + ",");
  DeviceText text;
  text.code = fill_template("gpu_session.hxx.in",
                            {{"runtime_namespace", runtime_namespace()},
                             {"constants", module.weights.definitions()},
                             {"entries", entries},
                             {"messages", join(messages, "\n")},
                             {"loads", custom.loads + loading_code(module)},
                             {"repacking", repacking_code(module)},
                             {"model", model_code(module, code.demap.has_value())},
                             {"construction", stated_dim_count(code.run.program) == 0 ? "reserve();" : ""},
                             {"calls", session_calls(compilation)},
                             {"forwarding", forwarding_members(compilation.reference)}});
  text.runtime_headers = module.headers;
  text.may_call_blas = module.calls_library;
  text.needs_blas = module.calls_library && compilation.options.gemm == Gemm::library;
  return text;
}

}  // namespace onnx2cpp::codegen::cuda
