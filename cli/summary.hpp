#pragma once

#include <string>

#include "codegen/generate/generation.hpp"

// Indented lines about a compiled model, for people.
namespace onnx2cpp::cli {

std::string signature_text(const codegen::Description& description);
std::string kernel_counts_text(const codegen::Compilation& compilation);
/// Empty if all of the schedule file is followed.
std::string lapsed_decisions_text(const codegen::Compilation& compilation);
std::string linking_text(const codegen::Emission& emission, const Options& options);

}  // namespace onnx2cpp::cli
