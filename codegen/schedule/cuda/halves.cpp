#include <algorithm>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/schedule/cuda/chains.hpp"
#include "codegen/schedule/cuda/scheduler.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cuda {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

bool multiplies_halves(const Step& step) {
  const auto* kernel = step.as<Kernel>();
  return kernel != nullptr && kernel->stages.size() > 1 &&
         std::ranges::any_of(kernel->stages, [](const Step& stage) {
           return stage.as<MatMul>() != nullptr && !takes_bytes(stage);
         });
}

// Only what lies between two chains of products is rounded: it would mostly be an operand's rounding anyway.
bool suits_halves(const Step& stage, std::size_t position, const StepOrder& order) {
  const Buffer* buffer = output_of(stage);
  if (buffer->role != Role::temporary || buffer->type != DType::float32 || stage.as<Reduce>() != nullptr ||
      is_local(*order[position].as<Kernel>(), buffer) ||
      typical(buffer->shape) < tuned::fewest_half_elements ||
      row_width(stage)->high < tuned::narrowest_half_row)
    return false;
  return std::ranges::all_of(order.readers_of(buffer), [&](std::size_t reader) {
    const auto takes_whole = [&](const Step& other) {
      return other.as<MatMul>() != nullptr && reads(other, buffer);
    };
    return reader == position || (multiplies_halves(order[reader]) &&
                                  std::ranges::none_of(order[reader].as<Kernel>()->stages, takes_whole));
  });
}

void read_halves(Step& step, const Buffer* floats, const Buffer* halves) {
  transform_expressions(step, [&](Expr value) {
    return rewrite(value, [&](Expr node) {
      return node.op() == Op::load && node->buffer == floats
                 ? cast(DType::float32, load(halves, index_of(node), node.operand(0)))
                 : node;
    });
  });
}

}  // namespace

void store_halves(Program& program, const Scheduling& scheduling) {
  const StepOrder order(program);
  for (std::size_t position = 0; position < order.size(); ++position) {
    if (!multiplies_halves(order[position]) || order.loop_of(position)) continue;
    Kernel& kernel = *order[position].as<Kernel>();
    for (std::size_t next = kernel.stages.size(); next-- > 0;) {
      Step& stage = kernel.stages[next];
      const Buffer* floats = output_of(stage);
      if (!suits_halves(stage, position, order) || !scheduling.chooser.decide(floats, Knob::halves, true))
        continue;
      const Buffer* halves = new_buffer(Role::temporary, DType::float16, floats->shape, floats->name);
      for (const std::size_t reader : order.readers_of(floats)) {
        if (reader != position) read_halves(order[reader], floats, halves);
      }
      auto* map = stage.as<Map>();
      if (map != nullptr && std::ranges::count(order.readers_of(floats), position) == 0) {
        *map = {halves, map->shape, cast(DType::float16, map->value)};
        continue;
      }
      Step copy = copy_of(halves, floats, {kernel.rows, row_width(stage)});
      copy.as<Map>()->value = cast(DType::float16, copy.as<Map>()->value);
      kernel.stages.insert(kernel.stages.begin() + static_cast<std::ptrdiff_t>(next) + 1, std::move(copy));
      kernel.locals.push_back(floats);
    }
  }
}

}  // namespace onnx2cpp::codegen::cuda
