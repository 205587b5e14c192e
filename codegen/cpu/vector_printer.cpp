#include "codegen/cpu/vector_printer.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include "codegen/passes/analysis.hpp"
#include "codegen/schedule/vector_forms.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/simplify.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

constexpr std::size_t lane_position = max_index_positions - 1;
constexpr std::size_t longest_inline_text = 72;

bool is_truth(Expr node) { return node.type() == DType::boolean; }
bool is_word(Expr node) { return node.type() == DType::int32; }
const char* vector_type(Expr node) {
  return is_truth(node) || is_word(node) ? "const simd::Ints" : "const simd::Floats";
}
bool is_number(Expr node) {
  return (node.is_constant() && !std::isnan(*node.as_double())) || span_of(node).is_finite();
}

bool is_never_nan(Expr node) {
  return is_number(node) ||
         (node.op() == Op::select && is_number(node.operand(1)) && is_number(node.operand(2)));
}
std::string as_number(const std::string& truth) { return "simd::only_where(" + truth + ", simd::splat(1))"; }
std::string as_truth(const std::string& number) { return "simd::is_nonzero(" + number + ")"; }

const char* infix_of(Op op) {
  switch (op) {
    case Op::add: return "+";
    case Op::sub: return "-";
    case Op::logical_and: return "&";
    case Op::logical_or: return "|";
    default: return nullptr;
  }
}

bool is_in_simd_header(Op op) {
  return op == Op::mul || op == Op::fma || op == Op::div || op == Op::min || op == Op::max ||
         (op >= Op::equal && op <= Op::is_nan) || (op >= Op::abs && op <= Op::sqrt);
}

std::string spell_extreme(Expr node, const std::vector<std::string>& operands) {
  if (!is_never_nan(node.operand(1))) return fmt::format("simd::{}({})", name_of(node.op()), join(operands));
  return fmt::format("simd::{}({}, {})", node.op() == Op::min ? "at_most" : "at_least", operands[1],
                     operands[0]);
}

}  // namespace

void match_scalars_to_vectors(KernelCode& code) {
  code.spell_functions([&code](Expr node, const std::vector<std::string>& operands) -> std::string {
    const bool is_extreme = node.op() == Op::min || node.op() == Op::max;
    if (node.type() != DType::float32 || !(is_extreme || has_vector_math(node.op()))) return "";
    code.need(is_extreme ? "simd.hpp" : "simd_math.hpp");
    return is_extreme ? spell_extreme(node, operands)
                      : fmt::format("simd::of_one<simd::{}>({})", name_of(node.op()), operands[0]);
  });
}

std::unordered_map<Expr, int> VectorPrinter::count_uses(const std::vector<Expr>& roots) const {
  const std::vector<Expr> nodes = post_order(roots);
  std::unordered_map<Expr, int> uses;
  for (const Expr root : roots) ++uses[root];
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (!uses.contains(*node) || !varies(*node) || is_vector_source(*node, lane_index_) ||
        !has_vector_form(*node, lane_index_))
      continue;
    for (const Expr next : (*node)->operands) {
      if (!is_branch(*node) || next == node->operand(2)) ++uses[next];
    }
  }
  return uses;
}

// Several loads that all lanes skip together are worth a jump.
bool VectorPrinter::is_branch(Expr node) const {
  return node.op() == Op::select && !is_truth(node) && !is_word(node) && !varies(node.operand(0)) &&
         !varies(node.operand(2)) && !is_in_branch_ && find_all(node.operand(1), Op::load).size() > 2;
}

void VectorPrinter::declare_branches(const std::vector<Expr>& selections) {
  const Expr condition = selections[0].operand(0);
  Substitution known;
  for (const Expr part : conjuncts_of(condition)) known.emplace(part, true);
  std::vector<Expr> values;
  for (const Expr node : selections) {
    values.push_back(substitute(node.operand(1), known));
    texts_[node] = code_.fresh_name('v');
    code_.let("simd::Floats", texts_[node], operand(node.operand(2)));
  }
  code_.branch(code_.declare(condition), [&] {
    VectorPrinter inside(code_, lane_index_);
    inside.is_in_branch_ = true;
    const std::vector<std::string> texts = inside.print(values);
    for (std::size_t next = 0; next < texts.size(); ++next)
      code_.line("{} = {};", texts_[selections[next]], texts[next]);
  });
}

void VectorPrinter::point_masked_loads(const std::vector<Expr>& roots) {
  if (lane_index_.operand(0)->high > layout::zero_count) return;
  const std::unordered_map<Expr, int> uses = count_uses(roots);
  for (const Expr node : post_order(roots)) {
    if (node.op() != Op::load) continue;
    if (!uses.contains(node) || node.operand(0).is(1) || node.type() != DType::float32 ||
        varies(node.operand(0)) || stride_of(node.operand(1), lane_index_) != Expr(1))
      continue;
    const std::string mask = code_.declare(node.operand(0));
    const std::string address = code_.address(node->buffer, node.operand(1) - lane_index_);
    const std::string& name = pointers_[node] = code_.fresh_name('p');
    code_.offer("const float*", name, fmt::format("{} ? {} : simd::zeros", mask, address));
  }
}

