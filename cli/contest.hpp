#pragma once

#include "cli/build_folder.hpp"
#include "cli/commands.hpp"

namespace onnx2cpp::cli {

/// A model under one schedule, as far as a search needs to know it. It outlives its generation.
struct Candidate {
  /// A decision that could be otherwise.
  struct Option {
    codegen::Question question;
    std::int64_t value;
    std::int64_t usual;
    std::vector<std::int64_t> legal;
    std::size_t call;
    std::vector<std::size_t> kernels;  ///< Whose time it bears on.
  };

  std::size_t number;
  codegen::SavedSchedule schedule;                           ///< Without the decisions that don't apply.
  std::vector<std::vector<std::vector<std::string>>> nodes;  ///< By call and kernel.
  std::vector<Option> options;
};

/// Builds a model under several schedules, with marks, for the harness to time side by side.
class Contest {
 public:
  Contest(const Job& job, harness::Task task, std::vector<harness::PlannedCall> calls);

  /// Generates its sources.
  Candidate enter(const codegen::SavedSchedule& schedule);
  /// Writes the plan for these candidates, and deals those that are new out to that many libraries.
  /// Returns the plan's identity.
  std::string prepare(const std::vector<std::size_t>& numbers, int turns, std::size_t libraries);
  BuildFolder& folder() { return folder_; }

 private:
  const Job& job_;
  BuildFolder folder_;
  harness::Plan plan_;
  std::vector<harness::Entrant> entrants_;  ///< By number.
  std::vector<BuildFolder::Sources> sources_;
  std::size_t libraries_ = 0;
};

}  // namespace onnx2cpp::cli
