#pragma once

#include <vector>

#include "cli/samples.hpp"

namespace onnx2cpp::cli {

/// The folder of --data, or each test_data_set_N inside it.
std::vector<Sample> read_samples(const Job& job, bool with_expected);

}  // namespace onnx2cpp::cli
