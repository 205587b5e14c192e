#pragma once

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "rmodel/ops/node.hpp"

// What arithmetic operators ask of their operands and attributes. Each check throws Error.
namespace onnx2cpp::ops {

/// The types that arithmetic is defined on: none of the floats of 8 bits or fewer, no integer narrower than
/// a byte, and no boolean.
void require_number(const Tensor& tensor);
void require_float(const Tensor& tensor);
void require_integer(const Tensor& tensor);
void require_boolean(const Tensor& tensor);
/// Undefined tensors, which are omitted inputs, are passed over.
void require_same_type(const Tensors& tensors);

/// `role` names the operand in the message.
void require_rank(const Tensor& tensor, std::size_t rank, std::string_view role);
void require_least_rank(const Tensor& tensor, std::size_t rank, std::string_view role);
void require_shape(Builder& builder, const Tensor& tensor, const Shape& shape, std::string_view role);

/// The one element of a scalar, or of any tensor of that size.
Expr only_element(Builder& builder, const Tensor& tensor, std::string_view role);

/// The type that an attribute names by its number in ONNX.
DType type_attribute(const Node& node, const std::string& name);
/// An integer attribute in [1, 2^31), so that sizes made from it don't overflow.
std::int64_t positive_attribute(const Node& node, const std::string& name, std::int64_t fallback);

/// Refuses a node that sets an integer attribute to anything but 0.
void refuse_attribute(const Node& node, const std::string& name);

/// What a string attribute stands for. The first choice is the default.
template <class T>
T choice_attribute(const Node& node, const std::string& name,
                   std::initializer_list<std::pair<std::string_view, T>> choices) {
  const std::string text = node.string_or(name, std::string(choices.begin()->first));
  std::string known;
  for (const auto& [spelling, value] : choices) {
    if (spelling == text) return value;
    known.append(known.empty() ? "" : ", ").append(spelling);
  }
  fail("the attribute '{}' is '{}', but must be one of: {}", name, text, known);
}

/// The greatest finite value of a float, and infinity for an integer, which saturates to its own.
double greatest_finite(DType type);
/// A constant of the same type as `partner`.
inline Expr like(Expr partner, double value) { return constant(partner.type(), value); }

/// The tensor in another type that arithmetic is defined on, and under another shape of as many elements.
/// Both give the tensor itself if nothing changes.
Tensor converted(Builder& builder, const Tensor& tensor, DType type);
Tensor viewed(Builder& builder, const Tensor& tensor, const Shape& shape);

/// A Map that is computed now if it can be, even where it is much larger than its inputs.
Tensor tabulated(Builder& builder, DType type, const Shape& shape, const Builder::Element& element);

}  // namespace onnx2cpp::ops
