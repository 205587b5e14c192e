#include "cli/contest.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "cli/kernel_summary.hpp"
#include "cli/terminal.hpp"
#include "codegen/text/text.hpp"
#include "runtime/checksum.hpp"

namespace onnx2cpp::cli {
namespace {

harness::KernelTime description_of(const KernelSummary& kernel, bool as_json) {
  constexpr std::size_t most_listed = 4;
  std::vector<std::string> names;
  for (const std::string& node : kernel.nodes) {
    if (as_json || names.size() < most_listed)
      names.push_back(as_json ? codegen::json_string(node) : printable(node));
  }
  if (names.size() < kernel.nodes.size())
    names.push_back(fmt::format("and {} more", kernel.nodes.size() - names.size()));
  const std::string list = codegen::join(names);
  return {as_json        ? fmt::format(R"("nodes": [{}], "method": "{}",)", list, kernel.method)
          : list.empty() ? "(a copy)"
                         : list,
          static_cast<double>(kernel.flops.value.value_or(0)),
          static_cast<double>(kernel.bytes.value.value_or(0)), kernel.is_swept ? 1U : 0U};
}

// The kernel that has the step, or else the first with its node. A layout bears on the readers too.
std::vector<std::size_t> kernels_for(const codegen::Question& question, const codegen::Offer& offer,
                                     const std::vector<KernelSummary>& kernels) {
  std::vector<std::size_t> found;
  const auto add_all = [&](const auto& holds) {
    for (std::size_t number = 0; number < kernels.size(); ++number) {
      if (holds(kernels[number])) found.push_back(number);
    }
  };
  add_all([&](const KernelSummary& kernel) { return std::ranges::count(kernel.results, offer.result) != 0; });
  if (found.empty())
    add_all(
        [&](const KernelSummary& kernel) { return std::ranges::count(kernel.nodes, question.node) != 0; });
  found.resize(std::min<std::size_t>(found.size(), 1));
  if (question.device == "any")
    add_all([&](const KernelSummary& kernel) { return std::ranges::count(kernel.reads, offer.result) != 0; });
  return found;
}

}  // namespace

Contest::Contest(const Job& job, harness::Task task, std::vector<harness::PlannedCall> calls)
    : job_(job), folder_(job.request), plan_{task, std::move(calls)} {
  folder_.add_program(task == harness::Task::tune ? "tune" : "profile", "cli/harness/race.cpp");
}

Candidate Contest::enter(const codegen::SavedSchedule& schedule) {
  const codegen::Device device = job_.request.on_cuda ? codegen::Device::cuda : codegen::Device::cpu;
  Candidate candidate{entrants_.size(), schedule};
  Options options = job_.request.options;
  options.name = fmt::format("candidate_{}", candidate.number);
  options.weights = options.name + ".weights";  // Compilers read a small header faster.
  options.backend = job_.request.on_cuda ? Backend::cuda : Backend::cpu;
  options.oai_demapper = false;
  options.dump_after.clear();
  const codegen::Generation generation(job_.source, options, {true, true, schedule});
  const codegen::Compilation& compilation = generation.compilation();
  sources_.push_back(folder_.add_model(generation));
  harness::Entrant& entrant =
      entrants_.emplace_back(harness::Entrant{options.name, "", sources_.back().weights});

  for (std::size_t call = 0; call < plan_.calls.size(); ++call) {
    const std::vector<std::optional<std::int64_t>> sizes(plan_.calls[call].dims.begin(),
                                                         plan_.calls[call].dims.end());
    const EntrySummary summary = summarize(compilation.entries.at(call), device, sizes);
    entrant.timings.emplace_back();
    candidate.nodes.emplace_back();
    for (const KernelSummary& kernel : summary.kernels) {
      entrant.timings.back().kernels.push_back(
          description_of(kernel, plan_.task == harness::Task::profile_json));
      candidate.nodes.back().push_back(kernel.nodes);
    }
    for (const auto& [question, offer] : compilation.offers) {
      if (question.entry != summary.entry) continue;
      std::vector<std::size_t> kernels = kernels_for(question, offer, summary.kernels);
      if (!kernels.empty())
        candidate.options.push_back(
            {question, offer.value, offer.usual, offer.legal, call, std::move(kernels)});
    }
  }
  std::erase_if(candidate.schedule.decisions, [&](const auto& decision) {
    const auto offer = compilation.offers.find(decision.first);
    const bool is_ours = decision.first.device == "any" || decision.first.device == device_name(device);
    return is_ours && (offer == compilation.offers.end() || offer->second.value != decision.second);
  });
  return candidate;
}

std::string Contest::prepare(const std::vector<std::size_t>& numbers, int turns, std::size_t libraries) {
  std::map<std::size_t, std::string> parts;
  std::size_t dealt = 0;
  std::uint64_t identity = 0;
  plan_.entrants.clear();
  for (const std::size_t number : numbers) {
    harness::Entrant& entrant = entrants_[number];
    if (entrant.library.empty()) {
      const std::size_t part = libraries_ + dealt++ % libraries;
      entrant.library = fmt::format("libpart_{}.so", part);
      parts.try_emplace(part, "#include \"cli/harness/probes.hpp\"\n").first->second +=
          fmt::format("#include \"{}\"\n", sources_[number].to_compile.front());
    }
    plan_.entrants.push_back(entrant);
    identity = onnx2cpp_runtime::checksum(sources_[number].fingerprint.data(),
                                          sources_[number].fingerprint.size(), identity);
  }
  for (const auto& [part, source] : parts) {
    folder_.add({{fmt::format("part_{}.cpp", part), source}});
    folder_.add_library(fmt::format("libpart_{}.so", part), {fmt::format("part_{}.cpp", part)});
  }
  libraries_ += parts.size();
  plan_.turns = static_cast<std::uint64_t>(turns);
  for (const harness::PlannedCall& call : plan_.calls)
    identity = onnx2cpp_runtime::checksum(call.label.data(), call.label.size(), identity);
  plan_.identity = fmt::format("{:016x}", identity);
  folder_.add_plan(plan_);
  return plan_.identity;
}

}  // namespace onnx2cpp::cli
