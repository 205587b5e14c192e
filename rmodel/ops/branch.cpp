#include "rmodel/ops/branch.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "rmodel/ops/advice.hpp"
#include "rmodel/ops/movement.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/sequence.hpp"
#include "rmodel/ops/strings.hpp"

namespace onnx2cpp::ops {
namespace {

constexpr std::size_t most_open_branches = 4 * limits::nesting;
constexpr std::int64_t most_size_elements = 64;

/// Fixes a condition while it lives.
class Assumption {
 public:
  Assumption(Lowering& lowering, Expr fact) : assumed_(lowering.assumed) {
    if (assumed_.size() >= most_open_branches) {
      throw Refusal(
          fmt::format("more than {} branches change a rank; fix the sizes with --shape", most_open_branches));
    }
    assumed_.push_back(fact);
  }
  ~Assumption() { assumed_.pop_back(); }
  Assumption(const Assumption&) = delete;
  Assumption& operator=(const Assumption&) = delete;

 private:
  std::vector<Expr>& assumed_;
};

struct Path {
  Block block;
  Values results;
  std::optional<std::string> failure;
};

Path try_path(Lowering& lowering, Expr condition, bool holds, const std::function<Values(bool)>& build) {
  const Assumption assumption(lowering, holds ? condition : !condition);
  Path path;
  try {
    path.block = lowering.builder.block([&] {
      if (condition.is_entry_size())
        lowering.builder.require(holds ? condition : !condition, "the branch is never taken");
      path.results = build(holds);
      for (Value& result : path.results) result = with_fixed_length(lowering.builder, result);
    });
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    path.failure = fmt::format("the branch that is taken fails at {}", error.what());
  }
  return path;
}

std::vector<Tensor*> tensors_in(Value& value) {
  if (auto* tensor = std::get_if<Tensor>(&value)) return {tensor};
  if (auto* maybe = std::get_if<Maybe>(&value)) return {&maybe->element, &maybe->is_present};
  if (auto* strings = std::get_if<Strings>(&value)) return {&strings->positions};
  std::vector<Tensor*> tensors;
  if (auto* sequence = std::get_if<Tensors>(&value)) {
    for (Tensor& tensor : *sequence) tensors.push_back(&tensor);
  }
  return tensors;
}

/// Where one branch gives a tensor and the other may give none, both become a Maybe.
void unify_optionals(Builder& builder, Value& first, Value& second) {
  const auto is_optional = [](const Value& value) {
    return std::holds_alternative<Tensor>(value) || std::holds_alternative<Maybe>(value) ||
           std::holds_alternative<std::monostate>(value);
  };
  if (first.index() == second.index() || !is_optional(first) || !is_optional(second)) return;
  const Tensor like = *tensors_in(std::holds_alternative<std::monostate>(first) ? second : first).front();
  for (Value* value : {&first, &second}) {
    if (const auto* tensor = std::get_if<Tensor>(value)) {
      *value = Maybe{*tensor, filled(builder, DType::boolean, {}, true)};
    } else if (std::holds_alternative<std::monostate>(*value)) {
      Shape shape = like.shape();
      std::ranges::replace_if(
          shape, [](Expr extent) { return !extent.is_constant(); }, Expr(0));
      *value = Maybe{filled(builder, like.type(), shape, 0), filled(builder, DType::boolean, {}, false)};
    }
  }
}

void unify_strings(Builder& builder, Value& first, Block& first_block, Value& second, Block& second_block) {
  auto* left = std::get_if<Strings>(&first);
  auto* right = std::get_if<Strings>(&second);
  if (left == nullptr || right == nullptr) return;
  const Strings common = common_table({*left, *right});
  builder.extend(first_block, [&] { *left = in_table_of(builder, *left, common); });
  builder.extend(second_block, [&] { *right = in_table_of(builder, *right, common); });
}

void require_joinable(Builder& builder, Expr condition, Value& first, Value& second) {
  for (const Value* value : {&first, &second}) {
    if (const auto* varying = std::get_if<VaryingRank>(value))
      throw Fork(varying->shapes.condition, "a rank depends on sizes; fix them with --shape");
  }
  const std::string results =
      fmt::format("one branch gives {} and the other {}", describe(first), describe(second));
  const std::vector<Tensor*> left = tensors_in(first);
  const std::vector<Tensor*> right = tensors_in(second);
  bool same_form = first.index() == second.index() && left.size() == right.size();
  for (std::size_t position = 0; same_form && position < left.size(); ++position) {
    if (left[position]->type() != right[position]->type()) fail("{}, but their types must agree", results);
    same_form = left[position]->rank() == right[position]->rank();
  }
  if (!same_form) throw Fork(condition, results + advice_to_fix(builder, condition));
}

/// Carries the results of two paths out of their blocks.
class Join {
 public:
  Join(Builder& builder, Expr condition, Block then_block, Block else_block)
      : builder_(builder), condition_(condition), blocks_{std::move(then_block), std::move(else_block)} {}

