#include "rmodel/ops/gate_activations.hpp"

#include <algorithm>

#include "rmodel/ops/activation.hpp"
#include "rmodel/ops/operands.hpp"

namespace onnx2cpp::ops {
namespace {

/// The values of 'activation_alpha' or 'activation_beta'. Only an activation that has the parameter takes
/// one.
class Parameters {
 public:
  Parameters(const Node& node, const std::string& name)
      : values_(node.has(name) ? node.attribute<std::vector<float>>(name) : std::vector<float>()) {}

  double take(float fallback) { return next_ < values_.size() ? values_[next_++] : fallback; }

 private:
  std::vector<float> values_;
  std::size_t next_ = 0;
};

GateActivation activation_named(const std::string& given, Parameters& alphas, Parameters& betas) {
  std::string name = given;
  std::transform(name.begin(), name.end(), name.begin(), [](char letter) {
    return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  });
  if (name == "sigmoid") return [](Expr x) { return sigmoid(x); };
  if (name == "tanh") return [](Expr x) { return tanh(x); };
  if (name == "relu") return relu;
  if (name == "softsign") return softsign;
  if (name == "softplus") return softplus;
  if (name == "elu") return [alpha = alphas.take(1)](Expr x) { return elu(x, alpha); };
  if (name == "leakyrelu")
    return [alpha = alphas.take(0.01F)](Expr x) { return leaky_relu(x, like(x, alpha)); };
  if (name == "thresholdedrelu")
    return [alpha = alphas.take(1)](Expr x) { return thresholded_relu(x, alpha); };
  if (name == "hardsigmoid") {
    return
        [alpha = alphas.take(0.2F), beta = betas.take(0.5F)](Expr x) { return hard_sigmoid(x, alpha, beta); };
  }
  if (name == "affine")
    return [alpha = alphas.take(1), beta = betas.take(0)](Expr x) { return x * alpha + beta; };
  if (name == "scaledtanh")
    return [alpha = alphas.take(1), beta = betas.take(1)](Expr x) { return tanh(x * beta) * alpha; };
  fail("the activation '{}' is unknown", given);
}

}  // namespace

std::vector<GateActivation> gate_activations(const Node& node, const std::vector<std::string>& defaults,
                                             std::size_t directions) {
  const std::size_t count = defaults.size() * directions;
  const bool listed = node.has("activations");
  const auto& names = listed ? node.attribute<std::vector<std::string>>("activations") : defaults;
  if (listed && names.size() < count) fail("the attribute 'activations' must have {} entries", count);
  Parameters alphas(node, "activation_alpha");
  Parameters betas(node, "activation_beta");
  std::vector<GateActivation> activations;
  for (std::size_t position = 0; position < count; ++position) {
    activations.push_back(activation_named(names[position % names.size()], alphas, betas));
  }
  return activations;
}

}  // namespace onnx2cpp::ops
