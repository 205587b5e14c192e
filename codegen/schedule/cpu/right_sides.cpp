#include <algorithm>
#include <unordered_set>

#include "codegen/schedule/cpu/order.hpp"
#include "codegen/target/tunables.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

void hoist_right_sides(Program& program) {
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
      while (place != block.steps.begin() && static_cast<std::size_t>(step - place) < tuned::furthest_move &&
             may_pass(*(place - 1)))
        --place;
      std::rotate(place, step, step + 1);
    }
  });
}

}  // namespace onnx2cpp::codegen::cpu
