#pragma once

#include "rmodel/ir/machine.hpp"
#include "rmodel/ir/program.hpp"

// What each primitive that computes does to the buffers of a Machine.
namespace onnx2cpp::ir {

void execute(Machine& machine, const Map& map);
/// Sums and products of floats are formed in float64. So are those of a MatMul.
void execute(Machine& machine, const Reduce& reduce);
void execute(Machine& machine, const Scatter& scatter);
void execute(Machine& machine, const MatMul& product);
void execute(Machine& machine, const Call& call);

}  // namespace onnx2cpp::ir
