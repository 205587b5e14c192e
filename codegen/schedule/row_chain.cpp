#include "codegen/schedule/row_chain.hpp"

#include <algorithm>
#include <unordered_map>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/schedule/footprint.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

using Widths = std::unordered_map<const Buffer*, Expr>;

bool can_be_stage(const Step& step) {
  return step.as<Map>() != nullptr || step.as<Reduce>() != nullptr || step.as<MatMul>() != nullptr;
}

// One of the buffers, of which each row of the product may read any part.
const Buffer* read_whole(const MatMul& product, const Widths& widths) {
  for (const Buffer* buffer : {product.right, product.zero_point, product.view ? product.left : nullptr}) {
    if (widths.contains(buffer)) return buffer;
  }
  return nullptr;
}

// A buffer that the stage reads beyond its own row, and the halo of that.
std::pair<const Buffer*, Halo> first_halo(const Step& stage, const std::vector<Expr>& loads, Expr rows,
                                          const Widths& widths) {
  // A product's kernels find their windows and right sides in whole buffers.
  const Buffer* whole = stage.as<MatMul>() != nullptr ? read_whole(*stage.as<MatMul>(), widths) : nullptr;
  const Buffer* crossed = whole;
  Halo widest;
  for (const Expr node : loads) {
    const auto found = widths.find(node->buffer);
    if (found == widths.end() || (crossed != nullptr && crossed != node->buffer)) continue;
    const Halo halo = halo_of(node, rows, found->second);
    if (!halo.is_zero()) crossed = node->buffer;
    widest = {max(widest.before, halo.before), max(widest.after, halo.after)};
  }
  return {crossed, widest};
}

}  // namespace

const RowChains::Stage& RowChains::stage_of(const Step* step, Expr rows) {
  const auto [entry, is_new] = stages_[step].try_emplace(rows);
  Stage& stage = entry->second;
  if (is_new) stage.step = with_rows(*step, rows);
  if (!is_new || !stage.step) return stage;
  stage.loads = loads_of(*stage.step);
  for (const Expr node : post_order(expressions_of(*stage.step)))
    stage.operations += node->reads_memory ? 1 : 0;
  return stage;
}

std::string RowChains::obstacle(const Steps& steps, Expr rows) {
  Widths widths;
  for (const Step* step : steps) {
    if (!can_be_stage(*step)) return "a scatter, an attention or a routine runs alone";
    const Stage& stage = stage_of(step, rows);
    const Buffer* output = writes_of(*step)[0];
    if (!stage.step) return fmt::format("'{}' doesn't have {} rows", output->name, to_string(rows));
    widths.emplace(output, row_width(*stage.step));
  }
  for (const Step* step : steps) {
    const Stage& stage = stage_of(step, rows);
    const auto [buffer, halo] = first_halo(*stage.step, stage.loads, rows, widths);
    if (buffer == nullptr) continue;
    const bool is_known = halo.before.is_constant() && halo.after.is_constant() && !halo.is_zero();
    return fmt::format(
        "'{}' is read across rows{}", buffer->name,
        is_known ? fmt::format(": up to {} before and {} after", halo.before->low, halo.after->low) : "");
  }
  return exceeded_limit(steps, rows);
}

std::string RowChains::exceeded_limit(const Steps& steps, Expr rows) {
  if (steps.size() > limits().most_stages)
    return fmt::format("a kernel has at most {} stages", limits().most_stages);
  std::size_t operations = 0;
  for (const Step* step : steps) operations += stage_of(step, rows).operations;
  if (operations > tuned::most_kernel_operations)
    return fmt::format("a kernel has at most {} operations", tuned::most_kernel_operations);
  for (const Step* step : steps) {
    const Buffer* output = output_of(*step);
    const Expr width = row_width(*stage_of(step, rows).step);
    if (const auto loner = loners_.find(output); loner != loners_.end())
      return fmt::format("'{}' is {}", output->name, loner->second);
    if (!width.is_constant() && (device_ == Device::cuda || rows.is(1) || !width.is_entry_size()))
      return fmt::format("a row of '{}' has no fixed width", output->name);
  }
  return "";
}

std::string RowChains::drawback(const Steps& steps, Expr rows) {
  for (const Step* step : steps) {
    const Step& stage = *stage_of(step, rows).step;
    const double width = typical(row_width(stage));
    const auto* reduce = stage.as<Reduce>();
    if (width > limits().widest_row ||
        (reduce != nullptr && width * typical(reduce->reduced) > limits().most_work_per_row))
      return fmt::format("a row of '{}' is too large for a tile", output_of(stage)->name);
  }
  return "";
}

bool has_independent_rows(const Program& program, Expr rows) {
  Widths widths;
  for (const Port& port : program.inputs) {
    const std::optional<Expr> width = exact_quotient(product(port.shape), rows);
    if (!width) return false;
    widths.emplace(port.buffer, *width);
  }
  for (const Step& step : program.body.steps) {
    if (!blocks_of(step).empty()) return false;
    const std::vector<const Buffer*> reads = reads_of(step);
    if (std::none_of(reads.begin(), reads.end(),
                     [&](const Buffer* buffer) { return widths.contains(buffer); }))
      continue;
    const std::optional<Step> stage = can_be_stage(step) ? with_rows(step, rows) : std::nullopt;
    if (stage ? first_halo(*stage, loads_of(*stage), rows, widths).first != nullptr
              : step.as<MatMul>() == nullptr)
      return false;
    if (stage) {
      widths.emplace(writes_of(step)[0], row_width(*stage));
      continue;
    }
    // A product may have several of its own rows in each of ours.
    const MatMul& multiply = *step.as<MatMul>();
    const std::optional<Expr> width = exact_quotient(multiply.rows, rows);
    if (!width || read_whole(multiply, widths) != nullptr) return false;
    widths.emplace(multiply.output, *width * multiply.columns);
  }
  return true;
}

}  // namespace onnx2cpp::codegen