  /// Gives a function that makes the joined tensor once `finish` has been called.
  std::function<Tensor()> add(const Tensor& first, const Tensor& second) {
    if (first.buffer() == second.buffer()) return [=] { return first; };
    if (const auto elements = chosen_sizes(first, second)) {
      return
          [=, this] { return viewed(builder_, list_of(builder_, first.type(), *elements), first.shape()); };
    }
    Shape shape;
    bool depends_on_data = false;
    for (std::size_t axis = 0; axis < first.rank(); ++axis) {
      shape.push_back(common_extent(first.shape()[axis], second.shape()[axis]));
      depends_on_data = depends_on_data || !shape.back().defined();
    }
    if (depends_on_data) return add_measured({first, second}, shape);
    const Tensor variable = builder_.variable(first.type(), shape);
    on_each_path([=, this](std::size_t side) { builder_.assign(variable, side == 0 ? first : second); });
    return [=] { return variable; };
  }

  void finish() {
    for (std::size_t side = 0; side < 2; ++side) {
      builder_.extend(blocks_[side], [&] {
        for (const auto& write : writes_) write(side);
      });
    }
    builder_.branch(condition_, std::move(blocks_[0]), std::move(blocks_[1]));
  }

 private:
  void on_each_path(std::function<void(std::size_t side)> write) { writes_.push_back(std::move(write)); }

  /// The elements of a result that is made of sizes on both paths, and so stays a size.
  std::optional<std::vector<Expr>> chosen_sizes(const Tensor& first, const Tensor& second) {
    if (first.shape() != second.shape() || first.size().as_int().value_or(INT64_MAX) > most_size_elements)
      return {};
    if (first.buffer()->is_trained() || second.buffer()->is_trained()) return {};
    std::optional<std::vector<Expr>> elements = builder_.elements(first);
    const std::optional<std::vector<Expr>> others = builder_.elements(second);
    if (!elements || !others) return {};
    for (std::size_t position = 0; position < others->size(); ++position) {
      Expr& element = (*elements)[position];
      if (!element.is_entry_size() || !(*others)[position].is_entry_size()) return {};
      element = select(condition_, element, (*others)[position]);
      if (!element.is_size()) return {};
    }
    return elements;
  }

  bool agree_on_path(std::size_t side, Expr first, Expr second) {
    Block checks{.checks = blocks_[side].checks};
    bool agree = false;
    builder_.extend(checks, [&] { agree = builder_.resolve(first) == builder_.resolve(second); });
    return agree;
  }

  /// Undefined if it must be measured.
  Expr common_extent(Expr first, Expr second) {
    if (first == second) return first;
    if (!first.is_entry_size() || !second.is_entry_size()) return {};
    if (agree_on_path(0, first, second)) return second;
    if (agree_on_path(1, first, second)) return first;
    return condition_.is_size() ? select(condition_, first, second) : Expr();
  }

  static Expr larger_bound(Expr first, Expr second) {
    const std::optional<Expr> bound = upper_bound(max(first, second));
    if (!bound) fail("the size {} has no known bound", to_string(max(first, second)));
    return *bound;
  }

