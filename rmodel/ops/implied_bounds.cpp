#include "rmodel/ops/implied_bounds.hpp"

#include <algorithm>
#include <set>

#include "rmodel/ir/traverse.hpp"
#include "rmodel/ops/scope.hpp"

namespace onnx2cpp::ops {
namespace {

/// Small enough that a product of a few such sizes stays a size.
constexpr std::int64_t trial_bound = 1 << 12;

std::vector<Expr> alternatives_of(Expr condition) {
  std::vector<Expr> alternatives;
  for (std::vector<Expr> pending{condition}; !pending.empty();) {
    const Expr next = pending.back();
    pending.pop_back();
    if (next.op() != Op::logical_or) {
      alternatives.push_back(next);
    } else {
      pending.insert(pending.end(), next->operands.begin(), next->operands.end());
    }
  }
  return alternatives;
}

/// The e of `dim == e` or `dim <= e`.
std::optional<Expr> limit_in(Expr comparison, Expr dim) {
  const bool compares = comparison.op() == Op::equal || comparison.op() == Op::less_equal;
  if (!compares || comparison.operand(0).type() != DType::int64) return std::nullopt;
  const Expr margin = comparison.operand(1) - comparison.operand(0);
  const Expr rest = substitute(margin, {{dim, 0}});
  if (margin == rest - dim) return rest;
  if (margin == rest + dim && comparison.op() == Op::equal) return -rest;
  return std::nullopt;
}

}  // namespace

std::optional<Expr> ImpliedBounds::bound_from(Expr condition, Expr dim) const {
  std::optional<Expr> bound;
  for (const Expr alternative : alternatives_of(condition)) {
    const std::optional<Expr> limit = limit_in(alternative, dim);
    if (!limit) continue;
    const auto is_open = [&](Expr part) { return std::ranges::count(open_, part, &OpenSize::dim) > 0; };
    const std::optional<Expr> most = upper_bound(*limit);
    if (!most || std::ranges::any_of(find_all(*limit, Op::dim), is_open)) return std::nullopt;
    bound = bound ? max(*bound, *most) : *most;
  }
  // A check for an extent of 1 alone, or against overflow, says nothing of the model's intent.
  const bool is_telling = bound && !bound->is(1) && !(bound->as_int() >= trial_bound * trial_bound);
  return is_telling ? bound : std::nullopt;
}

void ImpliedBounds::search(Builder& builder, const std::string& refusal,
                           const std::function<void()>& lower_rest) {
  if (is_searching_) throw Refusal(refusal);
  is_searching_ = true;
  open_.clear();
  Block trial = builder.block([&] {
    try {
      lower_rest();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): what was checked so far counts
    }
  });
  is_searching_ = false;

  for_each_block(trial, [&](const Block& block) {
    for (const Step& step : block.steps) {
      const auto* check = step.as<Check>();
      if (check == nullptr) continue;
      for (const OpenSize& size : open_) {
        if (const auto bound = bound_from(check->condition, size.dim)) bounds_.emplace(size.site, *bound);
      }
    }
  });
  if (!open_.empty() && bounds_.contains(open_.front().site)) return;
  std::string others;
  std::set<std::string> named;
  for (const OpenSize& size : open_) {
    if (!bounds_.contains(size.site) && named.insert(size.tensor).second && named.size() > 1)
      others += fmt::format(" --max {}=N", size.tensor);
  }
  throw Refusal(others.empty() ? refusal : fmt::format("{}. Later nodes need{}", refusal, others));
}

std::optional<Expr> ImpliedBounds::measure(Builder& builder, Expr value, const Site& site,
                                           const std::string& tensor) {
  if (const auto found = bounds_.find(site); found != bounds_.end())
    return builder.measure(value, found->second);
  if (!is_searching_) return std::nullopt;
  open_.push_back({site, tensor, builder.measure(value, trial_bound)});
  return open_.back().dim;
}

}  // namespace onnx2cpp::ops
