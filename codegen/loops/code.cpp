#include "codegen/loops/code.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <unordered_set>

#include "codegen/passes/analysis.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/ir/bounds.hpp"
#include "rmodel/ir/traverse.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::codegen {

using ir::Expr;
using ir::Op;

// Tighter binding is lower.
enum class Binding { atom, product, sum, comparison, logic };

namespace {

constexpr std::size_t longest_inline_text = 64;

struct Infix {
  const char* symbol = nullptr;
  Binding binding = Binding::atom;
};

bool is_leaf(Expr node) { return node.op() <= Op::index; }

// Index arithmetic can't overflow, and floats have no undefined results. Other integers go through functions.
bool has_plain_arithmetic(Expr node, Code::Mode mode) {
  if (is_float(node.type())) return true;
  return mode == Code::Mode::kernel && ir::is_tame(node);
}

Infix infix_of(Expr node, Code::Mode mode) {
  const bool is_plain = has_plain_arithmetic(node, mode);
  // Compilers warn of comparisons that a narrow type's range decides. Those of data may meet NaN.
  const bool is_wide =
      !node->operands.empty() && (node.operand(0).type() == DType::int64 ||
                                  (is_float(node.operand(0).type()) && mode == Code::Mode::size));
  switch (node.op()) {
    case Op::add: return is_plain ? Infix{" + ", Binding::sum} : Infix{};
    case Op::sub: return is_plain ? Infix{" - ", Binding::sum} : Infix{};
    case Op::mul: return is_plain && !is_float(node.type()) ? Infix{" * ", Binding::product} : Infix{};
    case Op::div:
      return is_float(node.type()) && !node.operand(1).is(0) ? Infix{" / ", Binding::product} : Infix{};
    case Op::equal:
      return is_wide && node.operand(0) != node.operand(1) ? Infix{" == ", Binding::comparison} : Infix{};
    case Op::less: return is_wide ? Infix{" < ", Binding::comparison} : Infix{};
    case Op::less_equal: return is_wide ? Infix{" <= ", Binding::comparison} : Infix{};
    case Op::logical_and: return {" && ", Binding::logic};
    case Op::logical_or: return {" || ", Binding::logic};
    default: return {};
  }
}

bool has_constexpr_form(Expr node) {
  switch (node.op()) {
    case Op::cast:
      return node.type() == compute_type(node.type()) &&
             node.operand(0).type() == compute_type(node.operand(0).type());
    case Op::select:
    case Op::min:
    case Op::max:
    case Op::abs:
    case Op::floor:
    case Op::ceil:
    case Op::round: return true;
    case Op::mul: return node.type() == DType::int64 || is_float(node.type());
    case Op::add:
    case Op::div:
    case Op::floor_div:
    case Op::floor_mod: return node.type() == DType::int64;
    default: return false;
  }
}

bool divides_indices(Expr node) {
  return (node.op() == Op::floor_div || node.op() == Op::floor_mod) && node.type() == DType::int64 &&
         node.operand(0)->low >= 0 && node.operand(1)->low >= 0;
}

std::string float_literal(Expr constant) {
  const double value = *constant.as_double();
  const bool is_single = constant.type() == DType::float32;
  if (!std::isfinite(value) || (!is_single && constant.type() != DType::float64)) {
    return fmt::format("scalar::bitcast<{}>(uint{}_t{{{:#x}U}})", cpp_type(constant.type()),
                       bit_width(constant.type()), constant->payload);
  }
  std::string text = is_single ? fmt::format("{}", static_cast<float>(value)) : fmt::format("{}", value);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return is_single ? text + "f" : text;
}

}  // namespace

std::string literal(Expr constant) {
  if (is_float(constant.type())) return float_literal(constant);
  const std::int64_t value = *constant.as_int();
  if (constant.type() == DType::boolean) return value != 0 ? "true" : "false";
  if (constant.type() == DType::uint64) return fmt::format("uint64_t{{{}U}}", constant->payload);
  if (value == std::numeric_limits<std::int64_t>::min()) return "INT64_MIN";
  return constant.type() == DType::int64 ? std::to_string(value)
                                         : fmt::format("{}{{{}}}", cpp_type(constant.type()), value);
}

struct Code::Text {
  std::string code;
  Binding binding = Binding::atom;

  std::string within(Binding loosest) const { return binding > loosest ? "(" + code + ")" : code; }
};

void Code::run_block(const Body& body) {
  scopes_.emplace_back();
  body();
  scopes_.pop_back();
}

const std::string& Code::name(const ir::Buffer* buffer) {
  used_buffers_.insert(buffer);
  return names_.of(buffer);
}

void Code::name_axes(const ir::Shape& kept, const ir::Shape& reduced, bool has_rows) {
  constexpr std::array from_innermost{"column", "line", "plane"};
  index_names_.clear();
  for (std::size_t axis = 0; axis < kept.size() + reduced.size(); ++axis) {
    const bool is_kept = axis < kept.size();
    const Expr extent = is_kept ? kept[axis] : reduced[axis - kept.size()];
    std::string name = !is_kept           ? "term"
                       : kept.size() == 1 ? "element"
                       : axis == 0        ? "row"
                       : kept.size() - axis <= from_innermost.size()
                           ? from_innermost.at(kept.size() - axis - 1)
                           : "axis";
    if (extent.op() == Op::dim && extent->dim_kind == ir::DimKind::free)
      name = names_.of(extent).substr(std::string_view("dim_").size());
    name = "i_" + (has_rows && axis == 0 ? "row" : name);
    while (std::ranges::count(index_names_, name) != 0) name += std::to_string(axis);
    index_names_.push_back(name);
  }
}

