#pragma once

#include <cstddef>
#include <string>

#include "codegen/options.hpp"

namespace onnx2cpp::codegen {

/// The model with the options' shapes, dims and constants applied, in that order. Throws Error for any
/// option that names something which the model lacks, or contradicts what it declares.
RModel specialize(const RModel& model, const Options& options);

/// What users call a free axis: its declared name, or else something like "x.shape[0]".
std::string axis_label(const ValueInfo& input, std::size_t axis);

/// Such as "[batch, 2, ?]".
std::string shape_text(const std::vector<Dimension>& shape);

}  // namespace onnx2cpp::codegen
