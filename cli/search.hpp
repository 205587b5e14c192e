#pragma once

#include <set>

#include "cli/contest.hpp"

// A compiler needs seconds for each candidate, so one candidate tries a change in every kernel at once, and
// the kernels' own times tell which of the changes have paid.

namespace onnx2cpp::cli {

using Timings = std::vector<harness::Timing>;

class Search {
 public:
  /// The base with an untried change in each kernel that has one left. Empty if none has.
  /// `times` are the base's, or null if it has none yet.
  std::optional<codegen::SavedSchedule> vary(const Candidate& base, const Timings* times);

  /// Notes which kernels of a variation have gained on the base's, in one race.
  void learn(const Candidate& base, const Timings& base_times, const Candidate& varied, const Timings& times);
  /// The base with the best changes since the last time, if any has gained.
  std::optional<codegen::SavedSchedule> combine(const Candidate& base);

 private:
  struct Gain {
    double us;
    std::size_t call;
    std::set<std::size_t> kernels;  ///< Of the base.
    codegen::Decisions changes;
  };

  std::set<std::pair<codegen::Question, std::int64_t>> tried_;
  std::vector<Gain> gains_;
};

}  // namespace onnx2cpp::cli