  /// Each path writes its elements densely, and the extents that `shape` leaves undefined.
  std::function<Tensor()> add_measured(const std::array<Tensor, 2>& results, const Shape& shape) {
    const Tensor storage =
        builder_.variable(results[0].type(), {larger_bound(results[0].size(), results[1].size())});
    Tensors extents;
    for (const Expr extent : shape)
      extents.push_back(extent.defined() ? Tensor() : builder_.variable(DType::int64, {}));
    on_each_path([=, this](std::size_t side) {
      const Shape own = results[side].shape();
      builder_.update(storage, Combine::replace, own, [&](const Index& index) {
        return Builder::Update{{linearize(index, own)}, results[side](index)};
      });
      for (std::size_t axis = 0; axis < own.size(); ++axis) {
        if (extents[axis].defined()) builder_.assign(extents[axis], [&](const Index&) { return own[axis]; });
      }
    });
    return [=, this] {
      Shape measured = shape;
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis].defined()) continue;
        measured[axis] = builder_.measure(extents[axis]({}),
                                          larger_bound(results[0].shape()[axis], results[1].shape()[axis]));
      }
      return builder_.map(storage.type(), measured,
                          [&](const Index& index) { return storage({linearize(index, measured)}); });
    };
  }

  Builder& builder_;
  Expr condition_;
  std::array<Block, 2> blocks_;
  std::vector<std::function<void(std::size_t)>> writes_;
};

Values join_paths(Builder& builder, Expr condition, Path then_path, Path else_path) {
  Values results = then_path.results;
  if (results.size() != else_path.results.size()) fail("the branches must have as many outputs");
  for (std::size_t position = 0; position < results.size(); ++position) {
    Value& other = else_path.results[position];
    unify_optionals(builder, results[position], other);
    unify_strings(builder, results[position], then_path.block, other, else_path.block);
    require_joinable(builder, condition, results[position], other);
  }
  Join join(builder, condition, std::move(then_path.block), std::move(else_path.block));
  std::vector<std::pair<Tensor*, std::function<Tensor()>>> pending;
  for (std::size_t position = 0; position < results.size(); ++position) {
    const std::vector<Tensor*> own = tensors_in(results[position]);
    const std::vector<Tensor*> others = tensors_in(else_path.results[position]);
    for (std::size_t element = 0; element < own.size(); ++element)
      pending.emplace_back(own[element], join.add(*own[element], *others[element]));
  }
  join.finish();
  for (const auto& [result, make] : pending) *result = make();
  return results;
}

}  // namespace

std::optional<bool> decided(const Lowering& lowering, Expr condition) {
  condition = lowering.builder.resolve(condition);
  if (condition.is_constant()) return condition.is(1);
  for (const Expr assumed : lowering.assumed) {
    const Expr fact = lowering.builder.resolve(assumed);
    if (fact == condition || fact == !condition) return fact == condition;
  }
  return std::nullopt;
}

void require_at_run_time(Builder& builder, Expr condition, const std::string& message) {
  if (condition.is_size()) {
    builder.require(condition, message);
  } else {
    builder.branch(condition, {}, {.checks = {{false, message}}});
  }
}

Values lower_branches(Lowering& lowering, Expr condition, const std::function<Values(bool)>& path) {
  Builder& builder = lowering.builder;
  if (const auto holds = decided(lowering, condition)) return path(*holds);
  condition = builder.resolve(condition);

  Path else_path = try_path(lowering, condition, false, path);
  if (else_path.failure) {
    require_at_run_time(builder, condition, *else_path.failure);
    const Assumption assumption(lowering, condition);
    return path(true);
  }
  Path then_path = try_path(lowering, condition, true, path);
  if (then_path.failure) {
    require_at_run_time(builder, !condition, *then_path.failure);
    builder.branch(true, std::move(else_path.block), {});
    return else_path.results;
  }
  return join_paths(builder, condition, std::move(then_path), std::move(else_path));
}

}  // namespace onnx2cpp::ops
