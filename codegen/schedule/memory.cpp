#include "codegen/schedule/memory.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

// Positions in a StepOrder, both inclusive.
struct Lifetime {
  const Buffer* buffer;
  std::size_t first = SIZE_MAX;
  std::size_t last = 0;
  Expr window_bytes{};
  std::vector<const Buffer*> rivals{};  ///< It can't have their slots, although they end before `first`.

  Expr bytes() const { return window_bytes.defined() ? window_bytes : byte_bound(*buffer); }
};

// By position, the first and the last of the steps that may run at the same time.
using Moments = std::vector<std::pair<std::size_t, std::size_t>>;

Moments moments_of(const StepOrder& order, const std::vector<Overlap>& overlaps) {
  std::unordered_map<const Step*, std::size_t> positions;
  Moments moments;
  for (std::size_t position = 0; position < order.size(); ++position) {
    if (!overlaps.empty()) positions[&order[position]] = position;
    moments.emplace_back(position, position);
  }
  for (const Overlap& overlap : overlaps) {
    const std::size_t first = positions.at(overlap.first);
    const std::size_t end = order.end_of(positions.at(overlap.last));
    for (std::size_t position = first; position < end; ++position) moments[position] = {first, end - 1};
  }
  return moments;
}

// What a loop reads from outside lives through all its iterations, and so does a variable.
Lifetime lifetime_of(const Buffer* buffer, const StepOrder& order, const Moments& moments) {
  const StepOrder::Positions& writers = order.writers_of(buffer);
  const auto origin =
      buffer->role == Role::temporary && !writers.empty() ? std::optional(writers[0]) : std::nullopt;
  Lifetime lifetime{buffer};
  for (const StepOrder::Positions* positions : {&writers, &order.readers_of(buffer)}) {
    for (const std::size_t position : *positions) {
      const std::size_t outer = order.outermost_apart_from(position, origin);
      lifetime.first = std::min(lifetime.first, moments[outer].first);
      const std::size_t last = order[outer].as<Loop>() != nullptr ? order.end_of(outer) - 1 : outer;
      lifetime.last = std::max(lifetime.last, moments[last].second);
    }
  }
  return lifetime;
}

// The result of a branch whose first side is one kernel needn't live through all of the second.
void begin_in_second_side(Lifetime& lifetime, const StepOrder& order, const Moments& moments) {
  const StepOrder::Positions& writers = order.writers_of(lifetime.buffer);
  const StepOrder::Positions& readers = order.readers_of(lifetime.buffer);
  if (writers.size() < 2 || writers[0] != lifetime.first || writers[0] == 0) return;
  const auto* branch = order[writers[0] - 1].as<If>();
  if (branch == nullptr || branch->then_block.steps.size() != 1 ||
      order.block_of(writers[1]) != &branch->else_block || moments[writers[0]].second != writers[0] ||
      (!readers.empty() && readers[0] < writers[1]))
    return;
  lifetime.first = moments[writers[1]].first;
  lifetime.rivals = reads_of(order[writers[0]]);
  for (const Buffer* result : writes_of(order[writers[0]])) lifetime.rivals.push_back(result);
}

// Else a large buffer would grow a small rival's slot, and the result would need yet another.
void hold_small_rivals(std::vector<Lifetime>& lifetimes) {
  for (const Lifetime& result : lifetimes) {
    for (const Buffer* rival : result.rivals) {
      const auto found = std::ranges::find(lifetimes, rival, &Lifetime::buffer);
      if (found != lifetimes.end() && 2 * typical(byte_bound(*rival)) < typical(byte_bound(*result.buffer)))
        found->last = std::max(found->last, result.first);
    }
  }
}

