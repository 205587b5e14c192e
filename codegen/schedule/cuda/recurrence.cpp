#include <algorithm>
#include <unordered_map>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/schedule/cuda/kernel_plan.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

// Two positions of a Scatter have different targets, even in different iterations.
bool has_own_targets(const ir::Scatter& scatter, const ir::Loop& loop) {
  if (scatter.combine != ir::Combine::replace || !scatter.mask.is(1) || scatter.offset->reads_memory)
    return false;
  ir::Scatter all = scatter;
  all.offset = ir::substitute(all.offset, {{loop.counter, ir::index(all.shape.size(), loop.trips)}});
  all.shape.push_back(loop.trips);
  const ir::Shape walked = plan_scatter(all).walked;
  return ir::product({walked.begin(), walked.end() - 1}).is(1);
}

// The rows are those of the first product.
std::optional<ir::Kernel> joined_stages(const ir::Block& body) {
  ir::Kernel joined;
  for (const ir::Step& step : body.steps) {
    const auto* kernel = step.as<ir::Kernel>();
    if (kernel == nullptr) return std::nullopt;
    for (const ir::Step& stage : kernel->stages) {
      const auto* product = stage.as<ir::MatMul>();
      if (product != nullptr && !joined.rows.defined()) joined.rows = product->rows;
      joined.stages.push_back(stage);
    }
  }
  if (!joined.rows.defined() || joined.rows.is(0) || joined.stages.size() > tuned::most_recurrent_stages)
    return std::nullopt;
  for (ir::Step& stage : joined.stages) {
    std::optional<ir::Step> regrouped =
        stage.as<ir::Call>() != nullptr ? std::nullopt : with_rows(stage, joined.rows);
    if (!regrouped) return std::nullopt;
    stage = *std::move(regrouped);
  }
  return joined;
}

}  // namespace

std::optional<ir::Kernel> body_by_rows(const ir::Loop& loop) {
  if (loop.resume != nullptr || !loop.body.checks.empty()) return std::nullopt;
  std::optional<ir::Kernel> body = joined_stages(loop.body);
  if (!body || !body->rows.is_entry_size()) return std::nullopt;

  // The width is undefined for a Scatter's target.
  std::unordered_map<const ir::Buffer*, ir::Expr> widths;
  for (const ir::Step& stage : body->stages) {
    const auto* scatter = stage.as<ir::Scatter>();
    const ir::Buffer* output = output_of(stage);
    const ir::Expr width = scatter != nullptr ? ir::Expr() : row_width(stage);
    const auto [known, is_new] = widths.emplace(output, width);
    if (scatter != nullptr ? !is_new || !has_own_targets(*scatter, loop) : known->second != width)
      return std::nullopt;
    if (output->role == ir::Role::temporary) body->locals.push_back(output);
  }
  for (const ir::Step& stage : body->stages) {
    const auto* product = stage.as<ir::MatMul>();
    if (product != nullptr && widths.contains(product->left) && widths.at(product->left) != product->depth)
      return std::nullopt;
    for (const ir::Expr node : ir::post_order(ir::expressions_of(stage))) {
      const auto width = node.op() == ir::Op::load ? widths.find(node->buffer) : widths.end();
      if (width == widths.end()) continue;
      if (!width->second.defined() || node->operands.size() != 2 ||
          !offset_in_row(node, body->rows, width->second))
        return std::nullopt;
    }
  }
  return body;
}

}  // namespace onnx2cpp::codegen::cuda
