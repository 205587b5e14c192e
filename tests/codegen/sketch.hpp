#pragma once

#include "codegen/generate/compile.hpp"
#include "rmodel/ir/context.hpp"

namespace onnx2cpp {

using codegen::Device;
using Ints = std::vector<std::int64_t>;

/// Builds a small graph.
class Sketch {
 public:
  explicit Sketch(std::vector<Dimension> shape) {
    model_.graph.inputs.push_back({"x", DType::float32, std::move(shape)});
  }

  std::string weights(const Ints& shape) {
    std::vector<float> values(static_cast<std::size_t>(element_count(shape)));
    for (std::size_t n = 0; n < values.size(); ++n) values[n] = 0.25F + static_cast<float>((n + names_) % 7);
    std::string name = next_name();
    model_.graph.initializers.emplace(name, TensorData::of(DType::float32, shape, values));
    return name;
  }

  std::string node(const std::string& type, std::vector<std::string> inputs,
                   std::map<std::string, Attribute> attributes = {}) {
    std::string name = next_name();
    model_.graph.operators.push_back({type, std::move(inputs), {name}, std::move(attributes), name, "", 17});
    return name;
  }

  std::string dense(const std::string& x, std::int64_t inputs, std::int64_t outputs) {
    return node("Add", {node("MatMul", {x, weights({inputs, outputs})}), weights({outputs})});
  }

  codegen::Compilation compile(const std::string& output, Options options = {}) {
    model_.graph.outputs = {{output, {}, {}}};
    options.name = "sketch";
    return codegen::compile(model_, options);
  }

 private:
  std::string next_name() { return "v" + std::to_string(names_++); }

  ir::Context context_;
  RModel model_;
  std::size_t names_ = 0;
};

inline const codegen::Schedule& on_cpu(const codegen::Compilation& code) {
  return code.entries.front().schedules.at(Device::cpu);
}
inline const codegen::Schedule& on_gpu(const codegen::Compilation& code) {
  return code.entries.front().schedules.at(Device::cuda);
}

}  // namespace onnx2cpp
