#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "rmodel/graph/tensor_data.hpp"

// ONNX's dense form, in which types narrower than a byte share bytes, the first element in the lowest bits.
namespace onnx2cpp {

/// Throws Error if the size overflows.
std::size_t packed_size(DType type, std::int64_t elements);

/// Any non-zero boolean becomes 1. Throws Error unless the bytes fill the shape exactly.
TensorData unpack(DType type, std::vector<std::int64_t> shape, std::vector<std::byte> packed);
std::vector<std::byte> pack(const TensorData& data);

}  // namespace onnx2cpp
