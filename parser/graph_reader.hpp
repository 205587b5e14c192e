#pragma once

#include "parser/tensor_reader.hpp"
#include "rmodel/graph/rmodel.hpp"

namespace onnx {
class ModelProto;
}

namespace onnx2cpp::parser {

/// The model's graph, with each call of a local function replaced by that function's body.
Graph read_main_graph(const onnx::ModelProto& model, TensorReader& tensors);

}  // namespace onnx2cpp::parser
