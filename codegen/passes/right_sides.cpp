// What the CPU does for the right sides of products that are computed in the call.
#include <algorithm>
#include <unordered_set>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/passes.hpp"
#include "rmodel/ir/index_math.hpp"
#include "runtime/cpu/layout.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)
using onnx2cpp_runtime::layout::panel_width;

void hoist_right_sides(Program& program) {
  constexpr std::ptrdiff_t furthest_hoist = 32;
  std::unordered_set<const Buffer*> right_sides;
  for_each_step(program.body, [&](const Step& step) {
    if (const auto* multiply = step.as<MatMul>()) right_sides.insert(multiply->right);
  });
  for_each_block(program.body, [&](Block& block) {
    for (auto step = block.steps.begin(); step != block.steps.end(); ++step) {
      const auto* map = step->as<Map>();
      if (map == nullptr || map->output->role != Role::temporary || !right_sides.contains(map->output))
        continue;
      const std::vector<const Buffer*> sources = reads_of(*step);
      const auto may_pass = [&](const Step& earlier) {
        const std::vector<const Buffer*> written = writes_of(earlier);
        return !written.empty() && std::ranges::find_first_of(written, sources) == written.end();
      };
      auto place = step;
      while (place != block.steps.begin() && step - place < furthest_hoist && may_pass(*(place - 1))) --place;
      std::rotate(place, step, step + 1);
    }
  });
}

void reserve_panels(Program& program) {
  for_each_block(program.body, [](Block& block) {
    for (Step& step : block.steps) {
      auto* multiply = step.as<MatMul>();
      if (multiply == nullptr || !suits_panels(*multiply)) continue;
      const std::optional<Expr> matrices = exact_quotient(multiply->rows, multiply->rows_per_matrix);
      if (!matrices) continue;
      const Shape shape{*matrices, ceil_div(multiply->columns, panel_width), multiply->depth, panel_width};
      multiply->panels =
          new_buffer(Role::temporary, DType::float32, shape, multiply->right->name + " panels");
    }
  });
}

}  // namespace onnx2cpp::codegen