std::vector<Lifetime> arena_lifetimes(const StepOrder& order, const Moments& moments,
                                      const MemoryDemands& demands) {
  std::vector<Lifetime> lifetimes;
  std::unordered_set<const Buffer*> seen;
  for (std::size_t position = 0; position < order.size(); ++position) {
    if (const auto* kernel = order[position].as<Kernel>())
      seen.insert(kernel->locals.begin(), kernel->locals.end());
    for (const auto& buffers : {reads_of(order[position]), writes_of(order[position])}) {
      for (const Buffer* buffer : buffers) {
        const bool is_ours =
            buffer->role == Role::temporary || (buffer->role == Role::variable && !buffer->is_state);
        if (!is_ours || demands.output_parts.contains(buffer) || !seen.insert(buffer).second) continue;
        const auto window = demands.windows.find(buffer);
        lifetimes.push_back(
            window == demands.windows.end()
                ? lifetime_of(buffer, order, moments)
                : Lifetime{buffer, position, order.readers_of(buffer).back(), window->second});
        if (!demands.runs_in_turn) begin_in_second_side(lifetimes.back(), order, moments);
      }
    }
    if (const auto found = demands.workspaces.find(&order[position]); found != demands.workspaces.end()) {
      for (const Buffer* buffer : found->second)
        lifetimes.push_back({buffer, moments[position].first, moments[position].second});
    }
  }
  hold_small_rivals(lifetimes);
  std::stable_sort(lifetimes.begin(), lifetimes.end(),
                   [](const Lifetime& a, const Lifetime& b) { return a.first < b.first; });
  return lifetimes;
}

// Whether the stages up to `last` read the buffer only in their own rows, and that one only where it writes.
bool is_read_in_step(const Kernel& kernel, std::size_t last, const Buffer* buffer) {
  const Map& map = *kernel.stages[last].as<Map>();
  const Expr width = row_width(kernel.stages[last]);
  for (std::size_t position = 0; position < kernel.stages.size(); ++position) {
    const Step& stage = kernel.stages[position];
    const std::vector<const Buffer*> reads = reads_of(stage);
    if (std::find(reads.begin(), reads.end(), buffer) == reads.end()) continue;
    const auto* product = stage.as<MatMul>();
    if (position > last ||
        (product != nullptr && (product->view || product->right == buffer || product->depth != width)))
      return false;
    for (const Expr node : post_order(expressions_of(stage))) {
      if (node.op() != Op::load || node->buffer != buffer) continue;
      if (position == last ? node.operand(1) != linearize(indices(map.shape), map.shape)
                           : !offset_in_row(node, kernel.rows, width))
        return false;
    }
  }
  return true;
}

// The operand that a result may be written over, if it has one.
const Buffer* overwritable_operand(const Lifetime& result, const StepOrder& order,
                                   const std::unordered_map<const Buffer*, std::size_t>& ends) {
  const auto* kernel = order[result.first].as<Kernel>();
  if (kernel == nullptr || result.buffer->role != Role::temporary) return nullptr;
  for (std::size_t position = 0; position < kernel->stages.size(); ++position) {
    const auto* map = kernel->stages[position].as<Map>();
    if (map == nullptr || map->output != result.buffer) continue;
    const std::vector<Expr> loads = find_all(map->value, Op::load);
    if (std::ssize(loads) >= tuned::fewest_stencil_loads) return nullptr;
    for (const Expr node : loads) {
      const Buffer* operand = node->buffer;
      const auto end = ends.find(operand);
      if (end != ends.end() && end->second == result.first && operand->role == Role::temporary &&
          operand->type == result.buffer->type && product(operand->shape) == product(map->shape) &&
          order.writers_of(operand)[0] < result.first &&
          order.block_of(order.writers_of(operand)[0]) == order.block_of(result.first) &&
          is_read_in_step(*kernel, position, operand))
        return operand;
    }
  }
  return nullptr;
}

