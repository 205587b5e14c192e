#pragma once

#include <map>

#include "codegen/decisions/decisions.hpp"
#include "codegen/options.hpp"

// What `tune` saves and --schedule reads. docs/tuning.md gives the format.

namespace onnx2cpp::codegen {

struct SavedSchedule {
  std::vector<std::string> targets;
  std::map<std::string, std::int64_t> sizes;
  Decisions decisions;                ///< Those that differ from the usual ones.
  std::size_t unknown_decisions = 0;  ///< Of a file that another release wrote.
};

// In both, the model has the options' shapes, dims, constants and outputs applied.

/// Throws Error if the file is damaged, or is for another graph or other options.
SavedSchedule read_schedule(const std::string& path, const RModel& model, const Options& options);

/// With `offers`, it lists those in place of the decisions, each with its legal values.
std::string schedule_text(const SavedSchedule& schedule, const RModel& model, const Options& options,
                          const Offers* offers = nullptr);

}  // namespace onnx2cpp::codegen
