// How the warps of a block share a float32 product that takes three of TF32.

#include <algorithm>

#include "codegen/passes/analysis.hpp"
#include "codegen/schedule/cuda/chains.hpp"
#include "codegen/schedule/cuda/kernel_plan.hpp"
#include "codegen/target/tunables.hpp"
#include "runtime/cuda/system_memory.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using onnx2cpp_runtime::cuda::pieces;
using std::int64_t;

constexpr int64_t tile_height = 8;
constexpr int64_t step_depth = 16;
constexpr int64_t schedulers = 4;

WarpShares quickest_shares(const ir::MatMul& product, const GpuKernel& plan, int64_t room) {
  const int64_t rows = std::max(plan.chunk_rows(product), tile_height);
  const int64_t warps = plan.threads / 32;
  WarpShares best{};
  int64_t least_cycles = INT64_MAX;
  for (const int64_t warp_rows : doublings(tile_height, std::min(rows, tuned::most_warp_rows))) {
    const int64_t places = pieces(*product.columns.as_int(), layout::panel_width) * (rows / warp_rows);
    for (int64_t slices = 1; slices == 1 || slices * places <= warps; ++slices) {
      const int64_t parts_bytes = (slices - 1) * places * warp_rows * layout::panel_width * 4;
      const int64_t steps = pieces(*product.depth.as_int(), step_depth * slices);
      const int64_t rounds = pieces(places * slices, warps);
      const int64_t issued =
          steps * (tuned::tf32_step_cycles + warp_rows / tile_height * tuned::tf32_tile_cycles);
      const int64_t cycles = issued * (pieces(places * slices, schedulers) + rounds) +
                             (rounds * pieces(steps, layout::tf32_lead) - 1) * tuned::weight_trip_cycles +
                             (slices > 1 ? tuned::slice_meeting_cycles : 0);
      if (parts_bytes > room || cycles >= least_cycles) continue;
      least_cycles = cycles;
      best = {warp_rows, slices, parts_bytes};
    }
  }
  return best;
}

}  // namespace

void share_among_warps(GpuKernel& plan, const Chooser& chooser, int piece) {
  plan.parts_offset = plan.shared_bytes;
  const int64_t most_bytes = plan.is_for_host_call ? tuned::most_shared_bytes : layout::most_tile_bytes;
  const int64_t room = plan.band ? 0 : std::max<int64_t>(most_bytes - plan.shared_bytes, 0);
  for (std::size_t stage = 0; !plan.team && stage < plan.stages.size(); ++stage) {
    const auto* product = plan.stages[stage].as<ir::MatMul>();
    if (product == nullptr || is_on_tensor_cores(plan.stages[stage], plan) ||
        !has_fractions(*product->right->data))
      continue;
    const bool is_light = weights_of(*product) <= tuned::most_lone_weights;
    const bool pays = plan.chunk_rows(*product) >= (is_light ? tile_height / 2 : tile_height) &&
                      *product->depth.as_int() >= tuned::shallowest_tf32_product;
    if (!chooser.decide(product->output, Knob::tf32_triples, pays, piece)) continue;
    const WarpShares shares = plan.warp_shares[stage] = quickest_shares(*product, plan, room);
    plan.shared_bytes = std::max(plan.shared_bytes, plan.parts_offset + shares.parts_bytes);
  }
}

}  // namespace onnx2cpp::codegen::cuda