// By result, the first of the buffers whose place it takes. That one lives on in its stead.
Renaming overwrite_operands(std::vector<Lifetime>& lifetimes, const StepOrder& order,
                            const Moments& moments) {
  Renaming hosts;
  std::unordered_map<const Buffer*, std::size_t> ends;
  std::unordered_map<const Buffer*, Lifetime*> by_buffer;
  for (Lifetime& lifetime : lifetimes) {
    const bool runs_alone = moments[lifetime.first].first == moments[lifetime.first].second;
    if (const Buffer* operand = runs_alone ? overwritable_operand(lifetime, order, ends) : nullptr) {
      ends.erase(operand);
      const Buffer* host = hosts.contains(operand) ? hosts.at(operand) : operand;
      hosts.emplace(lifetime.buffer, host);
      by_buffer.at(host)->last = lifetime.last;
    }
    ends.emplace(lifetime.buffer, lifetime.last);
    by_buffer.emplace(lifetime.buffer, &lifetime);
  }
  std::erase_if(lifetimes, [&](const Lifetime& lifetime) { return hosts.contains(lifetime.buffer); });
  return hosts;
}

// A buffer takes the smallest free slot that holds it. Failing that it grows the largest, unless it would
// waste a slot of many times its size that a later buffer may want.
MemoryPlan assign_slots(const std::vector<Lifetime>& lifetimes, double most_waste) {
  MemoryPlan plan;
  std::multimap<double, std::size_t> free_by_size;
  std::multimap<std::size_t, std::size_t> busy_by_end;
  std::multiset<double> later_sizes;
  for (const Lifetime& lifetime : lifetimes) later_sizes.insert(typical(lifetime.bytes()));
  for (const Lifetime& lifetime : lifetimes) {
    for (; !busy_by_end.empty() && busy_by_end.begin()->first < lifetime.first;
         busy_by_end.erase(busy_by_end.begin())) {
      const std::size_t slot = busy_by_end.begin()->second;
      free_by_size.emplace(typical(plan.slot_bytes[slot]), slot);
    }
    const Expr bytes = lifetime.bytes();
    const bool is_largest = typical(bytes) == *later_sizes.rbegin();
    later_sizes.erase(later_sizes.find(typical(bytes)));
    std::multimap<double, std::size_t> barred;
    for (const Buffer* rival : lifetime.rivals) {
      const auto taken = plan.slot_of.find(rival);
      const auto is_taken = [&](const auto& free) {
        return taken != plan.slot_of.end() && free.second == taken->second;
      };
      if (const auto free = std::ranges::find_if(free_by_size, is_taken); free != free_by_size.end())
        barred.insert(free_by_size.extract(free));
    }
    auto chosen = free_by_size.lower_bound(typical(bytes));
    if (chosen == free_by_size.end() ||
        (!is_largest && chosen->first > most_waste * std::max<double>(typical(bytes), slot_alignment))) {
      chosen = chosen == free_by_size.begin() ? free_by_size.end() : std::prev(chosen);
    }
    std::size_t slot = plan.slot_bytes.size();
    if (chosen == free_by_size.end()) {
      plan.slot_bytes.push_back(bytes);
    } else {
      slot = free_by_size.extract(chosen).mapped();
      plan.slot_bytes[slot] = max(plan.slot_bytes[slot], bytes);
    }
    free_by_size.merge(barred);
    plan.slot_of.emplace(lifetime.buffer, slot);
    busy_by_end.emplace(lifetime.last, slot);
  }
  return plan;
}

bool is_smaller(const MemoryPlan& first, const MemoryPlan& second) {
  const auto bytes_of = [](const MemoryPlan& plan) {
    double total = 0;
    for (const Expr bytes : plan.slot_bytes) total += typical(bytes);
    return total;
  };
  return bytes_of(first) < bytes_of(second);
}

// Sizes in a fixed ratio other than 1 are equal only where both are empty.
bool may_be_one_buffer(const Port& input, const Port& output) {
  if (input.type != output.type || input.buffer->role != Role::input) return false;
  const Expr first = byte_bound(*input.buffer);
  const Expr second = byte_bound(*output.buffer);
  const auto varying = [](Expr bytes) {
    return bytes.op() == Op::mul && bytes.operand(1).is_constant() ? bytes.operand(0) : bytes;
  };
  return first == second || (varying(first) != varying(second) && !equal(first, second).is(0));
}

