#include "cli/trace.hpp"

#include <algorithm>
#include <cstdlib>
#include <set>
#include <span>

#include "cli/calls.hpp"
#include "cli/terminal.hpp"
#include "rmodel/ops/node_order.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::cli {
namespace {

/// An exposed tensor can't be fused away, so few are exposed at a time and the search narrows in rounds.
constexpr std::size_t probes_per_round = 32;

struct Layer {
  std::string tensor;
  std::string node;
};

struct Probe {
  std::size_t position;
  bool diverges = false;
  double error = 0;  ///< Relative to the tensor's largest value.
};

std::string text_of(const Layer& layer) {
  return printable(fmt::format("'{}', from {}", layer.tensor, layer.node));
}

/// The main graph's tensors that are computed at run time, in an order in which they can be.
std::vector<Layer> layers_of(const Job& job, const Sample& sample) {
  std::set<std::string> computed;
  interpret_sample(job.generation.compilation().reference, sample,
                   [&](const ir::Step&, const ir::Buffer& buffer, const TensorData&) {
                     if (buffer.elements.empty()) computed.insert(buffer.name);
                   });
  const Graph& graph = job.generation.model().graph;
  const ops::NodeOrder nodes(graph);
  std::vector<Layer> layers;
  for (const ROperator* node : nodes.order(graph)) {
    for (const std::string& output : node->outputs) {
      if (!output.empty() && computed.contains(output)) layers.push_back({output, ops::describe(*node)});
    }
  }
  if (layers.empty()) fail("the model computes none");
  return layers;
}

/// The request for a model that is already specialized, and has other outputs.
Request probing_request(const Job& job) {
  Request request = job.request;
  request.keep.clear();
  const Options& given = job.request.options;
  request.options = {.name = given.name,
                     .max_sizes = given.max_sizes,
                     .demapper = false,
                     .precision = given.precision,
                     .backend = given.backend,
                     .gemm = given.gemm,
                     .weights = given.weights,
                     .c_api = true,
                     .custom_ops = given.custom_ops,
                     .convolution = given.convolution,
                     .nchwc_block = given.nchwc_block,
                     .targets = given.targets,
                     .sizes = given.sizes,
                     .isa = given.isa};
  for (const ValueInfo& input : job.generation.model().graph.inputs) {
    if (const auto found = given.int16.find(input.name); found != given.int16.end())
      request.options.int16.insert(*found);
  }
  return request;
}

/// Measures evenly spread layers, the last among them.
std::vector<Probe> probe(const Job& job, Sample sample, std::span<const Layer> layers) {
  const std::size_t count = std::min(layers.size(), probes_per_round);
  RModel model = job.generation.model();
  model.graph.outputs.clear();
  std::vector<Probe> probes;
  for (std::size_t number = 1; number <= count; ++number) {
    probes.push_back({number * layers.size() / count - 1});
    model.graph.outputs.push_back({layers[probes.back().position].tensor});
  }
  for (const auto& [input, output] : job.request.options.states) model.graph.outputs.push_back({output});
  const Request request = probing_request(job);
  const codegen::Generation generation(model, request.options);
  const Job probing{request, model, generation};
  sample.random = first_random_state(job);
  sample.expected = interpret_sample(generation.compilation().reference, sample);
  std::string report =
      build_and_run(probing, "trace", {harness::Task::trace, {run_call(probing, sample)}}).output;
  char* next = report.data();
  for (Probe& result : probes) {
    result.diverges = std::strtod(next, &next) != 0;
    result.error = std::strtod(next, &next);
  }
  return probes;
}

/// The layers after the previous probe, up to and with the chosen one.
std::span<const Layer> narrowed(std::span<const Layer> layers, const std::vector<Probe>& probes,
                                std::size_t chosen) {
  return layers.first(probes[chosen].position + 1).subspan(chosen == 0 ? 0 : probes[chosen - 1].position + 1);
}

/// What follows where the tensors are right once they are exposed.
std::string conclusion(const Job& job, const Sample& sample) {
  constexpr const char* fused =
      "the fault is in onnx2cpp's code or in the compiler, and needs the tensors fused.";
  if (job.request.data.empty()) return fmt::format("So {}", fused);
  if (match(job, sample, interpret_sample(job.generation.compilation().reference, sample)))
    return fmt::format("The interpreter matches the data, so {}", fused);
  return "The interpreter misses the expected values too, but that doesn't clear onnx2cpp: the two share "
         "each "
         "operator's definition. In Python, onnx2cpp.first_difference checks those against ONNX Runtime.";
}

}  // namespace

std::string trace_divergence(const Job& job, const Sample& sample) {
  const std::vector<Layer> all = layers_of(job, sample);
  std::span<const Layer> suspects = all;
  for (bool is_first_round = true; is_first_round || suspects.size() > 1; is_first_round = false) {
    const std::vector<Probe> probes = probe(job, sample, suspects);
    const auto found =
        std::find_if(probes.begin(), probes.end(), [](const Probe& result) { return result.diverges; });
    if (found == probes.end() && !is_first_round) break;
    if (found == probes.end()) {
      return fmt::format(
          "Compiled with {} of its {} as outputs, the model agrees with the interpreter on each. {}",
          probes.size(), counted(all.size(), "tensor"), conclusion(job, sample));
    }
    suspects = narrowed(suspects, probes, static_cast<std::size_t>(found - probes.begin()));
  }
  return fmt::format("The first tensor that diverges from the interpreter is {}.", text_of(suspects.back()));
}

std::string trace_error_growth(const Job& job, const Sample& sample) {
  const std::vector<Layer> all = layers_of(job, sample);
  std::span<const Layer> suspects = all;
  double before = 0;
  double after = 0;
  do {
    const std::vector<Probe> probes = probe(job, sample, suspects);
    // Against the largest error so far, so that a side branch doesn't make the next layer look bad.
    double level = before;
    std::size_t steepest = probes.size() - 1;
    after = before;
    for (std::size_t position = 0; position < probes.size(); ++position) {
      if (probes[position].error - level > after - before) {
        steepest = position;
        before = level;
        after = probes[position].error;
      }
      level = std::max(level, probes[position].error);
    }
    if (after == 0) return "No tensor differs from fp32.";
    suspects = narrowed(suspects, probes, steepest);
  } while (suspects.size() > 1);
  return fmt::format("The error against fp32 grows most at {}: from {:.2g} to {:.2g} of the largest value.",
                     text_of(suspects.back()), before, after);
}

}  // namespace onnx2cpp::cli
