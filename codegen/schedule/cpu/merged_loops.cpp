// A small recurrent cell waits on its own results most of the time. Two that don't depend on each other, such
// as the directions of a layer, fill each other's gaps when they share a loop.
#include <algorithm>
#include <iterator>
#include <unordered_set>

#include "codegen/passes/analysis.hpp"
#include "codegen/schedule/cpu/order.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

using Buffers = std::unordered_set<const Buffer*>;

struct Accesses {
  Buffers reads;
  Buffers writes;

  void add(const Step& step) {
    const auto add_one = [&](const Step& next) {
      for (const Buffer* buffer : reads_of(next)) reads.insert(buffer);
      for (const Buffer* buffer : writes_of(next)) writes.insert(buffer);
    };
    add_one(step);
    for (const Block* inner : blocks_of(step)) for_each_step(*inner, add_one);
  }

  bool conflict_with(const Accesses& other) const {
    const auto meet = [](const Buffers& first, const Buffers& second) {
      return std::ranges::any_of(first, [&](const Buffer* buffer) { return second.contains(buffer); });
    };
    return meet(other.reads, writes) || meet(other.writes, writes) || meet(other.writes, reads);
  }
};

bool computes(const Step& step) { return !writes_of(step).empty(); }

// Its counter can be renamed, since no buffer's shape holds it, and it can't end early.
bool is_plain_loop(const Step& step) {
  const auto* loop = step.as<Loop>();
  const auto has_fixed_shapes = [](const Step& inner) {
    return computes(inner) && std::ranges::all_of(writes_of(inner), [](const Buffer* buffer) {
             return std::ranges::all_of(buffer->shape, &Expr::is_entry_size);
           });
  };
  return loop != nullptr && loop->resume == nullptr && loop->body.checks.empty() &&
         std::ranges::all_of(loop->body.steps, has_fixed_shapes);
}

double weights_in(const Loop& loop) {
  double count = 0;
  for (const Step& step : loop.body.steps) {
    if (const auto* product = step.as<MatMul>()) count += typical(product->depth) * typical(product->columns);
  }
  return count;
}

// The weights of a merged loop should stay in the first-level cache, beside some data.
bool are_partners(const Loop& first, const Step& later, const Scheduling& scheduling) {
  if (!is_plain_loop(later)) return false;
  const Loop& second = *later.as<Loop>();
  const bool fits =
      sizeof(float) * (weights_in(first) + weights_in(second)) <=
      tuned::cache_share_of_weights * static_cast<double>(scheduling.target.cpu.first_level_bytes);
  return first.trips == second.trips &&
         first.body.steps.size() + second.body.steps.size() <= tuned::longest_merged_body &&
         (second.body.steps.empty() ||
          scheduling.chooser.decide(output_of(second.body.steps.front()), Knob::merges, fits));
}

void append_body(Step& first, Step second) {
  Loop& loop = *first.as<Loop>();
  const Substitution counters{{second.as<Loop>()->counter, loop.counter}};
  for (Step& step : second.as<Loop>()->body.steps) {
    transform_expressions(step, [&](Expr value) { return substitute(value, counters); });
    loop.body.steps.push_back(std::move(step));
  }
  first.nodes.insert(first.nodes.end(), second.nodes.begin(), second.nodes.end());
}

// Moves the loop at `position`, and the steps that depend on it, down to the next loop that doesn't.
bool merge_with_next(std::vector<Step>& steps, std::size_t position, const Scheduling& scheduling) {
  Accesses delayed;
  delayed.add(steps[position]);
  std::vector<bool> is_delayed{true};
  for (std::size_t next = position + 1; next < std::min(steps.size(), position + tuned::furthest_move);
       ++next) {
    if (!computes(steps[next]) && !is_plain_loop(steps[next])) return false;
    Accesses accesses;
    accesses.add(steps[next]);
    is_delayed.push_back(delayed.conflict_with(accesses));
    if (is_delayed.back()) {
      delayed.add(steps[next]);
    } else if (are_partners(*steps[position].as<Loop>(), steps[next], scheduling)) {
      append_body(steps[position], std::move(steps[next]));
      const auto begin = steps.begin() + static_cast<std::ptrdiff_t>(position);
      std::vector<Step> ordered;
      for (const bool wanted : {false, true}) {
        for (std::size_t step = position; step < next; ++step) {
          if (is_delayed[step - position] == wanted) ordered.push_back(std::move(steps[step]));
        }
      }
      steps.erase(std::move(ordered.begin(), ordered.end(), begin));
      return true;
    }
  }
  return false;
}

}  // namespace

void merge_loops(Program& program, const Scheduling& scheduling) {
  for_each_block(program.body, [&](Block& block) {
    for (std::size_t position = 0; position < block.steps.size();) {
      if (!is_plain_loop(block.steps[position]) || !merge_with_next(block.steps, position, scheduling))
        ++position;
    }
  });
}

}  // namespace onnx2cpp::codegen::cpu
