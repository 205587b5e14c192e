#pragma once

#include <string>

#include "codegen/options.hpp"
#include "rmodel/graph/rmodel.hpp"

namespace onnx2cpp {

/// Writes the model's header to `path`, and the other files that the options ask for.
/// Throws Error if the model or the options are refused, and then no file has changed.
void generate(const RModel& model, const std::string& path, const Options& options = {});

}  // namespace onnx2cpp
