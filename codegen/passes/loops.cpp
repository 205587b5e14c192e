// A small recurrent cell waits on its own results most of the time. Two that don't depend on each other, such
// as the directions of a layer, fill each other's gaps when they share a loop.
#include <algorithm>
#include <iterator>
#include <unordered_set>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/passes.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

constexpr std::size_t furthest_partner = 32;  // steps
constexpr std::size_t longest_body = 64;
// The weights of a merged loop should stay in the first-level cache.
constexpr double most_weights = 7 << 10;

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

bool are_partners(const Step& first, const Step& second) {
  return is_plain_loop(second) && first.as<Loop>()->trips == second.as<Loop>()->trips &&
         first.as<Loop>()->body.steps.size() + second.as<Loop>()->body.steps.size() <= longest_body &&
         weights_in(*first.as<Loop>()) + weights_in(*second.as<Loop>()) <= most_weights;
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
bool merge_with_next(std::vector<Step>& steps, std::size_t position) {
  Accesses delayed;
  delayed.add(steps[position]);
  std::vector<bool> is_delayed{true};
  for (std::size_t next = position + 1; next < std::min(steps.size(), position + furthest_partner); ++next) {
    if (!computes(steps[next]) && !is_plain_loop(steps[next])) return false;
    Accesses accesses;
    accesses.add(steps[next]);
    is_delayed.push_back(delayed.conflict_with(accesses));
    if (is_delayed.back()) {
      delayed.add(steps[next]);
    } else if (are_partners(steps[position], steps[next])) {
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

void merge_loops(Program& program) {
  for_each_block(program.body, [](Block& block) {
    for (std::size_t position = 0; position < block.steps.size();) {
      if (!is_plain_loop(block.steps[position]) || !merge_with_next(block.steps, position)) ++position;
    }
  });
}

}  // namespace onnx2cpp::codegen
