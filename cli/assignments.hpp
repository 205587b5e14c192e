#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "cli/request.hpp"

// The values of --shape, --const and their like. Wrong syntax is a UsageError. Whether the names exist is
// checked where the options are applied.
namespace onnx2cpp::cli {

/// Returns the files that constants were read from.
std::vector<std::string> apply_assignments(const Assignments& assignments, const Graph& graph,
                                           Options& options);

/// Each text is NAME=N.
std::map<std::string, std::int64_t> read_sizes(const char* option, const std::vector<std::string>& texts);

}  // namespace onnx2cpp::cli
