#pragma once

#include "codegen/decisions/decisions.hpp"
#include "codegen/schedule/gpu_plan.hpp"

// Which elements of a stage one thread takes, and which loads it needs for them.

namespace onnx2cpp::codegen::cuda {

/// One at a time.
Elements elements_of(const ir::Step& stage, const GpuKernel& plan);

/// Each comes after those that its address needs.
std::vector<Fetch> fetches_of(const Elements& elements);
std::int64_t registers_of(const std::vector<Fetch>& fetches);

/// The loops in which a block computes a tile of a stage: the parts of a Concat get one each.
std::vector<Elements> tile_pieces(const ir::Step& stage, const GpuKernel& plan);

/// With vectors, and in a tile with strips, where they pay.
Elements widened(const Elements& elements, const GpuKernel& plan, const Chooser& chooser, int piece);

}  // namespace onnx2cpp::codegen::cuda
