// Builds y = relu(x w) by hand, saves it, loads it again and generates layer.hxx.
#include <cstdio>

#include "codegen/generate.hpp"
#include "rmodel/graph/storage.hpp"

int main() try {
  using namespace onnx2cpp;

  RModel model;
  model.graph.inputs = {{"x", DType::float32, std::vector<Dimension>{"rows", 2}}};
  model.graph.outputs = {{"y"}};
  model.graph.initializers["w"] = TensorData::of<float>(DType::float32, {2, 3}, {1, 0, -1, 2, 1, 0});
  model.graph.operators = {{"MatMul", {"x", "w"}, {"product"}}, {"Relu", {"product"}, {"y"}}};
  save_rmodel(model, "layer.rmodel");

  Options options;
  options.backend = Backend::cpu;
  generate(load_rmodel("layer.rmodel"), "layer.hxx", options);
} catch (const onnx2cpp::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