std::vector<std::string> VectorPrinter::print(const std::vector<Expr>& roots) {
  const std::unordered_map<Expr, int> uses = count_uses(roots);
  std::vector<Expr> nodes = post_order(roots);
  std::erase_if(nodes, [&](Expr node) { return !uses.contains(node) || !varies(node); });
  for (const Expr node : nodes) {
    if (texts_.contains(node)) continue;
    if (!has_vector_form(node, lane_index_)) {
      declare_lane_by_lane(node, texts_[node] = code_.fresh_name('v'));
    } else if (is_branch(node)) {
      std::vector<Expr> alike;
      std::copy_if(nodes.begin(), nodes.end(), std::back_inserter(alike),
                   [&](Expr other) { return is_branch(other) && other.operand(0) == node.operand(0); });
      declare_branches(alike);
    } else {
      std::string& text = texts_[node] = spell(node);
      // Several roots are all computed before the first is stored, so that they share their loads.
      const bool is_root = std::find(roots.begin(), roots.end(), node) != roots.end();
      if (uses.at(node) > 1 || (is_root ? roots.size() > 1 : text.size() > longest_inline_text)) {
        const std::string name = code_.fresh_name('v');
        code_.let(vector_type(node), name, std::exchange(text, name));
      }
    }
  }
  std::vector<std::string> texts;
  texts.reserve(roots.size());
  for (const Expr root : roots) texts.push_back(is_truth(root) ? as_number(operand(root)) : operand(root));
  return texts;
}

std::vector<std::string> VectorPrinter::print_terms(const std::vector<Expr>& terms) {
  if (!std::ranges::all_of(terms, is_own_product)) return print(terms);
  std::vector<Expr> factors;
  for (const Expr term : terms) factors.insert(factors.end(), {term.operand(0), term.operand(1)});
  const std::vector<std::string> texts = print(factors);
  std::vector<std::string> products;
  for (std::size_t next = 0; next < texts.size(); next += 2)
    products.push_back(texts[next] + " * " + texts[next + 1]);
  return products;
}

void VectorPrinter::store(const Buffer* buffer, Expr offset, const std::string& value) {
  const Expr stride = stride_of(offset, lane_index_).value();
  const std::string address = code_.address(buffer, offset);
  if (stride.is(1)) {
    code_.line("simd::store{}({}, {}, count);", buffer->type == DType::int32 ? "_raw" : "", address, value);
  } else {
    code_.line("simd::store_strided({}, {}, {}, count);", address, code_.print(stride), value);
  }
}

bool VectorPrinter::store_rounded(const std::vector<Nest>& nests) {
  std::vector<Expr> values;
  std::vector<double> offsets;
  for (const Nest& nest : nests) {
    if (nest.value.op() != Op::cast || nest.value.type() != DType::uint8 ||
        stride_of(nest.offset, lane_index_) != Expr(1))
      return false;
    const Expr sum = nest.value.operand(0);
    const bool has_offset = sum.op() == Op::add && sum.operand(1).is_constant();
    const Expr rounded = has_offset ? sum.operand(0) : sum;
    const double offset = offsets.emplace_back(has_offset ? *sum.operand(1).as_double() : 0);
    if (rounded.op() != Op::round || rounded.type() != DType::float32 ||
        !(offset >= 0 && offset <= UINT8_MAX) || offset != std::floor(offset))
      return false;
    values.push_back(rounded.operand(0));
  }
  if (std::ranges::count(offsets, offsets[0]) != std::ssize(offsets)) return false;
  const std::string texts = join(print(values));
  std::vector<std::string> targets;
  targets.reserve(nests.size());
  for (const Nest& nest : nests) targets.push_back(code_.address(nest.output, nest.offset));
  code_.line("simd::store_rounded({{{}}}, {{{}}}, {}, count);", join(targets), texts,
             static_cast<int>(offsets[0]));
  return true;
}

void VectorPrinter::store_interleaved(const std::vector<Nest>& nests) {
  const std::string parts = join(print(values_of(nests)));
  code_.line("simd::store_interleaved({}, {{{}}}, count);", code_.address(nests[0].output, nests[0].offset),
             parts);
}

std::string VectorPrinter::operand(Expr node) {
  if (varies(node)) return texts_.at(node);
  if (is_truth(node)) return "simd::splat_truth(" + code_.print(node) + ")";
  if (is_word(node)) return "simd::ints::splat(" + code_.print(node) + ")";
  return "simd::splat(" + code_.print(cast(DType::float32, node)) + ")";
}

