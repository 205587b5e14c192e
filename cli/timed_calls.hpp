#pragma once

#include "cli/commands.hpp"
#include "cli/harness/plan.hpp"

namespace onnx2cpp::cli {

/// One for each entry point, on the inputs of --data or on seeded ones.
std::vector<harness::PlannedCall> timed_calls(const Job& job);

}  // namespace onnx2cpp::cli
