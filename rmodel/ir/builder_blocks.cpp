// The Builder's blocks, and what it requires and learns of sizes within them.
#include <algorithm>
#include <iterator>
#include <unordered_set>

#include "rmodel/ir/builder_state.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/simplify.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::ir {
namespace {

// Messages of checks that are moved from an inner block already name their node.
void require_of(Builder& builder, std::string& node, Expr condition, const std::string& message) {
  const std::string outer = std::exchange(node, "");
  builder.require(condition, message);
  node = outer;
}

// A comparison that is linear in a loop's counter holds throughout if it holds at both ends.
void hoist_linear_checks(Block& body, Expr counter, Expr last) {
  std::erase_if(body.steps, [&](const Step& step) {
    const auto* check = step.as<Check>();
    if (check == nullptr || check->condition.op() != Op::less_equal) return false;
    if (check->condition.operand(0).type() != DType::int64) return false;
    const Expr margin = check->condition.operand(1) - check->condition.operand(0);
    const auto at = [&](Expr iteration) { return substitute(margin, {{counter, iteration}}); };
    if (!at(0).is_entry_size() || !at(1).is_entry_size() || margin != at(0) + (at(1) - at(0)) * counter)
      return false;
    body.checks.push_back({at(0) >= 0 && at(last) >= 0, check->message});
    return true;
  });
}

}  // namespace

Buffer* Builder::State::add_buffer(Role role, DType type, const Shape& shape) {
  return frame().buffers.emplace_back(new_buffer(role, type, shape, node));
}

Step Builder::State::step(decltype(Step::action) action) const {
  return {std::move(action), node.empty() ? std::vector<std::string>{} : std::vector{node}};
}

void Builder::State::append(Step step) {
  const std::vector<const Buffer*> reads = reads_of(step);
  for (const Buffer* written : writes_of(step))
    sources[written].insert(sources[written].end(), reads.begin(), reads.end());
  frame().block.steps.push_back(std::move(step));
}

void Builder::State::fold_or_append(std::vector<Step> steps, const std::vector<Buffer*>& results) {
  if (const auto folded = folder.try_fold(steps, {results.begin(), results.end()})) {
    for (std::size_t position = 0; position < results.size(); ++position) {
      results[position]->role = Role::constant;
      results[position]->data = (*folded)[position];
    }
  } else {
    for (Step& next : steps) append(std::move(next));
  }
}

Block Builder::State::close_frame() {
  Frame closed = std::move(frame());
  frames.pop_back();
  if (closed.facts.has_substitutions()) {
    const auto resolve = [&](Expr value) { return closed.facts.resolve(value); };
    for (Buffer* buffer : closed.buffers) {
      std::transform(buffer->shape.begin(), buffer->shape.end(), buffer->shape.begin(), resolve);
      std::transform(buffer->elements.begin(), buffer->elements.end(), buffer->elements.begin(), resolve);
    }
    for_each_block(closed.block, [&](Block& block) {
      for (Step& next : block.steps) transform_expressions(next, resolve);
    });
  }
  if (!frames.empty())
    frame().buffers.insert(frame().buffers.end(), closed.buffers.begin(), closed.buffers.end());
  return std::move(closed.block);
}

Builder::Builder() : state_(std::make_unique<State>()) {
  state_->frames.push_back({{}, SizeFacts(state_->program.derived_dims), {}});
}

Builder::~Builder() = default;

void Builder::set_node(const std::string& name) { state_->node = name; }

void Builder::set_name(const Tensor& tensor, const std::string& name) {
  // The Context owns every buffer as a mutable object.
  auto* buffer = const_cast<Buffer*>(tensor.buffer());
  if (buffer->role != Role::input && buffer->role != Role::argument) buffer->name = name;
}

Block Builder::block(const std::function<void()>& build) {
  Block result;
  extend(result, build);
  return result;
}

void Builder::extend(Block& block, const std::function<void()>& build) {
  const std::string node = state_->node;
  state_->frames.push_back({block, state_->frame().facts, {}});
  try {
    for (const Check& check : block.checks) state_->frame().facts.learn(resolve(check.condition));
    build();
  } catch (...) {
    state_->frames.pop_back();
    state_->node = node;
    throw;
  }
  block = state_->close_frame();
  state_->node = node;
}

