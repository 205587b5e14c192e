#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rmodel/ops/node.hpp"

// Operands that decide sizes, whether they are known now or only once the data is.
namespace onnx2cpp::ops {

/// The elements of a short list of integers, as int64. Those that aren't sizes read tensors.
std::vector<Expr> list_elements(Builder& builder, const Tensor& tensor);
/// The same for a list, and for one element, of any type.
std::vector<Expr> listed_values(Builder& builder, const Tensor& tensor);
Expr scalar_element(Builder& builder, const Tensor& tensor, std::string_view role);

/// An integer list that older opsets give as an attribute, and newer ones as an input. Empty if omitted.
std::optional<Ints> ints_from(const Node& node, std::size_t position, const std::string& attribute);
std::vector<Expr> to_expressions(const Ints& values);

/// Turns an integer into a size, measuring it if it reads tensors.
Expr as_size(Builder& builder, Expr value, Expr bound);

/// The --max of any of the node's outputs.
std::optional<std::int64_t> user_bound(const Node& node);
/// What the steps that compute a value show that it won't exceed, such as the length of a row that it counts
/// in.
std::optional<Expr> likely_bound(Builder& builder, Expr value);
/// Refuses the node for want of a bound, and shows the --max to add, or the --const that fixes `causes`.
[[noreturn]] void refuse_unbounded(const Node& node, std::size_t output, const Tensors& causes);
/// Like `as_size`, where the operator gives no bound. It comes from --max, from how the value is computed, or
/// from how the size is used. `number` tells the sizes of one node apart.
Expr as_bounded_size(const Node& node, Expr value, const Tensors& causes, std::size_t number = 0);
/// The same for each element of an input that lists extents, and for an input of one element.
Shape extents_from(const Node& node, std::size_t position);
Expr only_size(const Node& node, std::size_t position, std::string_view role);
/// The elements of an input that lists the lengths of the parts of an axis.
std::vector<Expr> lengths_from(const Node& node, std::size_t position, Expr extent);

/// Whether an integer constant is one of those that exporters write for "as far as it goes".
bool is_endless(Expr value);

/// The int64 that a value is known to equal. Exporters often count in floats, or compare integers as floats.
/// If it is an entry size, the call checks that a float holds it exactly.
std::optional<Expr> whole_number(Builder& builder, Expr value);

/// Whether a condition on sizes is known to hold.
bool proves(const Builder& builder, Expr condition);

}  // namespace onnx2cpp::ops
