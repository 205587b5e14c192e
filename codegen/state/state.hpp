#pragma once

#include <cstddef>
#include <vector>

#include "codegen/options.hpp"
#include "rmodel/ir/program.hpp"
#include "runtime/state/layout.hpp"

// --state. Inside, a program keeps such tensors as its last inputs and outputs, and the session supplies
// them.
namespace onnx2cpp::codegen {

using onnx2cpp_runtime::StateUpdate;

struct KeptTensor {
  ir::Port input;  ///< As the model has it, however it is stored.
  ir::Shape next_shape;
  StateUpdate update = StateUpdate::anew;
  std::size_t growing_axis = 0;
};

struct KeptState {
  std::vector<KeptTensor> tensors;
  /// The free dimensions that only the state has, each with its value in a first call. They follow those
  /// that a call states.
  std::vector<ir::DerivedDim> own_dims;

  bool empty() const { return tensors.empty(); }
};

/// Puts the state's inputs and outputs last, in the order of the options. Throws Error for a name that isn't
/// one.
void move_state_last(Graph& graph, const Options& options);

/// Throws Error if an output can't be its input's next value.
KeptState state_of(const ir::Program& whole, std::size_t count);

/// The program as a caller sees it: without the state's ports and dimensions, and starting from zeros.
ir::Program first_call(ir::Program whole, const KeptState& state);

/// Has the program write only what changes, of each tensor where it can tell, and notes that in the state.
void update_in_place(ir::Program& whole, KeptState& state);

}  // namespace onnx2cpp::codegen
