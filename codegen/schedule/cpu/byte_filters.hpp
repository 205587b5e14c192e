#pragma once

#include "codegen/schedule/cpu_plan.hpp"

// Which depthwise convolutions run in integers, and how.
namespace onnx2cpp::codegen::cpu {

/// For the sum that `sum_of_taps` finds in a nest whose last axis is the channels. Its pixels and its
/// output are yet to be set. Empty unless the taps are a window of bytes, and their weights signed bytes.
std::optional<ByteFilter> byte_filter_of(const Nest& nest, ir::Expr sum);

/// Empty unless the nest's value only scales that sum and quantizes it.
std::optional<ByteFilter::Requantization> requantization_of(const Nest& nest, ir::Expr sum);

/// Of the outputs that it computes, by whole groups and panels, the share that is kept.
double fill_of(const ByteFilter& filter);
/// That of a stage's filter, or 0 if it has none.
double byte_filter_fill(const ir::Step& stage);

}  // namespace onnx2cpp::codegen::cpu
