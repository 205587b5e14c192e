#include <algorithm>
#include <unordered_set>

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

}  // namespace

bool has_fixed_shapes(const Step& step) {
  return computes(step) && std::ranges::all_of(writes_of(step), [](const Buffer* buffer) {
           return std::ranges::all_of(buffer->shape, &Expr::is_entry_size);
         });
}

bool is_plain_loop(const Step& step) {
  const auto* loop = step.as<Loop>();
  return loop != nullptr && loop->resume == nullptr && loop->body.checks.empty() &&
         std::ranges::all_of(loop->body.steps, has_fixed_shapes);
}

std::optional<std::size_t> bring_together(std::vector<Step>& steps, std::size_t first, std::size_t count,
                                          const std::function<bool(const Step&)>& accepts) {
  Accesses delayed;
  for (std::size_t next = first; next < first + count; ++next) delayed.add(steps[next]);
  enum Rank : std::uint8_t { earlier, together, later };
  std::vector<Rank> ranks(count, together);
  for (std::size_t next = first + count; next < std::min(steps.size(), first + tuned::furthest_move);
       ++next) {
    if (!computes(steps[next]) && !is_plain_loop(steps[next])) break;
    Accesses accesses;
    accesses.add(steps[next]);
    ranks.push_back(delayed.conflict_with(accesses) ? later : accepts(steps[next]) ? together : earlier);
    if (ranks.back() == later) delayed.add(steps[next]);
    if (ranks.back() != together) continue;
    std::vector<Step> ordered;
    for (const Rank rank : {earlier, together, later}) {
      for (std::size_t step = first; step <= next; ++step) {
        if (ranks[step - first] == rank) ordered.push_back(std::move(steps[step]));
      }
    }
    std::ranges::move(ordered, steps.begin() + static_cast<std::ptrdiff_t>(first));
    return first + static_cast<std::size_t>(std::ranges::count(ranks, earlier));
  }
  return std::nullopt;
}

}  // namespace onnx2cpp::codegen::cpu