Expr Code::stand_in(DType type, const std::string& text) {
  const Expr value = ir::load(ir::new_buffer(ir::Role::variable, type, {}, text), {0});
  bind(value, text);
  return value;
}

const std::string* Code::find(Expr value) const {
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto found = scope->find(value); found != scope->end()) return &found->second;
  }
  return nullptr;
}

std::string Code::define(Expr value, const std::string& text) {
  std::string name = fresh_name('s');
  let("const " + cpp_type(value.type()), name, text, is_hoisting_);
  bind(value, name);
  return name;
}

std::string Code::print(Expr value) {
  const std::vector<Expr> nodes = ir::post_order({value});
  std::unordered_map<Expr, int> uses{{value, 1}};
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (!uses.contains(*node) || is_leaf(*node) || find(*node) != nullptr) continue;
    for (const Expr operand : (*node)->operands) ++uses[operand];
  }
  std::unordered_map<Expr, Text> texts;
  for (const Expr node : nodes) {
    if (!uses.contains(node)) continue;
    if (const std::string* known = find(node)) {
      texts.emplace(node, Text{*known});
      continue;
    }
    std::vector<Text> operands;
    if (!is_leaf(node)) {
      for (const Expr operand : node->operands) operands.push_back(texts.at(operand));
    }
    const Text text = spell(node, operands);
    const bool is_declared =
        !is_leaf(node) && node != value && (uses.at(node) > 1 || text.code.size() > longest_inline_text);
    texts.emplace(node, is_declared ? Text{define(node, text.code)} : text);
  }
  return texts.at(value).code;
}

std::string Code::print_term(Expr value) {
  if (!is_own_product(value)) return print(value);
  const std::string left = declare(value.operand(0));
  return left + " * " + declare(value.operand(1));
}

std::string Code::declare(Expr value) {
  const std::string text = print(value);
  return is_leaf(value) || find(value) != nullptr ? text : define(value, text);
}

void Code::hoist(const std::vector<Expr>& roots, std::uint64_t inner_mask, bool may_read) {
  const auto is_invariant = [&](Expr node) {
    return (node->index_mask & inner_mask) == 0 && (may_read || !node->reads_memory);
  };
  const std::vector<Expr> nodes = ir::post_order(roots);
  std::unordered_set<Expr> wanted(roots.begin(), roots.end());
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (wanted.contains(*node) && !is_leaf(*node) && !is_invariant(*node) && find(*node) == nullptr) {
      wanted.insert((*node)->operands.begin(), (*node)->operands.end());
    }
  }
  // The caller may yet print the roots in another form, without some of these.
  is_hoisting_ = true;
  for (const Expr node : nodes) {
    if (wanted.contains(node) && is_invariant(node) && !is_leaf(node)) declare(node);
  }
  is_hoisting_ = false;
}

Code::Text Code::spell(Expr node, const std::vector<Text>& operands) {
  switch (node.op()) {
    case Op::constant: return {literal(node)};
    case Op::dim: used_dims_.insert(node); return {names_.of(node)};
    case Op::index: return {index_name(node->payload)};
    case Op::load: return spell_load(node, operands);
    case Op::checked:
      uses_status_ = true;
      return {
          fmt::format("checked({}, {}, {}, status)", operands[0].code, operands[1].code, operands[2].code)};
    case Op::logical_not: return {"!" + operands[0].within(Binding::atom), Binding::product};
    default: break;
  }
  const Infix infix = infix_of(node, mode_);
  if (infix.symbol == nullptr || (function_ && node.op() == Op::div)) {
    std::vector<std::string> arguments;
    arguments.reserve(operands.size());
    for (const Text& operand : operands) arguments.push_back(operand.code);
    const std::string special = function_ ? function_(node, arguments) : "";
    if (!special.empty()) return {special};
    if (infix.symbol == nullptr) return {fmt::format("{}({})", function_of(node), join(arguments))};
  }
  const auto tighter = static_cast<Binding>(static_cast<int>(infix.binding) - 1);
  const bool chains =
      infix.binding <= Binding::sum || (infix.binding == Binding::logic && node.operand(0).op() == node.op());
  const std::string left = operands[0].within(chains ? infix.binding : tighter);
  const std::string right = operands[1].within(tighter);
  if (node.op() == Op::add && node.operand(1).is_constant() && right[0] == '-')
    return {left + " - " + right.substr(1), Binding::sum};
  return {left + infix.symbol + right, infix.binding};
}

Code::Text Code::spell_load(Expr node, const std::vector<Text>& operands) {
  ensure(operands.size() <= 2, "a printed load has one offset");
  const std::string offset = operands.size() == 2 ? operands[1].code : "0";
  if (node->buffer->role == ir::Role::argument) return {name(node->buffer)};
  const std::string element =
      element_ ? element_(node, offset) : fmt::format("{}[{}]", name(node->buffer), offset);
  if (node.operand(0).is(1)) return {element};
  return {fmt::format("({} ? {} : {}{{}})", operands[0].within(Binding::comparison), element,
                      cpp_type(node.type()))};
}

std::string Code::function_of(Expr node) const {
  if (mode_ == Mode::kernel && divides_indices(node))
    return node.op() == Op::floor_div ? "index_quotient" : "index_remainder";
  const char* space = mode_ == Mode::size && has_constexpr_form(node) ? "size" : "scalar";
  const bool converts = node.op() == Op::cast || node.op() == Op::bitcast;
  const DType operand_type = node->operands.back().type();
  // An int64 literal is an int to the compiler, so it can't deduce the type.
  if (!converts && operand_type != DType::int64) return fmt::format("{}::{}", space, name_of(node.op()));
  return fmt::format("{}::{}<{}>", space, name_of(node.op()),
                     cpp_type(converts ? node.type() : operand_type));
}

}  // namespace onnx2cpp::codegen
