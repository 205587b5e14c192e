#pragma once

#include <cstddef>
#include <cstdint>

#include "rmodel/graph/rmodel.hpp"

// What a model may hold. docs/limits.md states the same figures.
namespace onnx2cpp::limits {

constexpr std::size_t rank = 32;
/// In all graphs together, after local functions are expanded.
constexpr std::size_t nodes = 250'000;
/// A sequence that grows node by node. Each node copies the list, so the time is quadratic.
constexpr std::size_t inserted_tensors = 16'384;
/// Subgraphs inside subgraphs; and, counted together with those, calls inside local functions.
constexpr std::size_t nesting = 64;
/// One declared axis, and the elements of one input or stored tensor.
constexpr std::int64_t elements = std::int64_t{1} << 40;
constexpr int opset = 29;
/// Of ai.onnx.ml.
constexpr int ml_opset = 5;

}  // namespace onnx2cpp::limits

namespace onnx2cpp {

/// Throws Error if the graph and its subgraphs exceed the limits. Afterwards it is safe to recurse over them.
void check_limits(const Graph& graph);

}  // namespace onnx2cpp
