#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "rmodel/graph/rmodel.hpp"
#include "rmodel/ir/builder.hpp"

namespace onnx2cpp::ops {

class OperatorTable;

struct LowerOptions {
  /// By tensor name: a bound on a size that depends on data, where the model gives none (--max).
  std::map<std::string, std::int64_t> max_sizes;
  /// The user's own operators, or null.
  const OperatorTable* custom_operators = nullptr;
};

/// Declares the model's free dimensions, in the order of `run`'s arguments, and gives its inputs' shapes.
std::vector<ir::Shape> declare_dimensions(ir::Builder& builder, const RModel& model);

/// Builds the model's operators on tensors that stand for its inputs, and gives its outputs.
/// Unsupported operators are all listed in one Error.
std::vector<ir::Tensor> lower_graph(ir::Builder& builder, const RModel& model,
                                    const std::vector<ir::Tensor>& inputs, const LowerOptions& options = {});

/// The whole model with its own signature. Needs a current ir::Context.
ir::Program lower(const RModel& model, const LowerOptions& options = {});

}  // namespace onnx2cpp::ops
