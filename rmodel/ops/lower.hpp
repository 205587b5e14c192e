#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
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
  /// The channels in a block of ONNX Runtime's nchwc operators, where the file doesn't tell (--nchwc-block).
  std::optional<int> nchwc_block{};
  /// Whether the stored weights become trained data, as Lineage has it (--swappable).
  bool is_swappable = false;
};

/// Lets a caller give inputs and outputs other types than the model's own.
struct PortConversions {
  /// Declares an input of any type through `declare`, and gives it in the model's type.
  std::function<ir::Tensor(ir::Builder&, const ValueInfo&, const std::function<ir::Tensor(DType)>& declare)>
      input;
  std::function<ir::Tensor(ir::Builder&, const std::string& name, const ir::Tensor&)> output;
};

/// Builds the operators of a model of plain tensors on some that stand for its inputs, and gives its outputs.
/// Unsupported operators are all listed in one Error.
std::vector<ir::Tensor> lower_graph(ir::Builder& builder, const RModel& model,
                                    const std::vector<ir::Tensor>& inputs, const LowerOptions& options = {});

/// The whole model with its own signature. Needs a current ir::Context.
ir::Program lower(const RModel& model, const LowerOptions& options = {},
                  const PortConversions& conversions = {});

}  // namespace onnx2cpp::ops
