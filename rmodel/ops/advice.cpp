#include "rmodel/ops/advice.hpp"

#include <set>

#include "rmodel/ops/movement.hpp"

namespace onnx2cpp::ops {

std::string const_options(const Builder& builder, const Tensors& tensors) {
  std::set<std::string> inputs;
  for (const Tensor& tensor : tensors) {
    if (!tensor.defined()) continue;
    const Builder::Origins origins = builder.origins_of(tensor);
    if (origins.is_random) return {};
    inputs.insert(origins.inputs.begin(), origins.inputs.end());
  }
  std::string options;
  for (const std::string& input : inputs) {
    options += fmt::format("{}--const {}=VALUES", options.empty() ? "" : " ", input);
  }
  return options;
}

std::string advice_to_fix(Builder& builder, const Tensors& tensors) {
  if (const std::string options = const_options(builder, tensors); !options.empty())
    return "; add " + options;
  bool has_free_sizes = false;
  for (const Tensor& tensor : tensors) {
    if (!tensor.defined()) continue;
    const Builder::Origins origins = builder.origins_of(tensor);
    if (origins.is_random) return {};
    has_free_sizes = has_free_sizes || origins.has_free_sizes;
  }
  return has_free_sizes ? "; fix the sizes behind it with --shape or --dim" : "";
}

std::string advice_to_fix(Builder& builder, Expr value) {
  return advice_to_fix(builder, Tensors{filled(builder, value.type(), {}, value)});
}

}  // namespace onnx2cpp::ops
