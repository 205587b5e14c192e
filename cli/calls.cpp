#include "cli/calls.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "cli/build_folder.hpp"
#include "cli/harness/comparison.hpp"
#include "cli/terminal.hpp"
#include "rmodel/graph/packing.hpp"

namespace onnx2cpp::cli {
namespace {

std::string bytes_of(const TensorData& data) {
  const std::vector<std::byte> packed = pack(data);
  return {reinterpret_cast<const char*>(packed.data()), packed.size()};
}

harness::PlannedCall call_with(const Sample& sample, const std::string& label) {
  harness::PlannedCall call{.label = printable(label), .dims = {sample.dims.begin(), sample.dims.end()}};
  for (const TensorData& input : sample.inputs) call.inputs.push_back(bytes_of(input));
  call.absent.assign(sample.absent.begin(), sample.absent.end());
  return call;
}

// Of an output that is dequantized after sums of products; else 0. Ours are exact where a reference's floats
// round, so a near tie may fall the other way.
double quantization_step(const Graph& graph, const std::string& output) {
  const auto sums = [](const ROperator& node) {
    return node.type == "Conv" || node.type == "Gemm" || node.type == "MatMul";
  };
  const auto writer_of = [&](const std::string& name) {
    return std::ranges::find(graph.operators, std::vector{name}, &ROperator::outputs);
  };
  const std::set<std::string> moves{"Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"};
  auto writer = writer_of(output);
  for (std::size_t left = moves.size();
       left > 0 && writer != graph.operators.end() && moves.contains(writer->type); --left)
    writer = writer_of(writer->inputs.at(0));
  if (writer == graph.operators.end() || writer->type != "DequantizeLinear" ||
      std::ranges::none_of(graph.operators, sums))
    return 0;
  const auto scale = graph.initializers.find(writer->inputs.at(1));
  const bool is_one_float = scale != graph.initializers.end() && scale->second.size() == 1 &&
                            scale->second.type() == DType::float32;
  return is_one_float ? std::abs(scale->second.at<float>(0)) : 0;
}

harness::Output output_for(const codegen::Description::Tensor& port, const Job& job) {
  const Request& request = job.request;
  harness::Output output{printable(port.name), static_cast<int>(port.type), bit_width(port.type)};
  for (const codegen::Description::Axis& axis : port.shape) {
    output.counts.push_back(axis.kind == codegen::Description::Axis::Kind::count ? axis.value : -1);
  }
  // Two floats that match may round to neighbouring integers.
  const double rounding = request.options.int16.contains(port.name)
                              ? 1
                              : quantization_step(job.generation.model().graph, port.name);
  output.relative_tolerance = request.relative_tolerance.value_or(1e-3);
  output.absolute_tolerance = request.absolute_tolerance.value_or(rounding);
  output.tolerance_of_largest = request.absolute_tolerance ? 0 : 1e-5;
  return output;
}

}  // namespace

harness::PlannedCall run_call(const Job& job, const Sample& sample) {
  const codegen::Description& description = job.generation.description();
  harness::PlannedCall call =
      call_with(sample, "run on " + sample.origin + sizes_text(description, sample.dims));
  call.starts_anew = std::ranges::any_of(job.generation.compilation().state.own_dims,
                                         [](const ir::DerivedDim& own) { return own.value.is(0); });
  for (const codegen::Description::Tensor& port : description.outputs) {
    call.outputs.push_back(output_for(port, job));
    if (std::ranges::find(sample.interpreted, port.name) != sample.interpreted.end())
      call.outputs.back().name += ", against the interpreter";
  }
  for (std::size_t position = 0; position < sample.expected.size(); ++position) {
    const TensorData& expected = sample.expected[position];
    call.outputs[position].expected_shape.assign(expected.shape().begin(), expected.shape().end());
    call.outputs[position].expected = bytes_of(expected);
  }
  return call;
}

harness::PlannedCall demap_call(const Job& job, const Sample& sample) {
  harness::PlannedCall call = call_with(sample, fmt::format("demap on {} {}", sample.dims[0], sample.origin));
  call.is_demap = true;
  harness::Output& llrs = call.outputs.emplace_back(output_for({"llrs", DType::int16}, job));
  llrs.counts = {-1, -1};
  llrs.expected_shape = {call.dims[0],
                         static_cast<std::uint64_t>(job.generation.description().bits_per_symbol)};
  llrs.absolute_tolerance = 1 + 256 * job.request.absolute_tolerance.value_or(0);
  if (!sample.expected.empty()) llrs.expected = bytes_of(sample.expected[0]);
  return call;
}

bool match(const Job& job, const Sample& sample, const std::vector<TensorData>& outputs) {
  const harness::PlannedCall call = run_call(job, sample);
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    if (outputs[position].shape() != sample.expected[position].shape() ||
        harness::compare(call.outputs[position], bytes_of(outputs[position]).data()).mismatches != 0)
      return false;
  }
  return true;
}

Outcome build_and_run(const Job& job, const std::string& program, harness::Plan plan,
                      harness::Plan* results) {
  constexpr const char* results_file = "results.bin";
  BuildFolder folder(job.request);
  const BuildFolder::Sources sources = folder.add_model(job.generation);
  const std::string name = plan.name = job.generation.description().name;
  plan.weights = sources.weights;
  folder.add_library("lib" + name + ".so", sources.to_compile);
  folder.add_program(program, "cli/harness/main.cpp");
  folder.add_plan(std::move(plan));
  folder.build("compiling " + name);
  if (!job.request.keep.empty()) folder.copy_to(job.request.keep, job.source.source_files);
  Outcome outcome = folder.run_program(
      "running " + name, results != nullptr ? CommandLine{"", folder.path_of(results_file)} : CommandLine{});
  if (results != nullptr) *results = harness::decode(folder.read(results_file));
  return outcome;
}

}  // namespace onnx2cpp::cli
