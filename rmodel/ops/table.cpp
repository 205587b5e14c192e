#include "rmodel/ops/table.hpp"

#include <utility>

namespace onnx2cpp::ops {

// Each is defined in its family's file.
// clang-format off
#define ONNX2CPP_OPERATOR_FAMILIES(X) \
  /* Arithmetic */                    \
  X(resize)                           \
  X(sampling)                         \
  X(einsum)                           \
  X(signal)                           \
  X(attention)                        \
  X(ngram)                            \
  X(reduction)                        \
  X(softmax)                          \
  X(conv)                             \
  X(pool)                             \
  X(normalization)                    \
  X(loss)                             \
  X(elementwise)                      \
  X(activation)                       \
  X(cast)                             \
  X(stateful)                         \
  X(matmul)                           \
                                      \
  /* Structure */                     \
  X(shape)                            \
  X(slicing)                          \
  X(padding)                          \
  X(generator)                        \
  X(random)                           \
  X(gather)                           \
  X(scatter)                          \
  X(selection)                        \
  X(control)                          \
  X(recurrent)                        \
  X(sequence)                         \
  X(optional)                         \
  X(tree)                             \
  X(linear_model)                     \
  X(feature)                          \
  X(encoder)                          \
  X(cumulative)                       \
                                      \
  /* Quantization and extensions */   \
  X(quantize)                         \
  X(quantized_product)                \
  X(qlinear)                          \
  X(bit_packing)                      \
  X(gguf)                             \
  X(packed_weights)                   \
  X(qonnx)                            \
  X(nchwc)                            \
  X(transformer)                      \
  X(grouped_attention)                \
  X(fused)

// clang-format on

#define ONNX2CPP_DECLARE(family) void add_##family##_operators(OperatorTable& table);
ONNX2CPP_OPERATOR_FAMILIES(ONNX2CPP_DECLARE)
#undef ONNX2CPP_DECLARE

const OperatorTable& operator_table() {
  static const OperatorTable complete = [] {
    OperatorTable table;
#define ONNX2CPP_ADD(family) add_##family##_operators(table);
    ONNX2CPP_OPERATOR_FAMILIES(ONNX2CPP_ADD)
#undef ONNX2CPP_ADD
    return table;
  }();
  return complete;
}

std::string qualified_type(const ROperator& source) {
  return source.domain.empty() ? source.type : source.domain + "." + source.type;
}

void OperatorTable::add(const std::string& name, Signature signature, Definition definition) {
  add_general(name, std::move(signature), [definition = std::move(definition)](const Node& node) {
    const Tensors results = definition(node);
    return Values(results.begin(), results.end());
  });
}

void OperatorTable::add_general(const std::string& name, Signature signature, ValueDefinition definition) {
  const bool added = entries_.emplace(name, Entry{std::move(signature), std::move(definition)}).second;
  ensure(added, "each operator is defined once");
}

const OperatorTable::Entry* OperatorTable::find(const ROperator& source) const {
  const auto found = entries_.find(qualified_type(source));
  return found == entries_.end() ? nullptr : &found->second;
}

}  // namespace onnx2cpp::ops
