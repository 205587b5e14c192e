#include "rmodel/ir/program.hpp"

#include <algorithm>
#include <unordered_set>

#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"
#include "rmodel/support/fail.hpp"
#include "rmodel/support/overloaded.hpp"

namespace onnx2cpp::ir {
namespace {

// StepType is Step or const Step.
template <class StepType, class Visit>
void visit_expressions(StepType& step, const Visit& visit) {
  const auto each = [&](auto&... values) { (visit(values), ...); };
  const auto all = [&](auto& values) {
    for (auto& value : values) visit(value);
  };
  if (auto* map = step.template as<Map>()) {
    all(map->shape);
    each(map->value);
  } else if (auto* reduce = step.template as<Reduce>()) {
    all(reduce->shape);
    all(reduce->reduced);
    each(reduce->value);
  } else if (auto* scatter = step.template as<Scatter>()) {
    all(scatter->shape);
    each(scatter->offset, scatter->value, scatter->mask);
  } else if (auto* product = step.template as<MatMul>()) {
    each(product->rows, product->depth, product->columns, product->rows_per_matrix);
    if (!product->view) return;
    all(product->view->rows);
    all(product->view->depth);
    for (auto& axis : product->view->image) each(axis.extent, axis.start);
  } else if (auto* call = step.template as<Call>()) {
    all(call->sizes);
    each(call->tasks);
  } else if (auto* branch = step.template as<If>()) {
    each(branch->condition);
  } else if (auto* loop = step.template as<Loop>()) {
    each(loop->trips);
  } else if (auto* check = step.template as<Check>()) {
    each(check->condition);
  } else if (auto* kernel = step.template as<Kernel>()) {
    each(kernel->rows);
    for (auto& stage : kernel->stages) visit_expressions(stage, visit);
  }
}

using Buffers = std::vector<const Buffer*>;

Buffers without_repeats(Buffers buffers) {
  std::erase(buffers, nullptr);
  if (buffers.size() < 2 || (buffers.size() == 2 && buffers[0] != buffers[1])) return buffers;
  std::unordered_set<const Buffer*> seen(buffers.size());
  std::erase_if(buffers, [&](const Buffer* buffer) { return !seen.insert(buffer).second; });
  return buffers;
}

Buffers over_stages(const Kernel& kernel, Buffers (*of_stage)(const Step&)) {
  Buffers buffers;
  for (const Step& stage : kernel.stages) {
    const Buffers more = of_stage(stage);
    buffers.insert(buffers.end(), more.begin(), more.end());
  }
  return without_repeats(std::move(buffers));
}

}  // namespace

Shape View::axes() const {
  Shape all = rows;
  all.insert(all.end(), depth.begin(), depth.end());
  return all;
}

Shape View::image_shape() const {
  Shape shape;
  for (const Coordinate& axis : image) shape.push_back(axis.extent);
  return shape;
}

Index View::position() const {
  const Index own = indices(axes());
  Index at;
  for (const Coordinate& axis : image) {
    at.push_back(axis.start);
    for (std::size_t next = 0; next < own.size(); ++next)
      at.back() = at.back() + own[next] * axis.slopes[next];
  }
  return at;
}

Expr View::is_inside() const {
  const Index at = position();
  Expr inside = true;
  for (std::size_t axis = 0; axis < at.size(); ++axis) {
    if (image[axis].may_leave) inside = inside && in_range(at[axis], image[axis].extent);
  }
  return inside;
}

Expr left_factor(const MatMul& product, DType type, const ElementReader& element) {
  const std::optional<View>& view = product.view;
  const Shape shape = view ? view->image_shape() : Shape{product.rows, product.depth};
  const Index at = view ? view->position() : indices(shape);
  Expr value = cast(type, element ? element(at, shape) : load(product.left, {linearize(at, shape)}));
  if (product.zero_point != nullptr) value = value - cast(type, load(product.zero_point, {0}));
  return view ? masked(view->is_inside(), value, constant(type, 0)) : value;
}

std::size_t stated_dim_count(const Program& program) {
  return static_cast<std::size_t>(std::ranges::count(program.free_dims, nullptr, &FreeDim::presence_of));
}

std::vector<Block*> blocks_of(Step& step) {
  if (auto* branch = step.as<If>()) return {&branch->then_block, &branch->else_block};
  if (auto* loop = step.as<Loop>()) return {&loop->body};
  return {};
}

std::vector<const Block*> blocks_of(const Step& step) {
  const std::vector<Block*> blocks = blocks_of(const_cast<Step&>(step));
  return {blocks.begin(), blocks.end()};
}

void for_each_step(const Block& block, const std::function<void(const Step&)>& visit) {
  for (const Step& step : block.steps) {
    visit(step);
    for (const Block* inner : blocks_of(step)) for_each_step(*inner, visit);
  }
}

void for_each_block(Block& block, const std::function<void(Block&)>& visit) {
  for (Step& step : block.steps) {
    for (Block* inner : blocks_of(step)) for_each_block(*inner, visit);
  }
  visit(block);
}

std::vector<Expr> expressions_of(const Step& step) {
  constexpr std::size_t usual_count = 8;
  std::vector<Expr> expressions;
  expressions.reserve(usual_count);
  visit_expressions(step, [&](Expr value) { expressions.push_back(value); });
  return expressions;
}

void transform_expressions(Step& step, const std::function<Expr(Expr)>& transform) {
  visit_expressions(step, [&](Expr& value) { value = transform(value); });
}

std::vector<const Buffer*> reads_of(const Step& step) {
  if (const auto* kernel = step.as<Kernel>()) return over_stages(*kernel, reads_of);
  Buffers buffers = std::visit(
      Overloaded{
          [](const MatMul& product) {
            return Buffers{product.left, product.right, product.bias, product.zero_point, product.scale};
          },
          [](const Call& call) { return call.inputs; }, [](const Loop& loop) { return Buffers{loop.resume}; },
          [](const Size& size) { return Buffers{size.source}; }, [](const auto&) { return Buffers{}; }},
      step.action);
  for (const Expr node : post_order(expressions_of(step))) {
    if (node.op() == Op::load) buffers.push_back(node->buffer);
  }
  return without_repeats(std::move(buffers));
}

std::vector<const Buffer*> writes_of(const Step& step) {
  return std::visit(Overloaded{[](const Call& call) { return call.outputs; },
                               [](const Kernel& kernel) { return over_stages(kernel, writes_of); },
                               [](const auto& action) {
                                 if constexpr (requires { action.output; }) return Buffers{action.output};
                                 return Buffers{};
                               }},
                    step.action);
}

Expr identity_of(Combine combine, DType type) {
  switch (combine) {
    case Combine::product: return constant(type, 1);
    case Combine::min:
    case Combine::arg_min: return highest(type);
    case Combine::max:
    case Combine::arg_max: return lowest(type);
    default: return constant(type, 0);
  }
}

Expr combined(Combine combine, Expr left, Expr right) {
  ensure(combine != Combine::arg_min && combine != Combine::arg_max, "positions aren't joined as values");
  if (combine == Combine::replace) return right;
  if (left.type() == DType::boolean) {
    return combine == Combine::sum || combine == Combine::max ? left || right : left && right;
  }
  switch (combine) {
    case Combine::sum: return left + right;
    case Combine::product: return left * right;
    case Combine::min: return min(left, right);
    default: return max(left, right);
  }
}

}  // namespace onnx2cpp::ir
