#include "codegen/cpu/groups.hpp"

#include <algorithm>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/limits.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"
#include "runtime/cpu/layout.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

// A short sum, of which one factor is the same all along the axis.
bool shares_weights(const Nest& nest, std::size_t axis) {
  constexpr double most_terms = onnx2cpp_runtime::layout::longest_plain_sum;
  const Expr terms = product(nest.reduced);
  const std::vector<Expr> loads = find_all(nest.value, Op::load);
  return nest.combine == Combine::sum && terms->low > 1 && typical(terms) <= most_terms &&
         terms.is_constant() && nest.value.uses_index(axis) &&
         std::any_of(loads.begin(), loads.end(), [&](Expr node) {
           return !node.uses_index(axis) && node->index_mask >> nest.shape.size() != 0;
         });
}

}  // namespace

std::vector<Nest> members_of_group(const Nest& nest, std::size_t axis) {
  std::vector<Nest> members(group_size, nest);
  for (std::size_t place = 1; place < members.size(); ++place)
    members[place].restrict_axis(axis, place, nest.shape[axis]);
  return members;
}

std::vector<Expr> values_of(const std::vector<Nest>& nests) {
  std::vector<Expr> values;
  values.reserve(nests.size());
  for (const Nest& nest : nests) values.push_back(nest.value);
  return values;
}

bool shares_loads(const Nest& nest, std::size_t axis) {
  constexpr std::ptrdiff_t most_loads = 64;
  const auto count_loads = [](const std::vector<Expr>& values) {
    const std::vector<Expr> nodes = post_order(values);
    return std::count_if(nodes.begin(), nodes.end(),
                         [](Expr node) { return node.op() == Op::load && node->index_mask != 0; });
  };
  // A variable may be updated in place, which can't be done twice.
  if (nest.output->role == Role::variable) return false;
  if (!nest.reduced.empty()) return shares_weights(nest, axis);
  const std::ptrdiff_t loads = count_loads({nest.value});
  return loads >= fewest_shared_loads && loads <= most_loads &&
         2 * count_loads(values_of(members_of_group(nest, axis))) <= group_size * loads;
}

}  // namespace onnx2cpp::codegen::cpu
