#pragma once

#include <unordered_set>

#include "codegen/schedule/schedule.hpp"
#include "codegen/schedule/scheduling.hpp"

namespace onnx2cpp::codegen::cuda {

Schedule schedule(ir::Program program, Scheduling scheduling);

// Its parts, in their order.

/// Makes one Kernel of each product of a softmax of a product, and lists it in `scheduling.attentions`.
void find_attentions(ir::Program& program, Scheduling& scheduling);
/// Writes out the small products that only the general kernel could take as Maps.
void unroll_products(ir::Program& program, const Scheduling& scheduling);
/// Substitutes the Maps of those buffers wherever one Map is left to read them, and then each element once.
void absorb_maps(ir::Program& program, const std::unordered_set<const ir::Buffer*>& buffers);
/// Makes float16 of the large tensors that one chain of products hands to another.
void store_halves(ir::Program& program, const Scheduling& scheduling);
/// Cuts each chain that has no plan into the longest pieces that do.
void split_unfit_chains(ir::Program& program, const Scheduling& scheduling);
/// Joins consecutive chains that read each other across a few rows, where computing those again is cheaper.
/// Where that depends on a free size, the program gets both ways.
void fuse_halos(ir::Program& program, Scheduling& scheduling);
/// Lets many blocks share a long reduction to a few values: a second kernel joins their parts.
void split_long_reductions(ir::Program& program, const Scheduling& scheduling);
/// Moves steps forward into launches that they can share. `overlaps` gets the steps that then run at once.
std::vector<GpuLaunch> plan_launches(ir::Block& block, const Scheduling& scheduling,
                                     std::vector<Overlap>& overlaps);
/// cuBLAS and custom operators have kernels of their own, which no region can hold.
bool needs_own_launch(const ir::Step& step, const Scheduling& scheduling);
/// Leaves branches on data to the GPU where it can, and notes any obstacle to residence.
void plan_forks(Schedule& schedule, const Scheduling& scheduling);
std::optional<RowEntry> plan_row_entry(const Schedule& schedule, const Scheduling& scheduling);

}  // namespace onnx2cpp::codegen::cuda
