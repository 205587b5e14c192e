#pragma once

#include <vector>

#include "codegen/cpu/nest.hpp"

// Neighbouring outputs of a stencil are computed together, so that they share their loads.
namespace onnx2cpp::codegen::cpu {

/// This many at a time, where an axis is sure to have as many.
constexpr std::int64_t group_size = 4;

/// Whether outputs that are neighbours along an axis share most of many loads.
bool shares_loads(const Nest& nest, std::size_t axis);

/// The nest at each place in a group.
std::vector<Nest> members_of_group(const Nest& nest, std::size_t axis);
std::vector<ir::Expr> values_of(const std::vector<Nest>& nests);

}  // namespace onnx2cpp::codegen::cpu
