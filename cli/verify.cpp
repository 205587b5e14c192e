#include <algorithm>

#include "cli/calls.hpp"
#include "cli/data_sets.hpp"
#include "cli/dump.hpp"
#include "cli/terminal.hpp"
#include "cli/trace.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::cli {
namespace {

/// More than one tile of rows at any SIMD width, and then some.
constexpr std::int64_t many_rows = 261;

/// Small sizes reach only the kernels' last, partial tiles, so a cheap model also runs at a larger one.
std::optional<Sample> larger_sample(const Job& job, const Sample& small) {
  constexpr std::int64_t most_per_row = 256;
  if (small.dims.size() != 1 || requested_sizes(job).front()) return std::nullopt;
  for (const TensorData& input : small.inputs) {
    if (input.size() > most_per_row * small.dims.front()) return std::nullopt;
  }
  try {
    Sample sample = seeded_sample(job.generation.description(), {many_rows});
    sample.random = {small.random.seed, small.random.call + 1};
    sample.expected = interpret_sample(job.generation.compilation().reference, sample);
    return sample;
  } catch (const Error&) {
    return std::nullopt;  // The model doesn't take that size.
  }
}

std::vector<Sample> samples_for(const Job& job) {
  if (!job.request.data.empty()) return read_samples(job, true);
  std::vector<Sample> samples{find_sample(job)};
  if (auto larger = larger_sample(job, samples.front())) samples.push_back(std::move(*larger));
  return samples;
}

harness::Plan plan_for(const Job& job, const std::vector<Sample>& samples) {
  harness::Plan plan{harness::Task::verify};
  for (const Sample& sample : samples) plan.calls.push_back(run_call(job, sample));
  const codegen::Compilation& compilation = job.generation.compilation();
  if (compilation.bits_per_symbol != 0 && job.request.data.empty()) {
    for (const float scale : {256.0F, 0.0F}) {
      if (scale == 0 && compilation.demap_mismatch) continue;
      Sample sample = demap_sample(many_rows, scale);
      sample.expected =
          interpret_sample(compilation.entries.back().schedules.begin()->second.program, sample);
      plan.calls.push_back(demap_call(job, sample));
    }
  }
  return plan;
}

/// The report has a line for each call, followed by an indented line for each output.
std::size_t first_failed_call(const std::string& report) {
  std::size_t calls = 0;
  for (std::size_t start = 0; start < report.size();) {
    const std::size_t end = std::min(report.find('\n', start), report.size());
    const std::string_view line = std::string_view(report).substr(start, end - start);
    if (!line.starts_with(' ')) ++calls;
    if (line.starts_with(' ') && line.find(": MISMATCH") != std::string_view::npos) break;
    start = end + 1;
  }
  return calls - 1;
}

}  // namespace

void verify(const Job& job) {
  const std::vector<Sample> samples = samples_for(job);
  const bool dumps = !job.request.dump.empty();
  harness::Plan results;
  const Outcome outcome = build_and_run(job, "verify", plan_for(job, samples), dumps ? &results : nullptr);
  print_result(outcome.output);
  if (dumps) dump_tensors(job, samples, results);
  const bool matches = outcome.status == 0;
  const std::size_t traced = matches ? 0 : first_failed_call(outcome.output);
  try {
    if (job.request.options.precision == Precision::fp16 && traced < samples.size()) {
      print_result(trace_error_growth(job, samples[traced]) + "\n");
    } else if (!matches && traced < samples.size()) {
      print_result(trace_divergence(job, samples[traced]) + "\n");
    }
  } catch (const Error& error) {
    print_message(std::string("The intermediate tensors can't be compared: ") + error.what());
  }
  if (!matches) {
    fail("{}: the compiled model doesn't match {}", job.request.model,
         job.request.data.empty() ? "the interpreter" : "the data");
  }
}

}  // namespace onnx2cpp::cli
