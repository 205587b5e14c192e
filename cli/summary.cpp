#include "cli/summary.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "cli/terminal.hpp"
#include "codegen/text/text.hpp"

namespace onnx2cpp::cli {
namespace {

std::string line(std::string_view heading, std::string_view text) {
  return fmt::format("  {:8}{}\n", heading, printable(text));
}

std::string kernels_in(const codegen::Schedule& schedule) {
  std::size_t count = schedule.cpu_kernels.size();
  codegen::cuda::for_each_launch(schedule.launches, [&](const auto&) { ++count; });
  return counted(count, "kernel");
}

std::string kernels_line(const char* heading, codegen::Device device,
                         const codegen::Compilation& compilation) {
  if (!compilation.has(device)) return "";
  std::vector<std::string> counts;
  for (const codegen::EntryPoint& entry : compilation.entries)
    counts.push_back(kernels_in(entry.schedules.at(device)) +
                     (compilation.entries.size() > 1 ? " in " + entry.name : ""));
  return line(heading, codegen::join(counts));
}

}  // namespace

std::string signature_text(const codegen::Description& description) {
  std::string arguments;
  const auto add = [&](const std::string& name) { arguments += (arguments.empty() ? "" : ", ") + name; };
  std::string tensors;
  for (const std::string& dimension : description.dimensions) add(dimension);
  for (const auto& [heading, ports] :
       {std::pair{"input", &description.inputs}, {"output", &description.outputs}}) {
    for (const codegen::Description::Tensor& port : *ports) {
      add(port.name);
      tensors += line(heading, port.name + ": " + codegen::type_text(port));
    }
  }
  for (const codegen::Description::Tensor& kept : description.states)
    tensors += line("state", kept.name + ": " + codegen::type_text(kept));
  for (std::size_t count = 0; count < description.counts; ++count) add(fmt::format("count_{}", count));
  const std::string session = description.name + (description.has_cpu ? "::Session" : "::gpu::Session");
  std::string text = line("call", fmt::format("{}::run({})", session, arguments));
  if (const int bits = description.bits_per_symbol; bits != 0) {
    text += line("call", fmt::format("{}::demap(n, symbols, magnitudes, llrs{}), {} bits per symbol", session,
                                     description.demap_needs_scale ? ", scale" : "", bits));
  }
  return text + tensors;
}

std::string kernel_counts_text(const codegen::Compilation& compilation) {
  return kernels_line("cpu", codegen::Device::cpu, compilation) +
         kernels_line("cuda", codegen::Device::cuda, compilation);
}

std::string lapsed_decisions_text(const codegen::Compilation& compilation) {
  const codegen::SavedSchedule& wanted = compilation.wanted;
  std::size_t lapsed = wanted.unknown_decisions;
  for (const auto& [question, value] : wanted.decisions) {
    const auto offer = compilation.offers.find(question);
    const bool is_asked =
        std::ranges::count(compilation.entries, question.entry, &codegen::EntryPoint::name) != 0 &&
        (question.device == "any" ||
         compilation.has(question.device == "cpu" ? codegen::Device::cpu : codegen::Device::cuda));
    lapsed += is_asked && (offer == compilation.offers.end() || offer->second.value != value) ? 1 : 0;
  }
  if (lapsed == 0) return "";
  return fmt::format("{}: {} of its {} no longer apply, and are made as usual", compilation.options.schedule,
                     lapsed, counted(wanted.decisions.size() + wanted.unknown_decisions, "decision"));
}

std::string linking_text(const codegen::Emission& emission, const Options& options) {
  const bool is_required = options.gemm == Gemm::library;
  std::string text;
  if (emission.may_call_cblas) {
    text += line("link", is_required ? "CBLAS, such as -lopenblas"
                                     : "optional: -DONNX2CPP_USE_CBLAS with -lopenblas, for the large GEMMs");
  }
  if (emission.may_call_cublas) {
    text += line("link", is_required ? "-lcublas, under nvcc"
                                     : "optional: -DONNX2CPP_USE_CUBLAS with -lcublas, for the large GEMMs");
  }
  return text.empty() ? line("link", "nothing") : text;
}

}  // namespace onnx2cpp::cli
