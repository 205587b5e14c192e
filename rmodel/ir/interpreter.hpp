#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "rmodel/graph/tensor_data.hpp"
#include "rmodel/ir/program.hpp"

namespace onnx2cpp::ir {

/// Sees each buffer just after a step has written it.
using Observer = std::function<void(const Step&, const Buffer&, const TensorData&)>;

/// What a session's random numbers follow from.
struct RandomState {
  std::uint64_t seed = 0;
  std::uint64_t call = 1;  ///< The first is 1.
};

/// Runs a program: the reference for generated code. Inputs and outputs have the types and true shapes of
/// the ports' buffers. Throws Error for a failed check or an index out of range.
std::vector<TensorData> interpret(const Program& program, const std::vector<std::int64_t>& free_dims,
                                  const std::vector<TensorData>& inputs, const Observer& observer = {},
                                  const RandomState& random = {});

/// Runs steps that have static shapes and read only constants and each other, and gives the wanted buffers.
std::vector<TensorData> fold(const std::vector<Step>& steps, const std::vector<const Buffer*>& wanted);

/// The value of an entry size of the program, given its free dimensions.
std::int64_t evaluate_size(const Program& program, const std::vector<std::int64_t>& free_dims, Expr size);

}  // namespace onnx2cpp::ir
