#include "codegen/passes/passes.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

constexpr std::int64_t longest_short_sum = 4;
constexpr std::int64_t largest_window = 32;
constexpr std::size_t most_unrolled_nodes = 1000;

// A window slides: some index moves with both a kept and a reduced axis.
bool slides(const Reduce& reduce) {
  const std::uint64_t kept = (std::uint64_t{1} << reduce.shape.size()) - 1;
  for (const Expr node : find_all(reduce.value, Op::load)) {
    for (std::size_t operand = 1; operand < node->operands.size(); ++operand) {
      const std::uint64_t used = node.operand(operand)->index_mask;
      if ((used & kept) != 0 && (used & ~kept) != 0) return true;
    }
  }
  return false;
}

bool is_worth_unrolling(const Reduce& reduce) {
  const auto terms = product(reduce.reduced).as_int();
  if (!terms || reduce.combine == Combine::arg_min || reduce.combine == Combine::arg_max) return false;
  return *terms <= (slides(reduce) ? largest_window : longest_short_sum) &&
         static_cast<std::size_t>(*terms) * post_order({reduce.value}).size() <= most_unrolled_nodes;
}

Map unrolled(const Reduce& reduce) {
  Expr total = identity_of(reduce.combine, reduce.value.type());
  for (std::int64_t position = 0; position < *product(reduce.reduced).as_int(); ++position) {
    Index at = indices(reduce.shape);
    for (const Expr part : delinearize(position, reduce.reduced)) at.push_back(part);
    const Expr term = substitute_indices(reduce.value, at);
    total = position == 0 ? term : combined(reduce.combine, total, term);
  }
  return {reduce.output, reduce.shape, total};
}

}  // namespace

void unroll_windows(Program& program) {
  for_each_block(program.body, [](Block& block) {
    for (Step& step : block.steps) {
      const auto* reduce = step.as<Reduce>();
      if (reduce != nullptr && is_worth_unrolling(*reduce)) step.action = unrolled(*reduce);
    }
  });
}

}  // namespace onnx2cpp::codegen
