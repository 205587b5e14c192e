#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "rmodel/ops/table.hpp"

// What the predictors of ai.onnx.ml share. Features are [rows, features], and scores are [rows, targets].
namespace onnx2cpp::ops {

/// Numbered as TreeEnsemble's attribute is.
enum class Transform : std::uint8_t { none, softmax, logistic, softmax_zero, probit };

/// A list of reals, given as floats or as the tensor NAME_as_tensor. Empty if the node has neither.
std::vector<double> reals_attribute(const Node& node, const std::string& name);
std::vector<double> to_reals(const TensorData& data);
/// Throws Error unless the values fill the shape. The type is float32 or float64.
TensorData real_data(DType type, const Ints& shape, const std::vector<double>& values);
/// The same from an attribute, which the Error names.
Tensor attribute_constant(const Node& node, const std::string& name, DType type, const Ints& shape);

/// An attribute's list as a constant vector.
Tensor floats_attribute(const Node& node, const std::string& name);
Tensor ints_attribute(const Node& node, const std::string& name);

/// The first input as a matrix of float64 if it has that type, and else of float32. A vector is one row.
Tensor feature_rows(const Node& node);

Transform transform_attribute(const Node& node);
Tensor transformed(Builder& builder, const Tensor& scores, Transform transform);

/// A classifier whose first output is made of class_labels. It holds strings if they are.
ValueDefinition classifier(Tensors (*definition)(const Node&));
/// A classifier's labels, from the attribute of that name; or the positions of its strings in their table.
Ints class_labels(const Node& node, const std::string& name);
/// The label of each row's first highest score.
Tensor best_labels(Builder& builder, const Tensor& scores, const Ints& labels);
/// Two scores from one: its complement, if it is a probability, or else its negation; and then itself.
Tensor both_classes(Builder& builder, const Tensor& scores, bool is_probability);

}  // namespace onnx2cpp::ops
