#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "rmodel/ops/node.hpp"

// The parts that all attention operators are made of. They work on [batch, head, token, feature].
namespace onnx2cpp::ops {

/// From [batch, token, head * feature], and back.
Tensor split_heads(Builder& builder, const Tensor& packed, std::int64_t heads);
Tensor merged_heads(Builder& builder, const Tensor& tensor);
/// An input of rank 4 as it is, or one of rank 3 split into as many heads as the attribute says.
Tensor input_with_heads(const Node& node, std::size_t position, const std::string& heads_attribute);
/// A result in the rank and type of the node's first input.
Tensor like_first_input(const Node& node, const Tensor& result);
/// The tokens of an optional input, and then the current ones.
Tensor after_past(const Node& node, std::size_t position, const Tensor& current);

/// [batch, head, query, key], in the compute type. Each key head serves as many consecutive query heads.
/// The default scale is 1 / sqrt(features).
Tensor attention_scores(Builder& builder, const Tensor& query, const Tensor& key,
                        std::optional<double> scale);
/// The attribute `scale`, which ONNX Runtime's operators leave open with a 0.
std::optional<double> nonzero_scale(const Node& node);
/// Adds an input that broadcasts to the scores, if the node has it.
Tensor with_bias(const Node& node, std::size_t position, const Tensor& scores);
/// Bends the scores into (-softcap, softcap), if the node has that attribute.
Tensor soft_capped(const Node& node, const Tensor& scores);
/// Sets the scores to minus infinity where they aren't visible.
Tensor only_visible(Builder& builder, const Tensor& scores, const Builder::Element& is_visible);
/// For each query, the sum of the values by their shares.
Tensor mixed_values(Builder& builder, const Tensor& shares, const Tensor& key, const Tensor& value);

/// The rows of a cache [position, pair] that `position` gives for each index of [batch, token].
Tensor angles_at(Builder& builder, const Tensor& cache, const Shape& tokens,
                 const Builder::Element& position);
/// Turns pairs of each head's leading features. Cosines and sines are [batch, token, pair].
Tensor rotated(Builder& builder, const Tensor& input, const Tensor& cosines, const Tensor& sines,
               bool interleaved);

}  // namespace onnx2cpp::ops
