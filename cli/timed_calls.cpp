#include "cli/timed_calls.hpp"

#include <fmt/core.h>

#include "cli/calls.hpp"
#include "cli/data_sets.hpp"
#include "cli/terminal.hpp"

namespace onnx2cpp::cli {
namespace {

/// The interpreter is slow at sizes worth timing, so it runs only to find sizes that weren't given.
Sample sample_for(const Job& job) {
  if (!job.request.data.empty()) return read_samples(job, false).front();
  Sizes dims;
  for (const auto& size : requested_sizes(job)) {
    if (size) {
      dims.push_back(*size);
      continue;
    }
    Sample sample = find_sample(job);
    sample.expected.clear();
    if (!job.request.quiet) print_message("The free dimensions get small trial values; --size sets yours.");
    return sample;
  }
  return seeded_sample(job.generation.description(), dims);
}

std::string json_members(const Job& job, const Sizes& dims) {
  const codegen::Description& description = job.generation.description();
  std::string sizes;
  for (std::size_t position = 0; position < dims.size(); ++position) {
    sizes += fmt::format("{}{}: {}", position == 0 ? "" : ", ",
                         codegen::json_string(description.dimensions[position]), dims[position]);
  }
  return fmt::format(R"("name": "{}", "device": "{}", "sizes": {{{}}},)", description.name,
                     job.request.on_cuda ? "cuda" : "cpu", sizes);
}

}  // namespace

std::vector<harness::PlannedCall> timed_calls(const Job& job) {
  const Sample sample = sample_for(job);
  std::vector<harness::PlannedCall> calls{run_call(job, sample)};
  if (job.request.json) calls.back().label = json_members(job, sample.dims);
  if (job.generation.description().bits_per_symbol != 0) {
    const std::int64_t symbols = sample.inputs.front().shape().front();
    const float scale = job.generation.description().demap_needs_scale ? 256 : 0;
    calls.push_back(demap_call(job, demap_sample(symbols, scale)));
    if (job.request.json) calls.back().label = fmt::format(R"("symbols": {},)", symbols);
  }
  return calls;
}

}  // namespace onnx2cpp::cli
