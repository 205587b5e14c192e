#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "codegen/compile.hpp"

namespace onnx2cpp::codegen::cuda {

/// Consecutive steps of a block that the host treats as one.
struct Launch {
  enum class Kind {
    kernel,  ///< One Kernel.
    region,  ///< Steps of any kind that one kernel runs, with barriers between them.
    host,    ///< An If or Loop whose blocks have launches of their own, or a Check on sizes that the host
             ///< knows.
  };
  Kind kind;
  std::span<const ir::Step> steps;
};

std::vector<Launch> launches_of(const ir::Block& block, const Options& options);

/// The blocks that a region can use, as an entry size.
ir::Expr region_blocks(std::span<const ir::Step> steps);

int region_threads(std::span<const ir::Step> steps);

/// Whether the host can evaluate it without waiting for the GPU.
bool is_known_to_host(ir::Expr value);

}  // namespace onnx2cpp::codegen::cuda
