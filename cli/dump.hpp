#pragma once

#include <vector>

#include "cli/harness/plan.hpp"
#include "cli/samples.hpp"

namespace onnx2cpp::cli {

/// Writes the samples' inputs and the compiled model's outputs as .npy files, in the folder of --dump. In
/// `results` the harness has put those outputs in the place of the expected ones.
void dump_tensors(const Job& job, const std::vector<Sample>& samples, const harness::Plan& results);

}  // namespace onnx2cpp::cli
