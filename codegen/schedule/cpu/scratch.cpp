#include <algorithm>

#include "codegen/passes/analysis.hpp"
#include "codegen/schedule/cpu/tiles.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

void place_in_scratch(const std::vector<TileBuffer>& buffers, TileBody& body) {
  constexpr std::int64_t cache_line = 64;
  struct Slot {
    Expr lines;
    std::size_t last_stage;
    std::vector<const Buffer*> buffers;
  };
  std::vector<Slot> slots;
  for (const TileBuffer& next : buffers) {
    auto slot = std::find_if(slots.begin(), slots.end(), [&](const Slot& s) {
      return s.last_stage < next.first_stage && s.buffers[0]->type == next.buffer->type;
    });
    if (slot == slots.end()) slot = slots.insert(slot, {0, 0, {}});
    slot->lines = max(slot->lines, ceil_div(next.elements * byte_size(next.buffer->type), cache_line));
    slot->last_stage = next.last_stage;
    slot->buffers.push_back(next.buffer);
  }
  for (const Slot& slot : slots) {
    for (const Buffer* buffer : slot.buffers) body.scratch.push_back({buffer, body.scratch_bytes});
    body.scratch_bytes = body.scratch_bytes + slot.lines * cache_line;
  }
}

std::size_t last_stage_using(const Kernel& kernel, const Buffer* buffer) {
  std::size_t stage = kernel.stages.size() - 1;
  while (stage > 0 && !reads(kernel.stages[stage], buffer) && output_of(kernel.stages[stage]) != buffer)
    --stage;
  return stage;
}

}  // namespace onnx2cpp::codegen::cpu
