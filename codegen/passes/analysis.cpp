#include "codegen/passes/analysis.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <string_view>
#include <unordered_set>

#include "codegen/target/tunables.hpp"
#include "rmodel/ir/context.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/interpreter.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

Expr with_likely_dims(Expr size) {
  const Substitution& values = Context::current().likely_dims;
  return values.empty() || size.is_constant() ? size : substitute(size, values);
}

double typical_from(Expr node, double first, double last, double dimension) {
  switch (node.op()) {
    case Op::add: return first + last;
    case Op::mul: return first * last;
    case Op::div:
    case Op::floor_div: return first / std::max(last, 1.0);
    case Op::min: return std::min(first, last);
    case Op::max:
    case Op::select: return std::max(first, last);
    default: return std::min(dimension, static_cast<double>(node->high));
  }
}

void note(std::vector<StepOrder::Positions>& by_id, const Buffer* buffer, std::size_t position) {
  if (buffer->id >= by_id.size()) by_id.resize(std::size_t{buffer->id} + 1);
  by_id[buffer->id].push_back(position);
}

const StepOrder::Positions& noted(const std::vector<StepOrder::Positions>& by_id, const Buffer* buffer) {
  static const StepOrder::Positions none;
  return buffer != nullptr && buffer->id < by_id.size() ? by_id[buffer->id] : none;
}

}  // namespace

std::optional<std::int64_t> likely(Expr size) { return with_likely_dims(size).as_int(); }

double typical(Expr size, double dimension) {
  size = with_likely_dims(size);
  if (size.is_constant()) return *size.as_double();
  std::unordered_map<Expr, double> values;
  for (const Expr node : post_order({size})) {
    const std::size_t count = node->operands.size();
    const double first = count >= 2 ? values[node.operand(count - 2)] : 0;
    const double last = count >= 2 ? values[node.operand(count - 1)] : 0;
    values[node] = node.is_constant() ? *node.as_double() : typical_from(node, first, last, dimension);
  }
  return std::max(values[size], 1.0);
}

double typical(Expr size) { return typical(size, tuned::likely_extent); }

double typical(const Shape& shape) {
  double count = 1;
  for (const Expr extent : shape) count *= typical(extent);
  return count;
}

bool is_fixed(Expr value) {
  const std::vector<Expr> nodes = post_order({value});
  return std::none_of(nodes.begin(), nodes.end(), [](Expr node) {
    return node.op() == Op::dim || (node.op() == Op::index && !node.operand(0).is_constant()) ||
           (node.op() == Op::load && !node->buffer->data);
  });
}

bool reads_variable(Expr value) {
  const std::vector<Expr> loads = find_all(value, Op::load);
  return std::any_of(loads.begin(), loads.end(),
                     [](Expr node) { return node->buffer->role == Role::variable; });
}

Expr own_product(Expr left, Expr right) { return apply(Op::fma, {left, right, constant(left.type(), -0.0)}); }

bool is_own_product(Expr term) {
  return term.op() == Op::fma && term.operand(2) == constant(term.type(), -0.0);
}

StepOrder::StepOrder(Program& program) { add(program.body, std::nullopt); }

void StepOrder::add(Block& block, std::optional<std::size_t> loop) {
  for (Step& step : block.steps) {
    const std::size_t position = entries_.size();
    entries_.push_back({&step, &block, loop, 0});
    for (const Buffer* buffer : reads_of(step)) note(readers_, buffer, position);
    for (const Buffer* buffer : writes_of(step)) {
      note(writers_, buffer, position);
      has_variables_ |= buffer->role == Role::variable;
    }
    for (Block* inner : blocks_of(step)) add(*inner, step.as<Loop>() != nullptr ? position : loop);
    entries_[position].end = entries_.size();
  }
}

std::size_t StepOrder::outermost_apart_from(std::size_t position, std::optional<std::size_t> other) const {
  for (auto loop = loop_of(position); loop && !(other && *loop <= *other && *other < end_of(*loop));
       loop = loop_of(*loop)) {
    position = *loop;
  }
  return position;
}

const StepOrder::Positions& StepOrder::readers_of(const Buffer* buffer) const {
  return noted(readers_, buffer);
}

const StepOrder::Positions& StepOrder::writers_of(const Buffer* buffer) const {
  return noted(writers_, buffer);
}

const Map* StepOrder::map_behind(const Buffer* buffer) const {
  const Positions& writers = writers_of(buffer);
  return buffer->role == Role::temporary && writers.size() == 1 ? (*this)[writers[0]].as<Map>() : nullptr;
}

