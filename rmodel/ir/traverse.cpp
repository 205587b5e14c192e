#include "rmodel/ir/traverse.hpp"

#include <utility>

namespace onnx2cpp::ir {
namespace {

// One count for every instantiation of `ordered`, since they mark the same nodes.
thread_local std::uint64_t walks = 0;

// Depth first, so that a value stands close to its first use. `enters` says whose operands are visited.
// Each node is left marked with its place in the order, until the next walk.
template <class Predicate>
std::vector<Expr> ordered(const std::vector<Expr>& roots, const Predicate& enters) {
  const std::uint64_t walk = ++walks;
  constexpr std::size_t usual_nodes = 32;
  std::vector<Expr> order;
  order.reserve(usual_nodes);
  std::vector<std::pair<Expr, std::size_t>> stack;
  stack.reserve(usual_nodes);
  const auto push = [&](Expr node) {
    if (std::exchange(node->walk, walk) != walk)
      stack.emplace_back(node, enters(node) ? 0 : node->operands.size());
  };
  for (const Expr root : roots) {
    push(root);
    while (!stack.empty()) {
      auto& [node, next] = stack.back();
      if (next < node->operands.size()) {
        push(node.operand(next++));
      } else {
        node->place = static_cast<std::uint32_t>(order.size());
        order.push_back(node);
        stack.pop_back();
      }
    }
  }
  return order;
}

bool is_computed(Expr node) { return node.op() != Op::index && node.op() != Op::dim; }

template <class Predicate, class Replace>
Expr rebuild(Expr root, const Predicate& enters, const Replace& replace) {
  std::vector<Expr> nodes = ordered({root}, enters);
  // Noted first, since replacing may walk again.
  std::vector<std::uint32_t> operand_places;
  operand_places.reserve(2 * nodes.size());
  for (const Expr node : nodes) {
    if (!enters(node)) continue;
    for (const Expr operand : node->operands) operand_places.push_back(operand->place);
  }
  auto place = operand_places.begin();
  std::vector<Expr> operands;
  for (Expr& node : nodes) {
    operands = node->operands;
    if (enters(node)) {
      for (Expr& operand : operands) operand = nodes[*place++];
    }
    node = replace(node, operands == node->operands ? node : with_operands(node, operands));
  }
  return nodes.back();
}

}  // namespace

std::vector<Expr> post_order(const std::vector<Expr>& roots) { return ordered(roots, is_computed); }

std::vector<Expr> find_all(Expr root, Op op) {
  std::vector<Expr> nodes = post_order({root});
  std::erase_if(nodes, [&](Expr node) { return node.op() != op; });
  return nodes;
}

Expr with_operands(Expr node, std::vector<Expr> operands) {
  if (operands == node->operands) return node;
  switch (node.op()) {
    case Op::index: return index(node->payload, operands[0]);
    case Op::load: return load(node->buffer, Index(operands.begin() + 1, operands.end()), operands[0]);
    case Op::checked: return checked(operands[1], operands[2], operands[0]);
    case Op::cast: return cast(node.type(), operands[0]);
    case Op::bitcast: return bitcast(node.type(), operands[0]);
    default: return apply(node.op(), std::move(operands));
  }
}

Expr rewrite(Expr root, const std::function<Expr(Expr)>& replace) {
  return rebuild(root, is_computed, [&](Expr original, Expr node) {
    // A node may simplify to a load under it, which has been replaced already.
    return node.op() == Op::load && original.op() != Op::load ? node : replace(node);
  });
}

Expr substitute(Expr root, const Substitution& substitution) {
  if (substitution.empty()) return root;
  const auto enters = [&](Expr node) { return node.op() != Op::dim && !substitution.contains(node); };
  return rebuild(root, enters, [&](Expr original, Expr node) {
    const auto found = substitution.find(original);
    return found == substitution.end() ? node : found->second;
  });
}

Expr substitute_indices(Expr root, const Index& values) {
  const auto enters = [](Expr node) { return node->index_mask != 0 && node.op() != Op::index; };
  return rebuild(root, enters, [&](Expr original, Expr node) {
    return original.op() == Op::index && original->payload < values.size() ? values[original->payload] : node;
  });
}

}  // namespace onnx2cpp::ir
