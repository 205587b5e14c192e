// Puts a header together: comment, runtime, signature, sessions, weights.
#include "codegen/header/header.hpp"

#include <array>
#include <map>

#include "codegen/header/sessions.hpp"
#include "codegen/header/signature.hpp"
#include "codegen/header/state_layout.hpp"
#include "codegen/header/weights_file.hpp"
#include "codegen/loops/weights.hpp"
#include "codegen/text/embedded.hpp"
#include "codegen/text/templates.hpp"
#include "codegen/text/text.hpp"
#include "codegen/text/wrap.hpp"
#include "rmodel/support/fail.hpp"
#include "runtime/checksum.hpp"

namespace onnx2cpp::codegen {
namespace {

// Compilers need several times this much memory to read it.
constexpr std::size_t most_embedded_bytes = std::size_t{256} << 20;

// Stands for the weights in the text, until the file is written.
constexpr std::string_view weights_mark = "@weights@\n";

constexpr std::string_view map_mark = "@map@\n";

std::string wrapped(const std::string& lines) {
  std::string text;
  for (const std::string_view line : lines_of(lines)) append_wrapped(line, text);
  return text;
}

// Lists the lines at which the templates' headings stand.
std::string with_map(std::string text) {
  constexpr std::string_view heading_mark = "// ==== ";
  std::vector<std::pair<std::size_t, std::string_view>> headings;
  const std::vector<std::string_view> lines = lines_of(text);
  for (std::size_t line = 0; line < lines.size(); ++line) {
    if (lines[line].starts_with(heading_mark))
      headings.emplace_back(line, lines[line].substr(heading_mark.size()));
  }
  std::string map;
  for (const auto& [line, heading] : headings)
    map += fmt::format("//   {:>6}  {}\n", line + headings.size(), heading);
  return text.replace(text.find("\n" + std::string(map_mark)) + 1, map_mark.size(), map);
}

std::string linking_comment(const DeviceText& text, const char* macro, const char* library) {
  if (text.needs_blas) return fmt::format("link {}", library);
  if (text.may_call_blas)
    return fmt::format("nothing to link; -D{} and {} speed up its large products", macro, library);
  return "nothing to link";
}

std::string usage_comment(const Compilation& compilation, const DeviceText& cpu, const DeviceText& cuda) {
  Names names(compilation.reference);
  const std::string& name = compilation.options.name;
  std::string text = fmt::format("//   {}::{}Session session;\n//   session.run({});\n", name,
                                 compilation.has(Device::cpu) ? "" : "gpu::",
                                 join(run_parameters(compilation.reference, names).declarations));
  if (compilation.bits_per_symbol != 0) {
    text += fmt::format("//   session.demap(n, symbols, magnitudes, llrs{});  int16, {} bits a symbol\n",
                        compilation.demap_mismatch && !compilation.options.swappable ? ", scale" : "",
                        compilation.bits_per_symbol);
  }
  for (const KeptTensor& tensor : compilation.state.tensors)
    text += fmt::format("//   It keeps {} between calls, until session.reset().\n",
                        comment_text(tensor.input.name));
  if (compilation.options.swappable) text += "//   session.load_weights(path);  those of a retrained model\n";
  text += "//\n";
  if (compilation.has(Device::cpu))
    text += fmt::format("// Session:      c++ -std=c++17 -O2{}; {}\n",
                        compilation.options.isa.empty() ? " -march=native" : "",
                        linking_comment(cpu, "ONNX2CPP_USE_CBLAS", "-lopenblas"));
  if (compilation.has(Device::cuda))
    text += fmt::format("// gpu::Session: nvcc -std=c++17 -O2 -arch=native; {}\n",
                        linking_comment(cuda, "ONNX2CPP_USE_CUBLAS", "-lcublas"));
  if (!compilation.options.weights.empty()) {
    text += fmt::format("// The weights are read from {}, or from Options::weights.\n",
                        comment_text(file_name_of(compilation.options.weights)));
  }
  return text;
}

std::string weights_definition(const Options& options, const WeightTable& table,
                               const std::vector<std::byte>& bytes, std::uint64_t layout) {
  if (!options.weights.empty()) return weights_file_definition(options, layout, wrapped(table.listing()));
  if (bytes.size() > most_embedded_bytes)
    fail("{} MB of weights are too much for a header; add --weights FILE", bytes.size() >> 20);
  return fill_template("weights_embedded.hxx.in", {{"listing", wrapped(table.listing())},
                                                   {"bytes", std::string(weights_mark)},
                                                   {"gpu_bytes", std::string(weights_mark)}});
}

// As text the weights take three times their size, so it is made a piece at a time.
OutputFile::Pieces with_weights(std::string text, std::vector<std::byte> bytes, std::size_t cpu_bytes) {
  return [text = std::move(text), bytes = std::move(bytes), cpu_bytes](const OutputFile::Sink& write) {
    const auto write_bytes = [&](std::span<const std::byte> part) {
      constexpr std::size_t piece = std::size_t{1} << 16;
      if (part.empty()) write("\"\"\n");
      for (std::size_t first = 0; first < part.size(); first += piece)
        write(byte_string(part.subspan(first, std::min(piece, part.size() - first))));
    };
    const std::size_t second = text.rfind(weights_mark);  // No text of the user's follows the two.
    const std::size_t first = text.rfind(weights_mark, second - 1);
    write(std::string_view(text).substr(0, first));
    write_bytes(std::span(bytes).first(cpu_bytes));
    write(std::string_view(text).substr(first + weights_mark.size(), second - first - weights_mark.size()));
    write_bytes(std::span(bytes).subspan(cpu_bytes));
    write(std::string_view(text).substr(second + weights_mark.size()));
  };
}

std::string only_for_cuda(const std::string& code) {
  return code.empty() ? "" : "#if defined(__CUDACC__)\n" + code + "#endif  // __CUDACC__\n\n";
}

std::string device_runtime(const DeviceText& device, const char* blas_header, const char* blas_macro,
                           RuntimePaster& paster) {
  return paster.paste_for(device.runtime_headers, device.may_call_blas ? blas_header : "",
                          device.needs_blas ? "" : blas_macro);
}

}  // namespace

Header emit_header(const Compilation& compilation) {
  const Options& options = compilation.options;
  WeightTable table;
  DeviceText cpu = compilation.has(Device::cpu) ? cpu_text(compilation, table) : DeviceText{};
  const std::size_t cpu_bytes = table.size_with_margin();
  DeviceText cuda = compilation.has(Device::cuda) ? gpu_text(compilation, table) : DeviceText{};
  const std::size_t head_bytes = options.weights.empty() ? 0 : weights_head_bytes();
  std::vector<std::byte> bytes = table.take_bytes(head_bytes);

  cpu.runtime_headers.insert("runtime/model.hpp");
  if (!options.weights.empty())
    cpu.runtime_headers.insert(options.swappable ? "runtime/swap/swapping.hpp" : "runtime/fixed_weights.hpp");
  if (!compilation.state.empty()) cpu.runtime_headers.insert("runtime/state/keeping.hpp");
  RuntimePaster paster;
  std::string runtime = device_runtime(cpu, "runtime/cpu/blas.hpp", "ONNX2CPP_USE_CBLAS", paster);
  runtime += only_for_cuda(device_runtime(cuda, "runtime/cuda/cublas.cuh", "ONNX2CPP_USE_CUBLAS", paster));
  runtime += cpu.custom_sources + only_for_cuda(cuda.custom_sources);

  std::map<std::string, std::string> holes{{"version", std::string(generator_version())},
                                           {"ports", wrapped(signature_comment(compilation.reference))},
                                           {"state", state_layout(compilation)},
                                           {"runtime_namespace", runtime_namespace()},
                                           {"signature", signature_struct(compilation)},
                                           {"weights_bytes", std::to_string(bytes.size() - head_bytes)},
                                           {"cpu_weights_bytes", std::to_string(cpu_bytes)},
                                           {"cpu", std::move(cpu.code)},
                                           {"cuda", only_for_cuda(cuda.code)}};
  // The other options always show in the text.
  const std::array choices{static_cast<int>(options.gemm), static_cast<int>(options.precision)};
  std::uint64_t layout =
      onnx2cpp_runtime::checksum(choices.data(), sizeof choices, compilation.custom_checksum);
  for (const auto& [hole, text] : holes)
    layout = onnx2cpp_runtime::checksum(text.data(), text.size(), layout);
  if (!options.swappable) layout = onnx2cpp_runtime::checksum(bytes.data(), bytes.size(), layout);
  // A weights file fits a header of another name too.
  holes["name"] = options.name;
  holes["usage"] = wrapped(usage_comment(compilation, cpu, cuda));
  const std::string naming = options.name + holes["usage"];
  const std::uint64_t sum = onnx2cpp_runtime::checksum(naming.data(), naming.size(), layout);

  Header header{.fingerprint = fmt::format("{:016x}", sum),
                .may_call_cblas = cpu.may_call_blas,
                .may_call_cublas = cuda.may_call_blas};
  holes["fingerprint"] = header.fingerprint;
  holes["runtime"] = std::move(runtime);
  holes["weights"] = weights_definition(options, table, bytes, layout);
  holes["weights_declaration"] =
      options.swappable ? "ONNX2CPP_TAGGED inline Hub& weights_hub();"
                        : "ONNX2CPP_TAGGED inline const unsigned char* weights(const char* path);";
  holes["loading"] = options.swappable ? fill_template("weights_loading.hxx.in", {}) : "";
  holes["map"] = map_mark;
  std::string text = with_map(fill_template("header.hxx.in", holes));
  if (options.weights.empty()) {
    header.text = with_weights(std::move(text), std::move(bytes), cpu_bytes);
  } else {
    header.text = std::move(text);
    seal_weights_file(bytes, layout, compilation);
    header.weights_file = std::move(bytes);
  }
  return header;
}

}  // namespace onnx2cpp::codegen
