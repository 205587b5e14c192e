#include "cli/search.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <utility>

namespace onnx2cpp::cli {
namespace {

using codegen::Knob;
using Nodes = std::vector<std::string>;

// Smaller differences are mostly the noise of timing, and of where the linker has put a loop.
constexpr double least_kernel_gain = 0.03;
constexpr double least_share_of_call = 0.002;

// The order of trying: near values before far ones, and the knobs that most often pay before the others.
std::ptrdiff_t lateness(const Candidate::Option& option, std::int64_t value) {
  const auto place = [&](std::int64_t wanted) {
    return std::ranges::find(option.legal, wanted) - option.legal.begin();
  };
  const std::ptrdiff_t distance = std::abs(place(value) - place(option.value));
  switch (option.question.knob) {
    case Knob::layout: return 7;
    case Knob::lane_axis: return value == 0 ? 8 : 4;
    case Knob::inlines:
    case Knob::vector:
    case Knob::strip:
    case Knob::groups: return 5;
    case Knob::fuses: return value == 1 ? 0 : 6;
    case Knob::in_place: return 3;
    default: return 2 * distance - 1;
  }
}

void decide(codegen::SavedSchedule& schedule, const Candidate::Option& option, std::int64_t value) {
  if (value == option.usual) {
    schedule.decisions.erase(option.question);
  } else {
    schedule.decisions[option.question] = value;
  }
}

/// Sorts the kernels of two builds into sets that do the same work. Those of the first are numbered first.
class Matching {
 public:
  Matching(const std::vector<Nodes>& first, const std::vector<Nodes>& second)
      : leaders_(first.size() + second.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
    std::map<Nodes, std::array<std::vector<std::size_t>, 2>> alike;
    for (std::size_t kernel = 0; kernel < leaders_.size(); ++kernel) {
      const bool is_first = kernel < first.size();
      alike[is_first ? first[kernel] : second[kernel - first.size()]].at(is_first ? 0 : 1).push_back(kernel);
    }
    std::map<std::string, std::size_t> holders;
    for (const auto& [nodes, sides] : alike) {
      if (sides[0].size() == sides[1].size()) {
        for (std::size_t next = 0; next < sides[0].size(); ++next) join(sides[0][next], sides[1][next]);
        continue;
      }
      for (const std::vector<std::size_t>& side : sides) {
        for (const std::size_t kernel : side) {
          for (const std::string& node : nodes.empty() ? Nodes{""} : nodes)
            join(holders.emplace(node, kernel).first->second, kernel);
        }
      }
    }
  }

  std::size_t set_of(std::size_t kernel) {
    while (leaders_[kernel] != kernel) kernel = leaders_[kernel] = leaders_[leaders_[kernel]];
    return kernel;
  }
  void join(std::size_t one, std::size_t other) { leaders_[set_of(other)] = set_of(one); }

 private:
  std::vector<std::size_t> leaders_;
};

}  // namespace

std::optional<codegen::SavedSchedule> Search::vary(const Candidate& base, const Timings* times) {
  std::vector<std::tuple<std::ptrdiff_t, const Candidate::Option*, std::int64_t>> changes;
  for (const Candidate::Option& option : base.options) {
    const auto matters = [&](std::size_t kernel) {
      const harness::Timing& timing = (*times)[option.call];
      return timing.kernels[kernel].us >= 2 * least_share_of_call * timing.us;
    };
    if (times != nullptr && std::ranges::none_of(option.kernels, matters)) continue;
    for (const std::int64_t value : option.legal) {
      if (value != option.value && !tried_.contains({option.question, value}))
        changes.emplace_back(lateness(option, value), &option, value);
    }
  }
  if (changes.empty()) return std::nullopt;
  std::ranges::sort(changes);
  codegen::SavedSchedule varied = base.schedule;
  std::set<std::pair<std::size_t, std::size_t>> taken;
  for (const auto& [order, option, value] : changes) {
    const std::size_t call = option->call;
    if (std::ranges::any_of(option->kernels, [&](std::size_t kernel) {
          return taken.contains({call, kernel});
        }))
      continue;
    for (const std::size_t kernel : option->kernels) taken.emplace(call, kernel);
    tried_.insert({{option->question, value}, {option->question, option->value}});
    decide(varied, *option, value);
  }
  return varied;
}

void Search::learn(const Candidate& base, const Timings& base_times, const Candidate& varied,
                   const Timings& times) {
  for (std::size_t call = 0; call < times.size(); ++call) {
    Matching matching(base.nodes[call], varied.nodes[call]);
    std::vector<std::pair<const Candidate::Option*, std::int64_t>> changes;
    for (const Candidate::Option& option : base.options) {
      const auto decided = varied.schedule.decisions.find(option.question);
      const std::int64_t value = decided != varied.schedule.decisions.end() ? decided->second : option.usual;
      if (option.call != call || value == option.value) continue;
      changes.emplace_back(&option, value);
      for (const std::size_t kernel : option.kernels) matching.join(option.kernels.front(), kernel);
    }
    std::map<std::size_t, Gain> sets;
    std::map<std::size_t, double> before;
    const std::size_t count = base.nodes[call].size();
    for (std::size_t kernel = 0; kernel < count; ++kernel) {
      const std::size_t set = matching.set_of(kernel);
      before[set] += base_times[call].kernels[kernel].us;
      sets[set].kernels.insert(kernel);
    }
    for (std::size_t kernel = 0; kernel < varied.nodes[call].size(); ++kernel)
      sets[matching.set_of(count + kernel)].us -= times[call].kernels[kernel].us;
    for (const auto& [option, value] : changes)
      sets[matching.set_of(option->kernels.front())].changes[option->question] = value;
    for (auto& [set, gain] : sets) {
      gain.us += before[set];
      gain.call = call;
      if (!gain.changes.empty() &&
          gain.us > std::max(least_kernel_gain * before[set], least_share_of_call * base_times[call].us))
        gains_.push_back(std::move(gain));
    }
  }
}

std::optional<codegen::SavedSchedule> Search::combine(const Candidate& base) {
  if (gains_.empty()) return std::nullopt;
  std::ranges::stable_sort(gains_, std::greater(), &Gain::us);
  codegen::Decisions changes;
  std::set<std::pair<std::size_t, std::size_t>> taken;
  for (const Gain& gain : std::exchange(gains_, {})) {
    if (std::ranges::none_of(gain.kernels, [&](std::size_t kernel) {
          return taken.contains({gain.call, kernel});
        })) {
      for (const std::size_t kernel : gain.kernels) taken.emplace(gain.call, kernel);
      changes.insert(gain.changes.begin(), gain.changes.end());
      continue;
    }
    // It may still gain on top of the better change.
    for (const auto& change : gain.changes) {
      if (!changes.contains(change.first)) tried_.erase(change);
    }
  }
  codegen::SavedSchedule combined = base.schedule;
  for (const Candidate::Option& option : base.options) {
    if (const auto change = changes.find(option.question); change != changes.end())
      decide(combined, option, change->second);
  }
  return combined;
}

}  // namespace onnx2cpp::cli
