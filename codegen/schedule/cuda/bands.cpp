// The plan of a chain whose stages read each other across a few rows. A block computes those rows again.

#include <algorithm>
#include <unordered_set>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/schedule/cuda/chains.hpp"
#include "codegen/schedule/cuda/kernel_plan.hpp"
#include "codegen/schedule/footprint.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"
#include "runtime/cuda/system_memory.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using onnx2cpp_runtime::cuda::padded;
using std::int64_t;

// A short line of the image, or else the rows that a stencil's thread may take together.
int64_t step_of(const GpuKernel& chain) {
  for (const ir::Step& stage : chain.stages) {
    for (const ir::Expr node : ir::post_order(ir::expressions_of(stage))) {
      const bool divides = node.op() == ir::Op::floor_div || node.op() == ir::Op::floor_mod;
      const int64_t line =
          divides && node.operand(0) == ir::index(0, chain.rows) ? node.operand(1).as_int().value_or(0) : 0;
      if (line > 1 && line <= 2 * tuned::longest_strip && ir::exact_quotient(chain.rows, line)) return line;
    }
  }
  int64_t step = tuned::longest_strip / 2;
  while (!ir::exact_quotient(chain.rows, step)) step /= 2;
  return step;
}

// Blocks don't wait for each other, so none may read what another writes.
bool keeps_results_apart(const GpuKernel& chain) {
  return std::ranges::none_of(chain.stages, [&](const ir::Step& stage) {
    const ir::Buffer* output = output_of(stage);
    if (!chain.locals.contains(output)) return is_used_again(stage, chain);
    return std::ranges::any_of(chain.stages, [&](const ir::Step& other) {
      const auto* product = other.as<ir::MatMul>();
      return product != nullptr && product->zero_point == output;
    });
  });
}

bool warps_hold_weights(const GpuKernel& chain) {
  return std::ranges::none_of(chain.stages, [&](const ir::Step& stage) {
    return is_on_tensor_cores(stage, chain) && *stage.as<ir::MatMul>()->depth.as_int() >
                                                   tuned::deepest_band_product * (takes_bytes(stage) ? 2 : 1);
  });
}

// Locals that live together then lie apart at any height. Returns the most bytes that halos add.
int64_t place_halos(GpuKernel& plan) {
  std::vector<Local*> locals;
  for (std::size_t stage = 0; stage < plan.stages.size(); ++stage) {
    const ir::Buffer* output = output_of(plan.stages[stage]);
    if (!plan.locals.contains(output)) continue;
    int64_t spare_rows = 1;  // For its alignment, and for the whole tiles that a product reads.
    for (const ir::Step& reader : plan.stages) {
      if (reader.as<ir::MatMul>() != nullptr && reads(reader, output))
        spare_rows = std::max(
            spare_rows, is_on_tensor_cores(reader, plan) ? 16 : plan.chunk_rows(*reader.as<ir::MatMul>()));
    }
    Local& local = *locals.emplace_back(&plan.locals.at(output));
    local.halo_bytes =
        (plan.band->reaches[stage].before + plan.band->reaches[stage].after + spare_rows) * local.bytes;
  }
  std::ranges::sort(locals, {}, &Local::offset);
  int64_t total = 0;
  for (Local* local : locals) {
    int64_t offset = 0;
    for (const Local* other : locals) {
      if (other == local) break;
      if (!other->lives_with(*local)) continue;
      offset = std::max(offset, other->offset + other->bytes);
      local->halo_offset = std::max(local->halo_offset, other->halo_offset + other->halo_bytes);
    }
    local->offset = offset;
    total = std::max(total, local->halo_offset + local->halo_bytes);
  }
  return total;
}

