#include <algorithm>
#include <unordered_set>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/passes.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

// The buffer of which the Map is a whole, plain copy. That includes the parts of complex numbers, sliced
// apart and joined again.
const Buffer* copied_buffer(const Map& map) {
  const bool joins_pairs = map.value.op() == Op::select && !map.shape.empty() && map.shape.back().is(2);
  const Buffer* source = nullptr;
  for (int part = 0; part < (joins_pairs ? 2 : 1); ++part) {
    Index at = indices(map.shape);
    if (joins_pairs) at.back() = part;
    const Expr value = joins_pairs ? substitute_indices(map.value, at) : map.value;
    if (value.op() != Op::load || !value.operand(0).is(1) || value->buffer->role == Role::argument ||
        value.operand(1) != linearize(at, map.shape) || (part > 0 && value->buffer != source))
      return nullptr;
    source = value->buffer;
  }
  return product(source->shape) == product(map.shape) ? source : nullptr;
}

// Readers of a copy or a repeat read the original.
void redirect_readers(Program& program) {
  const StepOrder order(program);
  Renaming renaming;
  std::unordered_multimap<Expr, std::size_t> earlier_maps;
  for (std::size_t position = 0; position < order.size(); ++position) {
    Step& step = order[position];
    if (!renaming.empty()) rename_buffers(step, renaming);
    const auto* map = step.as<Map>();
    if (map == nullptr || map->output->role != Role::temporary) continue;
    if (const Buffer* source = copied_buffer(*map);
        source != nullptr && order.stays_current(map->value, position, map->output)) {
      renaming.emplace(map->output, source);
    } else if (!reads_variable(map->value)) {
      const auto [begin, end] = earlier_maps.equal_range(map->value);
      const auto twin = std::find_if(begin, end, [&](const auto& entry) {
        return order.block_of(entry.second) == order.block_of(position) &&
               order[entry.second].template as<Map>()->shape == map->shape;
      });
      if (twin == end) {
        earlier_maps.emplace(map->value, position);
      } else {
        renaming.emplace(map->output, order[twin->second].as<Map>()->output);
      }
    }
  }
  remove_dead_steps(program);
}

// A step whose result is only copied to an output writes the output itself.
void redirect_writers(Program& program) {
  const StepOrder order(program);
  std::unordered_set<const Step*> copies;
  for (std::size_t position = 0; position < order.size(); ++position) {
    const auto* map = order[position].as<Map>();
    const Buffer* source =
        map != nullptr && map->output->role == Role::output ? copied_buffer(*map) : nullptr;
    if (source == nullptr || source->role != Role::temporary || order.readers_of(source).size() != 1)
      continue;
    for (const std::size_t writer : order.writers_of(source)) {
      rename_buffers(order[writer], {{source, map->output}});
      copies.insert(&order[position]);
    }
  }
  std::vector<Step> kept;
  for (Step& step : program.body.steps) {
    if (!copies.contains(&step)) kept.push_back(std::move(step));
  }
  program.body.steps = std::move(kept);
}

}  // namespace

void remove_copies(Program& program) {
  redirect_readers(program);
  redirect_writers(program);
}

}  // namespace onnx2cpp::codegen
