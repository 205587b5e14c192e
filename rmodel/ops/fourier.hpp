#pragma once

#include <cstdint>

#include "rmodel/ops/node.hpp"

namespace onnx2cpp::ops {

enum class Direction : std::uint8_t { forward, inverse };

/// The first `bins` bins of the discrete Fourier transform of each row, unscaled. The signal is a float32 or
/// float64 [rows..., time, part], whose parts are the real one and perhaps the imaginary one.
/// The result is [rows..., bins, 2].
Tensor fourier_transform(Builder& builder, const Tensor& signal, Expr bins, Direction direction);

}  // namespace onnx2cpp::ops