bool StepOrder::stays_current(Expr value, std::size_t position, const Buffer* result) const {
  if (!has_variables_) return true;
  const Positions& readers = readers_of(result);
  for (const Expr node : find_all(value, Op::load)) {
    if (node->buffer->role != Role::variable || readers.empty()) continue;
    const Positions& writers = writers_of(node->buffer);
    const auto next = std::upper_bound(writers.begin(), writers.end(), position);
    // A write in a later loop precedes the reads of its next iteration.
    if (next != writers.end() && outermost_apart_from(*next, position) <= readers.back()) return false;
  }
  return true;
}

bool StepOrder::is_read_whole(const Buffer* buffer) const {
  const Positions& readers = readers_of(buffer);
  return std::any_of(readers.begin(), readers.end(), [&](std::size_t position) {
    const Step& step = (*this)[position];
    return step.as<Map>() == nullptr && step.as<Reduce>() == nullptr && step.as<Scatter>() == nullptr;
  });
}

bool has_free_layout(const StepOrder& order, const Buffer* buffer) {
  if (buffer->role != Role::temporary || !buffer->elements.empty() || order.is_read_whole(buffer))
    return false;
  const StepOrder::Positions& writers = order.writers_of(buffer);
  return !writers.empty() &&
         (order[writers[0]].as<Map>() != nullptr || order[writers[0]].as<Reduce>() != nullptr);
}

void insert_steps(Program& program, Insertions insertions) {
  for_each_block(program.body, [&](Block& block) {
    std::vector<Step> steps;
    for (Step& step : block.steps) {
      if (auto before = insertions.extract(&step))
        std::move(before.mapped().begin(), before.mapped().end(), std::back_inserter(steps));
      steps.push_back(std::move(step));
    }
    block.steps = std::move(steps);
  });
}

void rename_buffers(Step& step, const Renaming& renaming) {
  const auto rename = [&](const Buffer*& buffer) {
    if (const auto found = renaming.find(buffer); found != renaming.end()) buffer = found->second;
  };
  transform_expressions(step, [&](Expr value) {
    if (!value->reads_memory) return value;
    return rewrite(value, [&](Expr node) {
      const auto found = node.op() == Op::load ? renaming.find(node->buffer) : renaming.end();
      return found == renaming.end() ? node : load(found->second, index_of(node), node.operand(0));
    });
  });
  std::visit(
      [&](auto& action) {
        if constexpr (requires { action.output; }) rename(action.output);
      },
      step.action);
  if (auto* product = step.as<MatMul>()) {
    rename(product->left);
    rename(product->right);
    rename(product->zero_point);
  } else if (auto* call = step.as<Call>()) {
    std::for_each(call->inputs.begin(), call->inputs.end(), rename);
    std::for_each(call->outputs.begin(), call->outputs.end(), rename);
  } else if (auto* size = step.as<Size>()) {
    rename(size->source);
  }
}

void credit_nodes(Step& step, const std::vector<std::string>& nodes) {
  std::unordered_set<std::string_view> listed(step.nodes.begin(), step.nodes.end());
  std::vector<std::string> all;
  for (const std::string& node : nodes) {
    if (listed.insert(node).second) all.push_back(node);
  }
  all.insert(all.end(), step.nodes.begin(), step.nodes.end());
  step.nodes = std::move(all);
}

bool folds_as_weights(const Map& map) {
  if (!static_shape(map.shape) || !is_fixed(map.value)) return false;
  double source_elements = 0;
  for (const Buffer* buffer : reads_of({map, {}})) source_elements += typical(buffer->shape);
  return typical(map.shape) <=
         std::max(tuned::always_folded_weights, tuned::most_weight_growth * source_elements);
}

bool has_fractions(const TensorData& weights) {
  constexpr float largest_weight = 1e30F;
  bool has_fraction = weights.lineage().source == Lineage::Source::numbers;
  for (std::int64_t position = 0; position < weights.size(); ++position) {
    const auto weight = weights.at<float>(position);
    if (!(std::abs(weight) < largest_weight)) return false;
    has_fraction |= weight != std::trunc(weight);
  }
  return has_fraction;
}

const Buffer* tabulate(const Shape& shape, Expr value, const std::string& name) {
  const Buffer* table = new_buffer(Role::temporary, value.type(), shape, name);
  return new_constant(fold({Step{Map{table, shape, value}}}, {table})[0], name);
}

}  // namespace onnx2cpp::codegen
