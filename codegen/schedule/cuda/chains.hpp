#pragma once

#include "codegen/schedule/gpu_plan.hpp"
#include "codegen/schedule/scheduling.hpp"

// What the plans of chains, recurrences and teams are made from. A chain is a plan that has no form yet.

namespace onnx2cpp::codegen::cuda {

/// Whether a block could take the stages for a tile, whatever their weights.
bool has_tile_stages(const ir::Kernel& kernel);
/// And whether it should read all of those weights.
bool can_chain(const ir::Kernel& kernel, const Scheduling& scheduling);
/// Its products read locals alone. What one stage hands to another stays in the tile, even if it also leaves
/// it.
GpuKernel chain_of(const ir::Kernel& kernel, const Scheduling& scheduling);
ir::Step copy_of(const ir::Buffer* target, const ir::Buffer* source, const ir::Shape& shape);
std::int64_t weights_of(const ir::MatMul& product);
std::int64_t weights_of(const GpuKernel& plan);

/// With the most rows, up to a limit, that shared memory has room for.
std::optional<GpuKernel> with_tiles(GpuKernel plan, std::int64_t most_rows);
/// Gives the locals their strides and places, for the plan's rows.
void lay_out_locals(GpuKernel& plan);
/// Has each product whose result is only rounded to halves write those itself.
void store_products_directly(GpuKernel& plan);
std::int64_t choose_tile_rows(const GpuKernel& plan, std::int64_t usual, const Chooser& chooser);
int choose_threads(const GpuKernel& plan, int usual, const Chooser& chooser);
/// Stages of one row are too small for a block, so those that don't depend on each other run side by side.
GpuKernel in_levels(GpuKernel plan);

/// Whether a call may have so few rows, and the schedule doesn't know how many it has.
bool may_have_few_rows(const GpuKernel& plan, std::int64_t most_rows);
/// After any variants that the plan has.
void add_variant(GpuKernel& plan, GpuKernel small, ir::Expr is_small);
/// While a call's rows are few, small tiles of the chain spread them over the whole GPU.
void add_small_tiles(GpuKernel& plan, const GpuKernel& chain, std::int64_t tile_rows, std::int64_t most_rows,
                     const Chooser& chooser);

/// A kernel with halos as bands, before any decision. Nothing where that isn't legal.
std::optional<GpuKernel> with_bands(const ir::Kernel& kernel, const Scheduling& scheduling);

std::optional<GpuKernel> with_thread_rows(const GpuKernel& chain, const Scheduling& scheduling,
                                          int region_threads);

/// Whether the chain reads a stage's output, or another of its stages writes it.
bool is_used_again(const ir::Step& stage, const GpuKernel& chain);

std::int64_t teams_at_once(std::int64_t blocks, const GpuTarget& target);
/// The sizes of the teams whose registers hold the chain's weights, ascending.
std::vector<std::int64_t> team_sizes(const GpuKernel& chain, int threads, const GpuTarget& target);
/// For one of those sizes, and with the most rows, up to a limit, that shared memory has room for.
std::optional<GpuKernel> with_team(GpuKernel chain, int threads, std::int64_t blocks, std::int64_t most_rows,
                                   const GpuTarget& target);
bool is_on_tensor_cores(const ir::Step& stage, const GpuKernel& plan);

}  // namespace onnx2cpp::codegen::cuda