void Builder::branch(Expr condition, Block then_block, Block else_block) {
  condition = resolve(condition);
  if (!condition.is_size()) {
    condition = map(DType::boolean, {}, [&](const Index&) { return condition; })({});
  }
  if (condition.is_entry_size()) {
    // So that a size which the taken path can't serve is refused before anything is written.
    for (const auto& [block, skipped] :
         {std::pair{&then_block, !condition}, std::pair{&else_block, condition}}) {
      for (const Check& check : std::exchange(block->checks, {}))
        require_of(*this, state_->node, skipped || check.condition, check.message);
    }
    condition = resolve(condition);
  }
  if (!condition.is_constant()) {
    return state_->append(state_->step(If{condition, std::move(then_block), std::move(else_block)}));
  }
  std::vector<Step>& taken = (condition.is(1) ? then_block : else_block).steps;
  std::move(taken.begin(), taken.end(), std::back_inserter(state_->frame().block.steps));
}

void Builder::loop(Expr trips, const Tensor& resume, const std::function<void(Expr)>& body) {
  trips = resolve(trips);
  ensure(trips.is_size(), "a loop's trip count is a size");
  const Expr counter = new_dim(DimKind::counter, trips - 1);
  Block steps = block([&] { body(counter); });
  if (trips.is_entry_size() && !resume.defined()) {
    hoist_linear_checks(steps, counter, trips - 1);
    for (const Check& check : std::exchange(steps.checks, {}))
      require_of(*this, state_->node, trips <= 0 || check.condition, check.message);
  }
  state_->append(state_->step(Loop{counter, trips, resume.buffer(), std::move(steps)}));
}

void Builder::require(Expr condition, const std::string& message) {
  ensure(condition.is_size(), "a requirement is on sizes");
  for (Expr part : conjuncts_of(condition)) {
    part = resolve(part);
    if (part.is(1)) continue;
    if (part.is(0)) throw Error(message);
    Check check{part, state_->node.empty() ? message : fmt::format("node '{}': {}", state_->node, message)};
    if (!part.is_entry_size()) {
      state_->append(state_->step(std::move(check)));
    } else if (state_->frame().facts.learn(part)) {
      state_->frame().block.checks.push_back(std::move(check));
    }
  }
}

Expr Builder::require_equal(Expr left, Expr right, const std::string& message) {
  require(equal(left, right), message);
  left = resolve(left);
  right = resolve(right);
  return right.is_constant() || (right.is_entry_size() && !left.is_entry_size()) ? right : left;
}

void Builder::suppose(Expr condition) {
  for (Expr part : conjuncts_of(condition)) {
    part = resolve(part);
    // Any other fact about a late dimension might ask for a derived one, which the host computes on entry.
    const bool fixes_dimension =
        part.op() == Op::equal && part.operand(0).op() == Op::dim && part.operand(1).is_constant();
    if (part.is_entry_size() || fixes_dimension) state_->frame().facts.learn(part);
  }
}

Expr Builder::resolve(Expr value) const { return state_->frame().facts.resolve(value); }

Builder::Origins Builder::origins_of(const Tensor& tensor) const {
  Origins origins;
  std::unordered_set<const Buffer*> seen;
  std::vector<const Buffer*> pending{tensor.buffer()};
  while (!pending.empty()) {
    const Buffer* buffer = pending.back();
    pending.pop_back();
    if (!seen.insert(buffer).second) continue;
    if (const auto found = state_->sources.find(buffer); found != state_->sources.end())
      pending.insert(pending.end(), found->second.begin(), found->second.end());
    std::vector<Expr> sizes = buffer->elements;
    sizes.insert(sizes.end(), buffer->shape.begin(), buffer->shape.end());
    for (const Expr node : post_order(sizes)) {
      if (node.op() != Op::dim) continue;
      origins.has_free_sizes = origins.has_free_sizes || node.is_entry_size();
      if (const auto found = state_->measured_from.find(node); found != state_->measured_from.end())
        pending.push_back(found->second);
    }
  }
  for (const Port& port : state_->program.inputs) {
    if (seen.contains(port.buffer)) origins.inputs.push_back(port.name);
  }
  origins.is_random = seen.contains(state_->program.random_state);
  return origins;
}

}  // namespace onnx2cpp::ir