void guard_aliases(const Program& program, const StepOrder& order, const Moments& moments, MemoryPlan& plan) {
  std::vector<std::pair<std::size_t, const Port*>> writes;
  for (const Port& output : program.outputs) {
    std::size_t first = lifetime_of(output.buffer, order, moments).first;
    for (const auto& [buffer, part] : plan.output_parts) {
      if (part.output == output.buffer) first = std::min(first, lifetime_of(buffer, order, moments).first);
    }
    writes.emplace_back(first, &output);
  }
  std::ranges::stable_sort(writes, {}, [](const auto& write) { return write.first; });
  for (const Port& input : program.inputs) {
    if (order.readers_of(input.buffer).empty()) continue;
    const std::size_t last_read = lifetime_of(input.buffer, order, moments).last;
    const auto end =
        std::ranges::partition_point(writes, [&](const auto& write) { return write.first <= last_read; });
    if (std::none_of(writes.begin(), end,
                     [&](const auto& write) { return may_be_one_buffer(input, *write.second); }))
      continue;
    const auto early = static_cast<std::size_t>(end - writes.begin());
    while (plan.outputs.size() < early) plan.outputs.push_back(writes[plan.outputs.size()].second->buffer);
    plan.alias_guards.push_back({input.buffer, early, plan.slot_bytes.size()});
    plan.slot_bytes.push_back(byte_bound(*input.buffer));
  }
}

MemoryPlan smallest_plan(const std::vector<Lifetime>& lifetimes) {
  return std::min(assign_slots(lifetimes, tuned::most_slot_waste[0]),
                  assign_slots(lifetimes, tuned::most_slot_waste[1]), is_smaller);
}

bool is_elastic(const Lifetime& lifetime) {
  const std::vector<Expr> nodes = post_order(lifetime.buffer->shape);
  return std::ranges::any_of(nodes, [](Expr node) { return node->dim_kind == DimKind::measured; }) &&
         byte_bound(*lifetime.buffer)->high > tuned::largest_inelastic_bytes;
}

}  // namespace

Expr byte_bound(const Buffer& buffer) {
  Expr bytes = byte_size(buffer.type);
  for (const Expr extent : buffer.shape) {
    const std::optional<Expr> bound = upper_bound(extent);
    ensure(bound.has_value(), "every extent has a bound");
    bytes = bytes * *bound;
  }
  return bytes;
}

MemoryPlan plan_memory(const Program& program, const MemoryDemands& demands) {
  const bool in_turn = demands.runs_in_turn;
  // Nothing is edited through the order.
  const StepOrder order(const_cast<Program&>(program));
  const Moments moments = moments_of(order, demands.overlaps);
  std::vector<Lifetime> lifetimes = arena_lifetimes(order, moments, demands);
  const Renaming hosts = in_turn ? overwrite_operands(lifetimes, order, moments) : Renaming();
  const auto elastic = std::stable_partition(lifetimes.begin(), lifetimes.end(), [&](const Lifetime& each) {
    return !in_turn || !is_elastic(each);
  });
  MemoryPlan plan = smallest_plan({lifetimes.begin(), elastic});
  MemoryPlan outside = smallest_plan({elastic, lifetimes.end()});
  plan.elastic_bytes = std::move(outside.slot_bytes);
  plan.elastic_slot_of = std::move(outside.slot_of);
  for (const auto& [result, host] : hosts) {
    auto& slots = plan.slot_of.contains(host) ? plan.slot_of : plan.elastic_slot_of;
    slots.emplace(result, slots.at(host));
  }
  plan.output_parts = demands.output_parts;
  guard_aliases(program, order, moments, plan);
  return plan;
}

}  // namespace onnx2cpp::codegen
