#include "codegen/schedule/vector_forms.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "rmodel/ir/bounds.hpp"
#include "rmodel/ir/index_math.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

bool is_lane_type(DType type) {
  return type == DType::float32 || (bit_width(type) <= 16 && type != DType::bfloat16);
}

bool has_vector_math(Op op) {
  return op == Op::exp || op == Op::expm1 || op == Op::log || op == Op::log1p || op == Op::sigmoid ||
         op == Op::tanh || op == Op::erf;
}

std::optional<std::int64_t> slope_of_comparison(Expr node, Expr lane_index) {
  constexpr std::int64_t steepest = 1 << 16;
  if ((node.op() != Op::less_equal && node.op() != Op::equal) || !is_tame(node.operand(0)) ||
      !is_tame(node.operand(1)))
    return std::nullopt;
  const auto slope = stride_of(node.operand(1) - node.operand(0), lane_index).value_or(0).as_int();
  return slope && *slope != 0 && std::abs(*slope) <= steepest ? slope : std::nullopt;
}

std::vector<Expr> wide_terms(Expr node, Expr lane_index) {
  if (node.op() != Op::cast || node.type() != DType::float32 || node.operand(0).type() != DType::int32)
    return {};
  const Expr sum = node.operand(0);
  std::vector<Expr> terms = sum.op() == Op::add ? sum->operands : std::vector{sum};
  const bool are_vectors = std::all_of(terms.begin(), terms.end(), [&](Expr term) {
    return (term->index_mask & lane_index->index_mask) == 0 ||
           (term.op() == Op::load && term.operand(0).is(1) &&
            stride_of(term.operand(1), lane_index) == Expr(1));
  });
  return are_vectors ? terms : std::vector<Expr>{};
}

bool is_vector_source(Expr node, Expr lane_index) {
  return node.op() == Op::load || slope_of_comparison(node, lane_index) ||
         !wide_terms(node, lane_index).empty();
}

bool has_vector_form(Expr node, Expr lane_index) {
  if (slope_of_comparison(node, lane_index) || !wide_terms(node, lane_index).empty()) return true;
  if (!is_lane_type(node.type())) return false;
  if (node.op() == Op::load)
    return (node.operand(0)->index_mask & lane_index->index_mask) == 0 &&
           stride_of(node.operand(1), lane_index).has_value();
  if (!std::all_of(node->operands.begin(), node->operands.end(),
                   [](Expr operand) { return is_lane_type(operand.type()); }))
    return false;
  const Expr last = node->operands.back();
  switch (node.op()) {
    case Op::bitcast: return false;
    // From one integer to another a cast wraps, which floats can't do.
    case Op::cast: return !is_integer(node.type()) || is_float(last.type()) || fits(last, node.type());
    case Op::select:
    case Op::logical_and:
    case Op::logical_or:
    case Op::logical_not: return true;
    case Op::equal:
    case Op::less:
    case Op::less_equal:
    case Op::min:
    case Op::max: return last.type() != DType::boolean;
    default: return last.type() == DType::float32;
  }
}

}  // namespace onnx2cpp::codegen::cpu
