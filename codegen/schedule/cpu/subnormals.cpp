// Taking a subnormal number as zero is an error of 1e-38, unless something later tells the two apart.

#include <algorithm>
#include <cmath>
#include <unordered_set>
#include <utility>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/schedule/cpu/across_kernels.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

// A number within this of 1 neither vanishes beside a subnormal one, nor makes much of it.
constexpr double ordinary_range = 0x1p60;

bool is_ordinary_constant(Expr value) {
  const double size = value.is_constant() ? std::abs(*value.as_double()) : 0;
  return size < ordinary_range && size * ordinary_range > 1;
}

bool is_comparison(Expr node) { return node.op() >= Op::equal && node.op() <= Op::less_equal; }

// As in LeakyRelu and Elu, both sides are tiny where the comparison is in doubt.
bool is_continuous(Expr selection) {
  const Expr condition = selection.operand(0);
  if (!is_comparison(condition) || !(condition.operand(0).is(0) || condition.operand(1).is(0))) return false;
  const Expr compared = condition.operand(condition.operand(0).is(0) ? 1 : 0);
  const auto follows = [&](Expr side) {
    const auto is_tiny_too = [&](Expr part) {
      return part == compared || (part.op() == Op::expm1 && part.operand(0) == compared);
    };
    return is_tiny_too(side) || side.is(0) ||
           (side.op() == Op::mul && std::ranges::any_of(side->operands, is_tiny_too));
  };
  return follows(selection.operand(1)) && follows(selection.operand(2));
}

// Whether the result may be far off if that operand is zero in place of subnormal.
bool magnifies(Expr node, std::size_t operand) {
  const Expr other = node->operands.size() == 2 ? node.operand(1 - operand) : node;
  switch (node.op()) {
    case Op::equal:
    case Op::less:
    case Op::less_equal: return !is_ordinary_constant(other);
    case Op::mul: return other.is_constant() && !(std::abs(*other.as_double()) < ordinary_range);
    case Op::div: return operand == 1 || (other.is_constant() && !is_ordinary_constant(other));
    case Op::cast: return node.type() == DType::boolean;
    case Op::bitcast:
    case Op::floor:
    case Op::ceil:
    case Op::rem:
    case Op::pow:
    case Op::log: return true;
    default: return false;
  }
}

bool levels_out(Op op) { return op == Op::exp || op == Op::sigmoid || op == Op::cos || op == Op::cosh; }

// Follows, from each operation that magnifies, back to all that its operand is made of.
class ExactValues {
 public:
  explicit ExactValues(const std::vector<const Step*>& stages) {
    for (const Step* stage : stages) {
      const auto* map = stage->as<Map>();
      if (map != nullptr && map->output->role == Role::temporary && is_never_tiny(map->value))
        never_tiny_.insert(map->output);
    }
    // Variables carry a need back around their loops.
    for (std::size_t known = SIZE_MAX; std::exchange(known, exact_.size()) != exact_.size();)
      std::for_each(stages.rbegin(), stages.rend(), [&](const Step* stage) { follow(*stage); });
  }

  bool are_in(const Step& stage) const { return exact_stages_.contains(&stage); }

 private:
  bool is_never_tiny(Expr value) const {
    switch (value.op()) {
      case Op::constant: return is_ordinary_constant(value) || value.is(0);
      case Op::load: return never_tiny_.contains(value->buffer);
      case Op::sqrt: return is_never_tiny(value.operand(0));
      case Op::add:
      case Op::sub: return std::ranges::any_of(value->operands, is_ordinary_constant);
      case Op::max: return is_ordinary_constant(value.operand(1)) && *value.operand(1).as_double() > 0;
      case Op::cast: return !is_float(value.operand(0).type());
      default: return false;
    }
  }

  void follow(const Step& stage) {
    const auto* reduce = stage.as<Reduce>();
    const bool is_needed = stage.as<Call>() != nullptr || exact_.contains(output_of(stage)) ||
                           (reduce != nullptr && reduce->combine > Combine::max);
    if (is_needed) exact_stages_.insert(&stage);
    if (is_needed && (shape_of(stage) == nullptr || stage.as<Scatter>() != nullptr)) {
      for (const Buffer* buffer : reads_of(stage)) exact_.insert(buffer);
    }
    const std::vector<Expr> roots = expressions_of(stage);
    std::unordered_set<Expr> needed;
    if (is_needed) needed.insert(roots.begin(), roots.end());
    std::unordered_set<Expr> deciding(roots.begin(), roots.end());
    const std::vector<Expr> nodes = post_order(roots);
    for (auto next = nodes.rbegin(); next != nodes.rend(); ++next) {
      const Expr node = *next;
      const bool counts = needed.contains(node) && is_float(node.type()) && !is_never_tiny(node);
      // Narrow floats are converted by arithmetic on subnormal ones.
      if (counts || node.op() == Op::bitcast || (is_float(node.type()) && bit_width(node.type()) < 32))
        exact_stages_.insert(&stage);
      if (counts && node.op() == Op::load) exact_.insert(node->buffer);
      for (std::size_t operand = 0; operand < node->operands.size(); ++operand) {
        if (node.op() != Op::select || operand != 0 || counts || !is_continuous(node))
          deciding.insert(node.operand(operand));
        if ((counts && !levels_out(node.op())) || (deciding.contains(node) && magnifies(node, operand)))
          needed.insert(node.operand(operand));
      }
    }
  }

  std::unordered_set<const Buffer*> never_tiny_;
  std::unordered_set<const Buffer*> exact_;
  std::unordered_set<const Step*> exact_stages_;
};

bool sums_products(const Step* stage) {
  return stage->as<MatMul>() != nullptr ||
         std::ranges::any_of(post_order(expressions_of(*stage)),
                             [](Expr node) { return node.op() == Op::fma; });
}

}  // namespace

void plan_flushing(Schedule& schedule) {
  std::vector<const Step*> stages;
  bool has_loop = false;
  for_each_step(schedule.program.body, [&](const Step& step) {
    has_loop |= step.as<Loop>() != nullptr;
    if (step.as<Kernel>() == nullptr) return;
    for (const Step& stage : step.as<Kernel>()->stages) stages.push_back(&stage);
  });
  // Anything else touches each number a few times at most.
  if (!has_loop && std::ranges::none_of(stages, sums_products)) return;
  const ExactValues exact(stages);
  for (auto& [step, plan] : schedule.cpu_kernels)
    plan.flushes_subnormals = std::ranges::none_of(step->as<Kernel>()->stages,
                                                   [&](const Step& stage) { return exact.are_in(stage); });
}

}  // namespace onnx2cpp::codegen::cpu
