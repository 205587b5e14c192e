#pragma once

#include <functional>
#include <string>
#include <vector>

#include "rmodel/ops/node.hpp"
#include "rmodel/ops/node_order.hpp"

// A model can only move, compare and look up strings, so each is a position in a table that is known now.
namespace onnx2cpp::ops {

using Texts = std::vector<std::string>;

/// The table of all string inputs: whatever the model may compare them with, in the model's order.
StringTable input_strings(const Graph& graph, const NodeOrder& node_order);

/// A constant vector. Its table keeps the order.
Strings string_list(Builder& builder, const Texts& texts);

/// Throws Error unless the input holds strings.
Strings string_input(const Node& node, std::size_t position);
/// Each string's position among the keys, or -1. The last of equal keys wins.
Tensor positions_among(Builder& builder, const Strings& strings, const Texts& keys);

/// A table that serves all the operands, without positions; and one of them in that table.
Strings common_table(const std::vector<Strings>& operands);
Strings in_table_of(Builder& builder, const Strings& strings, const Strings& common);

/// Lowers a node. One that only moves or compares elements sees positions in the place of strings.
Values lower_with_strings(Builder& builder, const ROperator& source, Values operands,
                          const std::function<Values(Values)>& definition);

}  // namespace onnx2cpp::ops
