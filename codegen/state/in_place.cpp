// Caches, of which a call changes little: those that it scatters into, and those that it appends to.
#include <algorithm>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/passes.hpp"
#include "codegen/state/state.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

constexpr int deepest_trace = 16;
constexpr std::size_t longest_trace = 4096;
constexpr std::int64_t most_layers = 256;

void edit_steps(Program& program, const std::function<void(Step&)>& edit) {
  for_each_block(program.body, [&](Block& block) { std::ranges::for_each(block.steps, edit); });
}

// The buffer that a step outside all branches and loops copies as it is, where nothing uses that later.
const Buffer* moved_buffer(const StepOrder& order, std::size_t position, const Block& body) {
  const Map* map = order[position].as<Map>();
  if (map == nullptr || order.block_of(position) != &body || map->value.op() != Op::load) return nullptr;
  const Buffer* source = map->value->buffer;
  const StepOrder::Positions& writers = order.writers_of(source);
  const bool is_moved = source->shape == map->shape && map->value == load(source, indices(map->shape)) &&
                        order.readers_of(source).back() == position &&
                        (writers.empty() || writers.back() < position);
  return is_moved ? source : nullptr;
}

// The output must come from the input through variables alone, each of which then stands in its place.
bool share_one_buffer(Program& program, const Port& input, Port& output) {
  const StepOrder order(program);
  std::vector<const Buffer*> chain{output.buffer};
  std::vector<const Step*> copies;
  while (chain.back() != input.buffer) {
    const StepOrder::Positions& writers = order.writers_of(chain.back());
    const Buffer* source = writers.empty() ? nullptr : moved_buffer(order, writers[0], program.body);
    if (source == nullptr || (source != input.buffer && (source->role != Role::variable || source->is_state)))
      return false;
    copies.push_back(&order[writers[0]]);
    chain.push_back(source);
  }
  if (chain.size() < 3) return false;
  Buffer* const cache = new_buffer(Role::variable, output.buffer->type, output.buffer->shape, output.name);
  cache->is_state = true;
  output.buffer = cache;
  std::vector<Step> kept;
  for (const Step& step : program.body.steps) {
    if (std::ranges::count(copies, &step) == 0) kept.push_back(step);
  }
  program.body.steps = std::move(kept);
  Renaming renaming;
  for (const Buffer* buffer : chain) renaming.emplace(buffer, cache);
  edit_steps(program, [&](Step& step) { rename_buffers(step, renaming); });
  return true;
}

// Whether the value is that element, once the Maps that only move it are looked through.
bool traces_to(Expr value, Expr element, const StepOrder& order) {
  for (int depth = 0; value != element && depth < deepest_trace && post_order({value}).size() < longest_trace;
       ++depth) {
    value = rewrite(value, [&](Expr node) {
      const Map* writer = node.op() == Op::load ? order.map_behind(node->buffer) : nullptr;
      if (writer == nullptr || index_of(node).size() != writer->shape.size()) return node;
      return masked(node.operand(0), substitute_indices(writer->value, index_of(node)),
                    Expr::from_bits(node.type(), 0));
    });
  }
  return value == element;
}

// A cache of several layers is stacked from one for each, which are tried in turn.
bool begins_with(const Map& output, const Buffer* input, const StepOrder& order) {
  Index at = indices(input->shape);
  const auto holds = [&] { return traces_to(substitute_indices(output.value, at), load(input, at), order); };
  if (holds()) return true;
  const std::int64_t layers = input->shape[0].as_int().value_or(0);
  for (std::int64_t layer = 0; layer < layers; ++layer) {
    at[0] = layer;
    if (layers > most_layers || !holds()) return false;
  }
  return layers > 0;
}

std::vector<Expr> with_first(std::vector<Expr> list, std::size_t axis) {
  const auto moved = list.begin() + static_cast<std::ptrdiff_t>(axis);
  std::rotate(list.begin(), moved, moved + 1);
  return list;
}

// The input gets its growing axis first, and the output is cut down to what follows it in memory.
bool append(Program& program, Port& input, Port& output, KeptTensor& tensor) {
  const Shape before = input.buffer->shape;
  const auto axis =
      static_cast<std::size_t>(std::ranges::mismatch(before, output.buffer->shape).in1 - before.begin());
  if (axis == before.size()) return false;
  const Expr added = output.buffer->shape[axis] - before[axis];
  Shape tail = before;
  tail[axis] = output.buffer->shape[axis];
  const StepOrder order(program);
  if (tail != output.buffer->shape || added->low < 0 || order.writers_of(output.buffer).size() != 1 ||
      order.is_read_whole(input.buffer))
    return false;
  Map* const map = order[order.writers_of(output.buffer)[0]].as<Map>();
  if (map == nullptr || !begins_with(*map, input.buffer, order)) return false;

  tail[axis] = added;
  output.shape = with_first(tail, axis);
  output.buffer = new_buffer(Role::output, output.buffer->type, output.shape, output.name);
  Index at = indices(output.shape);
  std::rotate(at.begin(), at.begin() + 1, at.begin() + static_cast<std::ptrdiff_t>(axis) + 1);
  at[axis] = at[axis] + before[axis];
  *map = {output.buffer, output.shape, substitute_indices(map->value, at)};

  const Buffer* const given = input.buffer;
  input.shape = with_first(before, axis);
  input.buffer = new_buffer(Role::input, given->type, input.shape, input.name);
  const auto stored = [&](Expr node) {
    if (node.op() != Op::load || node->buffer != given) return node;
    const Index index =
        index_of(node).size() == before.size() ? index_of(node) : delinearize(node.operand(1), before);
    return load(input.buffer, with_first(index, axis), node.operand(0));
  };
  edit_steps(program, [&](Step& step) {
    transform_expressions(step, [&](Expr value) { return rewrite(value, stored); });
  });
  tensor.growing_axis = axis;
  return true;
}

}  // namespace

void update_in_place(Program& whole, KeptState& state) {
  if (state.empty()) return;
  remove_dead_steps(whole);
  const std::size_t count = state.tensors.size();
  for (std::size_t next = 0; next < count; ++next) {
    Port& input = whole.inputs[whole.inputs.size() - count + next];
    Port& output = whole.outputs[whole.outputs.size() - count + next];
    KeptTensor& tensor = state.tensors[next];
    tensor.update = share_one_buffer(whole, input, output) ? StateUpdate::in_place
                    : append(whole, input, output, tensor) ? StateUpdate::appended
                                                           : StateUpdate::anew;
  }
}

}  // namespace onnx2cpp::codegen
