#pragma once

#include "runtime/cpu/layout.hpp"

// The sizes on which the generator and the GPU's kernels must agree, beyond those that the CPU's share.

namespace onnx2cpp_runtime {
namespace layout {

/// The shared memory that any GPU gives a block without being asked.
constexpr int most_block_bytes = 48 << 10;

/// Of a block of the general product.
constexpr int gemm_threads = 256;
constexpr int gemm_shared_bytes = 36864;

/// For each thread of a scatter by warps.
constexpr int scatter_queue_bytes = 40;

}  // namespace layout
}  // namespace onnx2cpp_runtime
