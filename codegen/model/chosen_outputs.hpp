#pragma once

#include <string>
#include <vector>

#include "codegen/options.hpp"
#include "rmodel/graph/rmodel.hpp"

// What --outputs does, and when a refusal advises it.
namespace onnx2cpp::codegen {

/// The inputs, initializers and results of the graph itself, without those of its subgraphs.
std::vector<std::string> tensor_names(const Graph& graph);

/// Makes these tensors the graph's outputs, unless there are none. Its inputs stay.
void choose_outputs(Graph& graph, const std::vector<std::string>& names);

/// A sentence with an --outputs under which a refused model can be lowered. Empty if none is found.
std::string outputs_advice(const RModel& model, const Options& options);

}  // namespace onnx2cpp::codegen
