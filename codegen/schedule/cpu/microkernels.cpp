// Which of the runtime's kernels multiplies a tile that has columns in the lanes.

#include <algorithm>

#include "codegen/passes/analysis.hpp"
#include "codegen/schedule/cpu/tiles.hpp"
#include "codegen/target/tunables.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

// A term that two steps cover has half its weight in each, which only a view's table of offsets can say, and
// which would cost a sum of whole numbers one of its exact bits.
bool suits_terms(const MatMul& product, std::int64_t run, std::int64_t terms) {
  return product.columns->high * terms <= layout::panel_width && run >= terms &&
         product.depth->low >= tuned::fewest_narrow_steps * terms &&
         (run % terms == 0 || (product.view && has_fractions(*product.right->data)));
}

DepthSteps depth_steps(const MatMul& product, bool may_be_narrow, const Chooser& chooser) {
  DepthSteps steps{Strides(product).depth};
  while (!steps.outer.empty() && steps.outer.back().extent.is_constant() &&
         steps.outer.back().stride == Expr(steps.run)) {
    steps.run *= *steps.outer.back().extent.as_int();
    steps.outer.pop_back();
  }
  if (product.zero_point != nullptr) {
    steps.terms = layout::bytes_per_word;
  } else if (may_be_narrow) {
    std::vector<std::int64_t> legal{1, 2, 4};
    std::erase_if(legal,
                  [&](std::int64_t terms) { return terms > 1 && !suits_terms(product, steps.run, terms); });
    steps.terms = chooser.choose(product.output, Knob::terms, legal.back(), legal);
  }
  return steps;
}

}  // namespace

Microkernel choose_microkernel(const MatMul& product, bool has_few_rows, bool is_rectified,
                               const Surroundings& around) {
  using Kind = Microkernel::Kind;
  const Chooser& chooser = around.scheduling.chooser;
  const bool is_constant =
      product.right->data && product.depth.is_constant() && product.columns.is_constant();
  const bool is_one_matrix = is_constant && product.rows_per_matrix == product.rows;
  const std::int64_t columns = product.columns->low;
  const std::size_t bytes = is_one_matrix ? product.right->data->bytes().size() : 0;
  // Its weights leave the first-level cache, and it probably has too few rows to hide their way back.
  const bool waits = static_cast<std::int64_t>(bytes) > around.scheduling.target.cpu.first_level_bytes &&
                     (likely(product.rows).value_or(product.rows->high) < layout::fewest_block_rows ||
                      around.counter.defined());

  Microkernel call{.product = product,
                   .kind = is_constant ? Kind::panels : Kind::unpacked,
                   .steps = depth_steps(product, !has_few_rows && is_one_matrix && columns > 0, chooser),
                   .is_by_row = has_few_rows,
                   .turn = waits ? around.counter : Expr()};
  const double most_rows =
      std::min<double>(static_cast<double>(product.rows->high), tuned::most_tile_blocks * layout::block_rows);
  call.shares_columns =
      is_one_matrix && columns > layout::shared_columns && product.rows->low <= tuned::largest_lone_tile &&
      typical(product.depth * product.columns) * std::max<double>(most_rows, layout::fewest_block_rows) >=
          layout::least_shared_work;
  if (call.steps.terms > 1) {
    call.kind = product.zero_point != nullptr ? Kind::bytes : Kind::narrow;
    return call;
  }
  if (const std::int64_t count = is_one_matrix && !product.view ? product.right->data->size() : 0;
      count >= tuned::fewest_packed_nibbles) {
    call.few_bits =
        few_bits_of(*product.right->data, product.depth->low, count >= tuned::fewest_packed_bytes ? 8 : 4);
    if (call.few_bits != nullptr && chooser.decide(product.output, Knob::few_bits, true)) {
      call.kind = Kind::few_bits;
      return call;
    }
  }
  // The GPU can't share wide panels.
  const bool wants_wide = waits && columns >= 2 * std::int64_t{layout::wide_panel_width} &&
                          around.weight_bytes + bytes <= tuned::most_wide_panel_bytes;
  if (is_one_matrix && columns >= layout::wide_panel_width &&
      chooser.decide(product.output, Knob::wide_panels, wants_wide))
    call.kind = Kind::wide_panels;
  call.skips_zeros =
      is_rectified && is_one_matrix && !product.view && product.rows->low <= 1 &&
      columns >= layout::wide_panel_width && product.depth->low >= tuned::fewest_skipping_terms &&
      product.depth->high <= layout::most_listed_terms && has_fractions(*product.right->data) &&
      chooser.decide(product.output, Knob::skips_zeros, columns >= tuned::fewest_skipping_columns);
  return call;
}

}  // namespace onnx2cpp::codegen::cpu
