#pragma once

#include "codegen/schedule/gpu_plan.hpp"
#include "codegen/schedule/scheduling.hpp"

// Plans for single kernels. One that shares a region with others is given its threads, and favours few
// blocks; else `region_threads` is 0.

namespace onnx2cpp::codegen::cuda {

constexpr int most_threads = 1024;

GpuKernel plan_kernel(const ir::Kernel& kernel, const Scheduling& scheduling, int region_threads);
/// In the form `tiles` or `rows`.
std::optional<GpuKernel> plan_chain(const ir::Kernel& kernel, const Scheduling& scheduling,
                                    int region_threads, bool is_for_host_call = false);
/// For a kernel with halos.
GpuKernel plan_bands(const ir::Kernel& kernel, const Scheduling& scheduling);
/// For a loop whose rows never meet, as those of a recurrent cell don't.
std::optional<GpuKernel> plan_recurrence(const ir::Loop& loop, const Scheduling& scheduling);
/// The plan of a chain that has a launch to itself, with teams where its rows are few and its weights heavy.
GpuKernel with_teams(GpuKernel plan, const ir::Kernel& kernel, const Scheduling& scheduling);
/// And with a variant in which each block takes one row, where a call may have so few.
GpuKernel with_lone_rows(GpuKernel plan, const ir::Kernel& kernel, const Scheduling& scheduling);
/// Null for any other kernel.
const Attention* attention_of(const ir::Kernel& kernel, const Scheduling& scheduling);
GpuKernel plan_attention(const ir::Kernel& kernel, const Scheduling& scheduling, int region_threads);
ScatterPlan plan_scatter(const ir::Scatter& scatter, const GpuTarget& target);
/// Puts those float32 products of a tile on the tensor cores that gain by it.
void share_among_warps(GpuKernel& plan, const Chooser& chooser, int piece);
/// Completes a plan that is final: its stages' loops, their loads and their order.
void plan_stages(GpuKernel& plan, const Scheduling& scheduling);

/// As many of the threads wanted as shared memory has room for, in the form `rows`.
int threads_for_rows(const GpuKernel& plan, int wanted);
/// How many neighbouring threads share one element of a Reduce, given those that all elements may use.
int lanes_for(const ir::Reduce& reduce, std::int64_t elements, std::int64_t available_threads,
              int block_threads);
int choose_lanes(const GpuKernel& plan, int usual, const Chooser& chooser, int piece);
/// Whether it is a long reduction to one value, which takes one block of the most threads.
bool is_total(const ir::Kernel& kernel, const GpuTarget& target);

/// The blocks that a kernel can keep busy, and the fewer that are worth a barrier over the grid.
ir::Expr blocks_for(const GpuKernel& plan);
ir::Expr blocks_in_region(const ir::Kernel& kernel, const GpuTarget& target);

/// A size with a typical value for each dimension in it.
std::int64_t estimate(ir::Expr size);
std::int64_t power_of_two_within(std::int64_t limit);

}  // namespace onnx2cpp::codegen::cuda