std::string VectorPrinter::spell(Expr node) {
  if (node.op() == Op::load && !is_word(node))
    return is_truth(node) ? as_truth(spell_load(node)) : spell_load(node);
  if (const std::optional<std::int64_t> slope = slope_of_comparison(node, lane_index_)) {
    return fmt::format("(simd::ramp({}, {}) {} 0)", code_.print(node.operand(1) - node.operand(0)), *slope,
                       node.op() == Op::equal ? "==" : ">=");
  }
  if (has_words(node)) return spell_words(node);
  if (node.op() == Op::cast) return spell_cast(node);
  if (node.op() == Op::neg) return "(-" + operand(node.operand(0)) + ")";
  if (node.op() == Op::logical_not) return "(~" + operand(node.operand(0)) + ")";
  if (node.op() == Op::select && !varies(node.operand(0))) {
    const std::string condition = code_.declare(node.operand(0));
    const std::string then = operand(node.operand(1));
    return fmt::format("({} ? {} : {})", condition, then, operand(node.operand(2)));
  }
  const char* infix = infix_of(node.op());
  if (infix == nullptr) return spell_function(node);
  const std::string left = operand(node.operand(0));
  return fmt::format("({} {} {})", left, infix, operand(node.operand(1)));
}

std::string VectorPrinter::spell_load(Expr node) {
  if (const auto pointer = pointers_.find(node); pointer != pointers_.end()) {
    return fmt::format("simd::load({} + {}, count)", pointer->second, code_.print(lane_index_));
  }
  const Expr stride = stride_of(node.operand(1), lane_index_).value();
  const std::string address = code_.address(node->buffer, node.operand(1));
  // Weights are padded, so a whole vector may be read.
  const std::string text =
      stride.is(1) ? fmt::format("simd::load({}{})", address, node->buffer->data ? "" : ", count")
                   : fmt::format("simd::load_strided({}, {}, count)", address, code_.print(stride));
  return node.operand(0).is(1)
             ? text
             : fmt::format("({} ? {} : simd::Floats{{}})", code_.declare(node.operand(0)), text);
}

std::string VectorPrinter::spell_words(Expr node) {
  code_.need("simd_words.hpp");
  if (node.op() == Op::load) {
    const std::string text =
        fmt::format("simd::ints::load({}, count)", code_.address(node->buffer, node.operand(1)));
    return node.operand(0).is(1)
               ? text
               : fmt::format("({} ? {} : simd::Ints{{}})", code_.declare(node.operand(0)), text);
  }
  std::vector<std::string> operands;
  for (const Expr next : node->operands) operands.push_back(operand(next));
  if (node.op() == Op::bitcast)
    return fmt::format("simd::{}({})", is_word(node) ? "bits_of" : "from_bits", operands[0]);
  if (node.op() == Op::cast && node.operand(0).type() != DType::float32)
    return fmt::format("simd::to_{}({})", is_word(node) ? "ints" : "floats", operands[0]);
  return fmt::format("simd::ints::{}({})", name_of(node.op()), join(operands));
}

std::string VectorPrinter::spell_cast(Expr node) {
  const Expr source = node.operand(0);
  const std::string text = operand(source);
  if (is_truth(source)) return as_number(text);
  if (is_truth(node)) return as_truth(text);
  const bool is_exact =
      node.type() == DType::float32 || (is_integer(node.type()) && is_integer(source.type()));
  if (is_exact) return text;
  const Span given = span_of(source);
  const Span held = span_of(node);
  if (!is_integer(node.type()) || !given.is_whole)
    return fmt::format("simd::narrow<{}>({})", cpp_type(node.type()), text);
  // Only a sum is sure to be no negative zero.
  const bool fits = given.low >= held.low && given.high <= held.high && source.op() == Op::add &&
                    source.operand(1).is_constant() && !source.operand(1).is(0);
  return fits ? text : fmt::format("simd::saturate<{}>({})", cpp_type(node.type()), text);
}

std::string VectorPrinter::spell_function(Expr node) {
  std::vector<std::string> operands;
  for (const Expr next : node->operands) operands.push_back(operand(next));
  if (node.op() == Op::min || node.op() == Op::max) return spell_extreme(node, operands);
  if (has_vector_math(node.op())) {
    code_.need("simd_math.hpp");
  } else if (node.op() != Op::select && !is_in_simd_header(node.op())) {
    return fmt::format("simd::each(scalar::{}<float>, {})", name_of(node.op()), join(operands));
  }
  return fmt::format("simd::{}({})", name_of(node.op()), join(operands));
}

void VectorPrinter::declare_lane_by_lane(Expr node, const std::string& name) {
  const Expr lane = index(lane_position, layout::most_lanes);
  const std::string head = fmt::format("{} {} = {}simd::gather(count, ", vector_type(node), name,
                                       is_truth(node) ? "simd::is_nonzero(" : "");
  const auto write_lane = [&] {
    code_.bind(lane, "lane");
    code_.line("return {};", substitute(node, {{lane_index_, lane_index_ + lane}}));
  };
  code_.call_with(head, "[[maybe_unused]] int64_t lane", write_lane, is_truth(node) ? "));" : ");");
}

}  // namespace onnx2cpp::codegen::cpu
