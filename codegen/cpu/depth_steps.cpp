#include "codegen/cpu/depth_steps.hpp"

#include "codegen/cpu/tile.hpp"
#include "codegen/passes/analysis.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

// A term that two steps cover has half its weight in each, which only a view's table of offsets can say, and
// which would cost a sum of whole numbers one of its exact bits.
bool suits_steps(const MatMul& product, const DepthSteps& steps) {
  constexpr std::int64_t fewest_steps = 3;
  return product.columns->high * steps.terms <= layout::panel_width && steps.run >= steps.terms &&
         product.depth->low >= fewest_steps * steps.terms &&
         (steps.run % steps.terms == 0 || (product.view && has_fractions(*product.right->data)));
}

}  // namespace

Map DepthSteps::offsets() const {
  Shape shape = extents_of(outer);
  const Expr start = start_of_row({outer, {}, 0}, indices(shape));
  const Expr step = index(shape.size(), steps_in_run());
  shape.emplace_back(steps_in_run());
  return {new_buffer(Role::temporary, DType::int64, shape, "offsets"), shape,
          start + min(step * terms, run - terms)};
}

DepthSteps depth_steps(const MatMul& product, bool has_few_rows) {
  DepthSteps steps{product.view ? product.view->depth : std::vector<View::Axis>{{product.depth, 1}}};
  while (!steps.outer.empty() && steps.outer.back().extent.is_constant() &&
         steps.outer.back().stride == Expr(steps.run)) {
    steps.run *= *steps.outer.back().extent.as_int();
    steps.outer.pop_back();
  }
  if (product.zero_point != nullptr) {
    steps.terms = layout::bytes_per_word;
  } else if (!has_few_rows && product.right->data && product.columns.is_constant() &&
             product.columns->low > 0 && product.rows_per_matrix == product.rows) {
    steps.terms = 4;
    while (steps.terms > 1 && !suits_steps(product, steps)) steps.terms /= 2;
  }
  return steps;
}

}  // namespace onnx2cpp::codegen::cpu