// The locals that reach highest in a row often have small halos. So fewer bytes for each row than they take
// may do, up to the height that no GPU has room for.
int64_t row_bytes_beside(int64_t halo_bytes, const GpuKernel& plan) {
  int64_t height = INT64_MAX;
  for (const auto& [buffer, local] : plan.locals)
    height = std::min(
        height,
        std::max<int64_t>(layout::most_band_bytes - local.end_at(0), 0) / (local.offset + local.bytes) + 1);
  int64_t most = 0;
  for (const auto& [buffer, local] : plan.locals) most = std::max(most, local.end_at(height));
  return onnx2cpp_runtime::cuda::pieces(most - halo_bytes, height);
}

// From the last stage back, each asks of those that it reads its own reach and its halo.
bool find_reaches(GpuKernel& plan, int64_t step) {
  std::unordered_map<const ir::Buffer*, Reach> needed;
  Reach widest;
  plan.band->reaches.resize(plan.stages.size());
  for (std::size_t stage = plan.stages.size(); stage-- > 0;) {
    const Reach own = plan.band->reaches[stage] = needed[output_of(plan.stages[stage])];
    widest = {std::max(widest.before, own.before), std::max(widest.after, own.after)};
    if (widest.before + widest.after > tuned::widest_swept_halo) return false;
    for (const ir::Expr load : loads_of(plan.stages[stage])) {
      if (!plan.locals.contains(load->buffer)) continue;
      const Halo halo = halo_of_strips(load, plan.rows, plan.locals.at(load->buffer).width, step);
      Reach& reach = needed[load->buffer];
      reach = {std::max(reach.before, own.before + padded(halo.before->high, step)),
               std::max(reach.after, own.after + padded(halo.after->high, step))};
    }
  }
  plan.band->shape.halo_rows = static_cast<int>(widest.before + widest.after);
  return true;
}

}  // namespace

bool is_on_tensor_cores(const ir::Step& stage, const GpuKernel& plan) {
  return takes_bytes(stage) || (stage.as<ir::MatMul>() != nullptr && plan.uses_half(*stage.as<ir::MatMul>()));
}

std::optional<GpuKernel> with_bands(const ir::Kernel& kernel, const Scheduling& scheduling) {
  if (!can_chain(kernel, scheduling) || !kernel.rows.is_entry_size() || kernel.rows->high <= 1)
    return std::nullopt;
  GpuKernel plan = chain_of(kernel, scheduling);
  plan.form = Form::tiles;
  plan.band.emplace();
  const int64_t step = step_of(plan);
  if (!warps_hold_weights(plan) || !keeps_results_apart(plan)) return std::nullopt;
  store_products_directly(plan);
  if (!find_reaches(plan, step)) return std::nullopt;
  lay_out_locals(plan);
  const int64_t halo_bytes = place_halos(plan);
  if (plan.shared_bytes == 0 || step * plan.shared_bytes + halo_bytes >
                                    (plan.allows_half ? layout::most_asked_bytes : layout::most_block_bytes))
    return std::nullopt;
  layout::Bands& shape = plan.band->shape;
  shape = {static_cast<int>(step), shape.halo_rows, static_cast<int>(row_bytes_beside(halo_bytes, plan)),
           static_cast<int>(halo_bytes), 1};
  plan.line_rows = step;
  return plan;
}

GpuKernel plan_bands(const ir::Kernel& kernel, const Scheduling& scheduling) {
  GpuKernel plan = with_bands(kernel, scheduling).value();
  plan.threads = static_cast<int>(scheduling.chooser.choose(
      plan.subject, Knob::threads, tuned::wide_threads, doublings(tuned::row_threads, tuned::wide_threads)));
  layout::Bands& shape = plan.band->shape;
  shape.sharing_blocks = tuned::wide_threads / plan.threads;
  // Vectors and strips are chosen for a band of about this height.
  const GpuTarget& target = scheduling.target.gpu;
  const int64_t rows = likely(plan.rows).value_or(target.multiprocessors * shape.halo_rows);
  plan.tile_rows = shape.height(rows, target.multiprocessors, target.shared_bytes) + shape.halo_rows;
  return plan;
}

}  // namespace onnx2cpp::codegen::cuda
