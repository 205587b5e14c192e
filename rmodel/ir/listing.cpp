// Expressions and programs as text for people.
#include <array>
#include <cmath>

#include "rmodel/ir/context.hpp"
#include "rmodel/ir/program.hpp"
#include "rmodel/ir/traverse.hpp"
#include "rmodel/support/fail.hpp"
#include "rmodel/support/overloaded.hpp"

namespace onnx2cpp::ir {
namespace {

constexpr std::size_t longest_text = 600;

const char* infix_of(Op op) {
  switch (op) {
    case Op::add: return " + ";
    case Op::sub: return " - ";
    case Op::mul: return "*";
    case Op::div:
    case Op::floor_div: return "/";
    case Op::floor_mod: return "%";
    case Op::equal: return " == ";
    case Op::less: return " < ";
    case Op::less_equal: return " <= ";
    case Op::logical_and: return " && ";
    case Op::logical_or: return " || ";
    default: return nullptr;
  }
}

bool is_multiplicative(Op op) {
  return op == Op::mul || op == Op::div || op == Op::floor_div || op == Op::floor_mod;
}

bool needs_parentheses(Op outer, Op inner, bool on_left) {
  if (infix_of(inner) == nullptr || (on_left && inner == outer)) return false;
  if (outer >= Op::equal && outer <= Op::logical_or)
    return inner == Op::logical_or || inner == Op::logical_and;
  return is_multiplicative(outer) || !is_multiplicative(inner);
}

std::string joined(const std::vector<std::string>& parts, std::size_t first = 0) {
  std::string text;
  for (std::size_t next = first; next < parts.size(); ++next)
    text += (next == first ? "" : ", ") + parts[next];
  return text;
}

std::string label(const Buffer* buffer) {
  return buffer == nullptr ? "none" : fmt::format("b{}", buffer->id);
}

std::string node_text(Expr node, std::vector<std::string> operands) {
  switch (node.op()) {
    case Op::constant:
      return is_float(node.type()) ? fmt::format("{:g}", *node.as_double()) : std::to_string(*node.as_int());
    case Op::dim: return Context::current().dim_name(node);
    case Op::index: return fmt::format("i{}", node->payload);
    case Op::load:
      return fmt::format("{}[{}{}]", label(node->buffer), joined(operands, 1),
                         node.operand(0).is(1) ? "" : " if " + operands[0]);
    case Op::cast:
      // A size means the same in any type.
      return node.is_size() && node.type() != DType::boolean && !is_float(node.operand(0).type())
                 ? (infix_of(node.operand(0).op()) != nullptr ? "(" + operands[0] + ")" : operands[0])
                 : fmt::format("{}({})",
                               node.is_size() && node.type() == DType::int64 ? "trunc" : name_of(node.type()),
                               operands[0]);
    default: break;
  }
  if (node.op() == Op::mul && node.is_size() && is_float(node.type()) && node.operand(1).is_constant()) {
    const double divisor = 1 / *node.operand(1).as_double();
    if (divisor > 1 && divisor == std::round(divisor) && infix_of(node.operand(0).op()) == nullptr)
      return fmt::format("{}/{:g}", operands[0], divisor);
  }
  const char* infix = infix_of(node.op());
  if (infix == nullptr) return fmt::format("{}({})", name_of(node.op()), joined(operands));
  for (std::size_t side = 0; side < 2; ++side) {
    if (needs_parentheses(node.op(), node.operand(side).op(), side == 0))
      operands[side] = "(" + operands[side] + ")";
  }
  if (node.op() == Op::add && operands[1][0] == '-') return operands[0] + " - " + operands[1].substr(1);
  return operands[0] + infix + operands[1];
}

const char* name_of(Combine combine) {
  constexpr std::array names{"sum", "product", "min", "max", "arg_min", "arg_max", "replace"};
  return names.at(static_cast<std::size_t>(combine));
}

std::string labels(const std::vector<const Buffer*>& buffers) {
  std::vector<std::string> parts;
  parts.reserve(buffers.size());
  for (const Buffer* buffer : buffers) parts.push_back(label(buffer));
  return joined(parts);
}

std::string headline(const Step& step) {
  return std::visit(
      Overloaded{
          [](const Map& map) {
            return fmt::format("{}{} = {}", label(map.output), to_string(map.shape), to_string(map.value));
          },
          [](const Reduce& reduce) {
            return fmt::format("{}{} = {}{} {}", label(reduce.output), to_string(reduce.shape),
                               name_of(reduce.combine), to_string(reduce.reduced), to_string(reduce.value));
          },
          [](const Scatter& scatter) {
            return fmt::format("for {} if {}: {}[{}] {} {}", to_string(scatter.shape),
                               to_string(scatter.mask), label(scatter.output), to_string(scatter.offset),
                               name_of(scatter.combine), to_string(scatter.value));
          },
          [](const MatMul& product) {
            return fmt::format(
                "{} = matmul{}({}) within [{}, {}], {} rows a matrix{}", label(product.output),
                to_string(Shape{product.rows, product.depth, product.columns}),
                labels({product.left, product.right, product.bias, product.zero_point, product.scale}),
                product.low, product.high, to_string(product.rows_per_matrix),
                product.view                  ? ", through a view"
                : product.is_right_transposed ? ", by columns"
                                              : "");
          },
          [](const Call& call) {
            return fmt::format("{} = {}({})", labels(call.outputs), call.routine.function,
                               labels(call.inputs));
          },
          [](const If& branch) { return "if " + to_string(branch.condition); },
          [](const Loop& loop) {
            return fmt::format("for {} < {} while {}", to_string(loop.counter), to_string(loop.trips),
                               label(loop.resume));
          },
          [](const Size& size) { return fmt::format("{} = {}", to_string(size.dim), label(size.source)); },
          [](const Check& check) { return "check " + to_string(check.condition); },
          [](const Kernel& kernel) {
            return fmt::format("kernel of {} rows, locals: {}", to_string(kernel.rows),
                               labels(kernel.locals));
          }},
      step.action);
}

void list_block(const Block& block, const std::string& indent, std::string& text) {
  for (const Check& check : block.checks) text += indent + "check " + to_string(check.condition) + "\n";
  for (const Step& step : block.steps) {
    text += indent + headline(step) + (step.nodes.empty() ? "" : "  # " + step.nodes.back()) + "\n";
    if (const auto* kernel = step.as<Kernel>()) list_block({{}, kernel->stages}, indent + "  ", text);
    const std::vector<const Block*> blocks = blocks_of(step);
    for (const Block* inner : blocks) {
      if (inner != blocks.front()) text += indent + "else\n";
      list_block(*inner, indent + "  ", text);
    }
  }
}

}  // namespace

std::string to_string(Expr value) {
  std::unordered_map<Expr, std::string> texts;
  for (const Expr node : post_order({value})) {
    std::vector<std::string> operands;
    if (node.op() != Op::index && node.op() != Op::dim) {
      for (const Expr operand : node->operands) operands.push_back(texts.at(operand));
    }
    std::string text = node_text(node, std::move(operands));
    texts.emplace(node, text.size() > longest_text ? text.substr(0, longest_text - 3) + "..." : text);
  }
  return texts.at(value);
}

std::string to_string(const Shape& shape) {
  std::vector<std::string> extents;
  for (const Expr extent : shape) extents.push_back(to_string(extent));
  return "[" + joined(extents) + "]";
}

std::string to_string(const Program& program) {
  std::string text;
  for (const auto& [kind, ports] :
       {std::pair{"input", &program.inputs}, std::pair{"output", &program.outputs}}) {
    for (const Port& port : *ports) {
      text += fmt::format("{} {} {}{}  # {}\n", kind, label(port.buffer), name_of(port.type),
                          to_string(port.shape), port.name);
    }
  }
  for (const DerivedDim& derived : program.derived_dims) {
    text += fmt::format("{} = {}\n", to_string(derived.dim), to_string(derived.value));
  }
  list_block(program.body, "", text);
  return text;
}

}  // namespace onnx2cpp::ir
