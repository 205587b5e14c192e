#include "rmodel/ops/loop_counting.hpp"

#include <map>
#include <optional>

#include "rmodel/ir/simplify.hpp"
#include "rmodel/ir/traverse.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/sizes.hpp"

namespace onnx2cpp::ops {
namespace {

/// By position among the carried values.
using Sizes = std::map<std::size_t, Expr>;

std::optional<Expr> integer_size(Builder& builder, const Value& value) {
  const auto* tensor = std::get_if<Tensor>(&value);
  if (tensor == nullptr || !tensor->size().is(1)) return std::nullopt;
  if (tensor->type() != DType::int64 && tensor->type() != DType::int32) return std::nullopt;
  const auto elements = builder.elements(*tensor);
  return elements ? std::optional(elements->front()) : std::nullopt;
}

Values with_sizes(Builder& builder, Values carried, const Sizes& sizes) {
  for (const auto& [position, size] : sizes) {
    const Tensor replaced = std::get<Tensor>(carried[position]);
    carried[position] = filled(builder, replaced.type(), replaced.shape(), size);
  }
  return carried;
}

/// Lowers the body on unknown values, shows the result to `inspect`, and drops the steps.
void probe(Builder& builder, const LoopSpecification& loop, Expr iteration, const Sizes& sizes,
           const std::function<void(const LoopState&)>& inspect) {
  try {
    builder.block([&] {
      Values unknown;
      for (const Value& value : loop.start.carried) {
        const auto* tensor = std::get_if<Tensor>(&value);
        if (tensor == nullptr) return;
        unknown.emplace_back(builder.variable(tensor->type(), tensor->shape()));
      }
      unknown = with_sizes(builder, unknown, sizes);
      const LoopState next = loop.body(iteration, unknown);
      for (std::size_t position = 0; position < unknown.size(); ++position) {
        const auto* tensor = std::get_if<Tensor>(&next.carried[position]);
        if (tensor == nullptr ||
            !may_be_tied(std::get<Tensor>(unknown[position]).shape(), tensor->shape(), iteration))
          return;
      }
      inspect(next);
    });
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the body is lowered again, and reports it then
  }
}

Expr unknown_count() { return new_dim(DimKind::counter, max_dimension); }

/// Makes the body compute its counters from the iteration.
void replace_counters(Builder& builder, LoopSpecification& loop) {
  Sizes starts;
  Sizes unknowns;
  for (std::size_t position = 0; position < loop.start.carried.size(); ++position) {
    const auto start = integer_size(builder, loop.start.carried[position]);
    if (!start || !proves(builder, *start >= 0) || is_endless(*start)) continue;
    starts[position] = *start;
    unknowns[position] = unknown_count();
  }
  if (starts.empty()) return;
  Sizes steps;
  probe(builder, loop, unknown_count(), unknowns, [&](const LoopState& next) {
    for (const auto& [position, unknown] : unknowns) {
      const auto following = integer_size(builder, next.carried[position]);
      const Expr step = following ? *following - unknown : Expr(-1);
      if (step.as_int() >= 0 && !is_endless(step)) steps[position] = step;
    }
  });
  loop.body = [&builder, starts, steps, body = loop.body](Expr iteration, const Values& carried) {
    Sizes counters;
    for (const auto& [position, step] : steps) counters[position] = starts.at(position) + iteration * step;
    return body(iteration, with_sizes(builder, carried, counters));
  };
}

/// A conjunction of comparisons, with those of whole floats made on integers.
Expr on_integers(Builder& builder, Expr condition) {
  Expr result = true;
  for (const Expr part : conjuncts_of(condition)) {
    const bool compares = part.op() == Op::less || part.op() == Op::less_equal;
    const auto left = compares ? whole_number(builder, part.operand(0)) : std::nullopt;
    const auto right = compares ? whole_number(builder, part.operand(1)) : std::nullopt;
    result = result && (left && right ? apply(part.op(), {*left, *right}) : part);
  }
  return result;
}

/// For a comparison that holds up to some iteration and never after, that iteration. It may be negative.
std::optional<Expr> last_holding(Expr comparison, Expr iteration) {
  if (comparison.op() != Op::less_equal || comparison.operand(0).type() != DType::int64) return std::nullopt;
  const Expr margin = comparison.operand(1) - comparison.operand(0);
  const Expr first = substitute(margin, {{iteration, 0}});
  const Expr fall = first - substitute(margin, {{iteration, 1}});
  if (!(fall.as_int() > 0) || !first.is_entry_size() || margin != first - fall * iteration)
    return std::nullopt;
  return floor_div(first, fall);
}

/// The number of iterations, if `resume`, which is tested after each, is made of such comparisons.
std::optional<Expr> trips_until_false(Expr trips, Expr enter, Expr resume, Expr iteration) {
  // Usually the loop is entered on the same test, as if after an iteration -1.
  const bool tests_first = enter == substitute(resume, {{iteration, -1}});
  for (const Expr part : conjuncts_of(resume)) {
    if (part.is(1)) continue;
    const auto last = last_holding(part, iteration);
    if (!last) return std::nullopt;
    trips = min(trips, max(*last + 2, tests_first ? 0 : 1));
  }
  return tests_first ? trips : select(enter, trips, 0);
}

}  // namespace

LoopSpecification as_counted_loop(Builder& builder, LoopSpecification loop) {
  replace_counters(builder, loop);
  const Expr iteration = unknown_count();
  Expr resume;
  probe(builder, loop, iteration, {}, [&](const LoopState& next) { resume = next.resume; });
  std::optional<Expr> trips;
  if (resume.defined() && resume.is_size()) {
    trips = trips_until_false(loop.trips, on_integers(builder, loop.start.resume),
                              on_integers(builder, resume), iteration);
  }
  loop.stops_early = !trips;
  if (!trips) return loop;
  if (trips->as_int() > max_dimension) fail("the loop never ends");
  loop.trips = *trips;
  loop.start.resume = true;
  return loop;
}

}  // namespace onnx2cpp::ops
