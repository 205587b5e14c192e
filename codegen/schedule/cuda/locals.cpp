// Where a chain's locals lie in shared memory.

#include <algorithm>

#include "codegen/passes/analysis.hpp"
#include "codegen/schedule/cuda/chains.hpp"
#include "runtime/cuda/system_memory.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using onnx2cpp_runtime::cuda::padded;
using std::int64_t;

// Strides are odd multiples of 16 bytes, which spreads the rows of a product's operand over the banks.
void choose_strides(GpuKernel& plan) {
  for (auto& [buffer, local] : plan.locals) {
    bool is_operand = false;
    bool is_half_operand = false;
    bool is_crowded = false;  // A product stores several rows at once.
    local.is_half = true;
    for (const ir::Step& stage : plan.stages) {
      is_crowded |= plan.band && stage.as<ir::MatMul>() != nullptr && output_of(stage) == buffer &&
                    local.width % 32 == 0;
      if (!reads(stage, buffer)) continue;
      const auto* product = stage.as<ir::MatMul>();
      const bool reads_half = product != nullptr && plan.uses_half(*product);
      is_operand = is_operand || product != nullptr;
      is_half_operand = is_half_operand || reads_half;
      local.is_half = local.is_half && reads_half;
    }
    local.is_half = local.is_half && is_half_operand;
    local.stride = is_operand && buffer->type == DType::uint8 ? padded(local.width, 32) + 16
                   : is_half_operand                          ? padded(local.width, 16) + 8
                   : is_operand                               ? padded(local.width, 4) | 4
                                                              : local.width + (is_crowded ? 16 : 0);
  }
}

/// In the order in which they are first written.
std::vector<Local*> measure_locals(GpuKernel& plan) {
  std::vector<Local*> locals;
  for (std::size_t stage = 0; stage < plan.stages.size(); ++stage) {
    for (const ir::Buffer* buffer : ir::reads_of(plan.stages[stage])) {
      if (plan.locals.contains(buffer)) plan.locals.at(buffer).last_stage = stage;
    }
    const ir::Buffer* output = output_of(plan.stages[stage]);
    if (!plan.locals.contains(output)) continue;
    Local& local = plan.locals.at(output);
    local.last_stage = stage;
    if (std::ranges::count(locals, &local) != 0) continue;
    const auto element_bytes = static_cast<int64_t>(local.is_half ? 2 : byte_size(output->type));
    local.bytes = padded(plan.padded_rows() * local.stride * element_bytes, 16);
    local.first_stage = plan.level_start(stage);
    locals.push_back(&local);
  }
  return locals;
}

int64_t most_live_bytes(const std::vector<Local*>& locals) {
  int64_t most = 0;
  for (const Local* local : locals) {
    int64_t bytes = 0;
    for (const Local* other : locals)
      bytes += other->first_stage <= local->first_stage && other->lives_with(*local) ? other->bytes : 0;
    most = std::max(most, bytes);
  }
  return most;
}

// Each takes the lowest gap among those that are still to be read. If that isn't at the bottom, it goes to
// the `ceiling` where it can, which leaves one gap in place of two.
int64_t place_locals(const std::vector<Local*>& locals, int64_t ceiling) {
  std::vector<const Local*> held;
  int64_t total = 0;
  for (Local* local : locals) {
    std::erase_if(held, [&](const Local* other) { return !other->lives_with(*local); });
    local->offset = 0;
    auto next = held.begin();
    for (; next != held.end() && (*next)->offset < local->offset + local->bytes; ++next)
      local->offset = (*next)->offset + (*next)->bytes;
    if (local->offset != 0 && next == held.end())
      local->offset = std::max(local->offset, ceiling - local->bytes);
    held.insert(next, local);
    total = std::max(total, local->offset + local->bytes);
  }
  return total;
}

}  // namespace

void lay_out_locals(GpuKernel& plan) {
  choose_strides(plan);
  const std::vector<Local*> locals = measure_locals(plan);
  const int64_t ceiling = most_live_bytes(locals);
  const int64_t from_both_ends = place_locals(locals, ceiling);
  plan.shared_bytes = place_locals(locals, 0);
  if (from_both_ends < plan.shared_bytes || (plan.band && from_both_ends == plan.shared_bytes))
    plan.shared_bytes = place_locals(locals, ceiling);
}

}  // namespace onnx2cpp::codegen::cuda
