#pragma once

#include <string>

#include "cli/samples.hpp"

// Finds where compiled code departs from the interpreter, by building the model again with intermediate
// tensors as its outputs. Each gives a sentence for the user.
namespace onnx2cpp::cli {

std::string trace_divergence(const Job& job, const Sample& sample);
std::string trace_error_growth(const Job& job, const Sample& sample);

}  // namespace onnx2cpp::cli
