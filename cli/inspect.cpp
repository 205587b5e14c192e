#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <unordered_map>

#include "cli/kernel_summary.hpp"
#include "cli/samples.hpp"
#include "cli/summary.hpp"
#include "cli/terminal.hpp"
#include "codegen/text/text.hpp"

namespace onnx2cpp::cli {
namespace {

using Json = nlohmann::ordered_json;
using Plans = std::vector<EntrySummary>;

std::string as_text(const codegen::Generation& generation, const Plans& plans) {
  const codegen::Description& description = generation.description();
  std::string text = description.name + "\n" + signature_text(description);
  text +=
      fmt::format("  free dimensions: {}\n",
                  description.dimensions.empty() ? "none" : printable(codegen::join(description.dimensions)));
  for (const EntrySummary& plan : plans) {
    text +=
        fmt::format("\n{} {}: {}, arena of {} bytes\n  for {}\n", plan.device, plan.entry,
                    counted(plan.kernels.size(), "kernel"), printable(plan.arena_bytes.text), plan.target);
    if (!plan.residence.empty()) text += fmt::format("  resident: {}\n", plan.residence);
    std::size_t number = 0;
    for (const KernelSummary& kernel : plan.kernels) {
      text += fmt::format("  {:3} {}{}\n      FLOPs: {}; bytes: {}; {}\n", number++,
                          kernel.place.empty() ? "" : "[" + kernel.place + "] ",
                          kernel.nodes.empty() ? "(a copy)" : printable(codegen::join(kernel.nodes)),
                          printable(kernel.flops.text), printable(kernel.bytes.text), kernel.method);
      if (!kernel.refusal.empty())
        text += fmt::format("      not fused with the next: {}\n", printable(kernel.refusal));
    }
  }
  return text;
}

Json to_json(const Amount& amount) { return amount.value ? Json(*amount.value) : Json(amount.text); }

std::string as_json(const codegen::Generation& generation, const Plans& plans) {
  const codegen::Description& description = generation.description();
  Json report = Json::parse(codegen::to_json(description, ""));
  report.erase("fingerprint");
  for (const EntrySummary& plan : plans) {
    Json kernels = Json::array();
    for (const KernelSummary& kernel : plan.kernels) {
      kernels.push_back({{"nodes", kernel.nodes},
                         {"place", kernel.place},
                         {"method", kernel.method},
                         {"flops", to_json(kernel.flops)},
                         {"bytes", to_json(kernel.bytes)},
                         {"refusal", kernel.refusal}});
    }
    report["plans"].push_back({{"device", plan.device},
                               {"entry", plan.entry},
                               {"target", plan.target},
                               {"arena_bytes", to_json(plan.arena_bytes)},
                               {"kernels", kernels}});
    if (!plan.residence.empty()) report["plans"].back()["resident"] = plan.residence;
  }
  const codegen::Compilation& compilation = generation.compilation();
  report["schedule"] = Json::parse(
      schedule_text(compilation.wanted, generation.model(), generation.options(), &compilation.offers));
  return report.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

/// For a quoted label, in which Graphviz reads both backslashes and HTML entities.
std::string dot_text(const std::string& text) {
  constexpr std::size_t longest = 200;
  std::string escaped;
  for (const char character : printable(text.substr(0, longest))) {
    if (character == '"' || character == '\\') escaped += '\\';
    escaped += character == '&' ? std::string("&amp;") : std::string(1, character);
  }
  return escaped;
}

std::string dot_label(const KernelSummary& kernel) {
  constexpr std::size_t most_nodes = 12;
  std::string label = kernel.place.empty() ? "" : "[" + kernel.place + "]\\n";
  for (std::size_t position = 0; position < std::min(kernel.nodes.size(), most_nodes); ++position) {
    label += dot_text(kernel.nodes[position]) + "\\n";
  }
  if (kernel.nodes.size() > most_nodes)
    label += fmt::format("and {} more\\n", kernel.nodes.size() - most_nodes);
  return label +
         fmt::format("FLOPs: {}\\nbytes: {}", dot_text(kernel.flops.text), dot_text(kernel.bytes.text));
}

std::string dot_cluster(const EntrySummary& plan) {
  const std::string prefix = plan.device + "_" + plan.entry;
  std::string text =
      fmt::format("  subgraph cluster_{} {{\n    label=\"{} {}\";\n", prefix, plan.device, plan.entry);
  const auto port = [&](const ir::Buffer& buffer) {
    std::string id = fmt::format("{}_port_{}", prefix, buffer.id);
    text += fmt::format("    {} [shape=ellipse, label=\"{}\"];\n", id, dot_text(buffer.name));
    return id;
  };
  std::unordered_map<const ir::Buffer*, std::vector<std::string>> sources;
  for (std::size_t number = 0; number < plan.kernels.size(); ++number) {
    const KernelSummary& kernel = plan.kernels[number];
    const std::string id = fmt::format("{}_{}", prefix, number);
    text += fmt::format("    {} [label=\"{}\"];\n", id, dot_label(kernel));
    for (const ir::Buffer* buffer : kernel.reads) {
      if (buffer->role == ir::Role::input && !sources.contains(buffer)) sources[buffer] = {port(*buffer)};
      for (const std::string& source : sources[buffer]) text += fmt::format("    {} -> {};\n", source, id);
    }
    for (const ir::Buffer* buffer : kernel.writes) {
      sources[buffer].push_back(id);
      if (buffer->role != ir::Role::output) continue;
      const std::string output = port(*buffer);
      text += fmt::format("    {} -> {};\n", id, output);
    }
  }
  return text + "  }\n";
}

std::string as_dot(const codegen::Generation& generation, const Plans& plans) {
  const codegen::Description& description = generation.description();
  std::string text = fmt::format("digraph \"{}\" {{\n  node [shape=box];\n", description.name);
  for (const EntrySummary& plan : plans) text += dot_cluster(plan);
  return text + "}\n";
}

}  // namespace

void inspect(const Job& job) {
  const codegen::Compilation& compilation = job.generation.compilation();
  Plans plans;
  for (const codegen::Device device : {codegen::Device::cpu, codegen::Device::cuda}) {
    if (!compilation.has(device)) continue;
    for (const codegen::EntryPoint& entry : compilation.entries) {
      plans.push_back(summarize(entry, device, requested_sizes(job)));
      plans.back().target = describe(compilation.target, device);
    }
  }
  print_result((job.request.json ? as_json : job.request.dot ? as_dot : as_text)(job.generation, plans));
}

}  // namespace onnx2cpp::cli
