#include "rmodel/ir/traverse.hpp"

#include <unordered_set>

namespace onnx2cpp::ir {
namespace {

// Depth first, so that a value stands close to its first use. `enters` says whose operands are visited.
template <class Predicate>
std::vector<Expr> ordered(const std::vector<Expr>& roots, const Predicate& enters) {
  std::vector<Expr> order;
  std::unordered_set<Expr> seen;
  std::vector<std::pair<Expr, std::size_t>> stack;
  const auto push = [&](Expr node) {
    if (seen.insert(node).second) stack.emplace_back(node, enters(node) ? 0 : node->operands.size());
  };
  for (const Expr root : roots) {
    push(root);
    while (!stack.empty()) {
      auto& [node, next] = stack.back();
      if (next < node->operands.size()) {
        push(node.operand(next++));
      } else {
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
  Substitution rebuilt;
  for (const Expr node : ordered({root}, enters)) {
    Expr result = node;
    if (enters(node)) {
      std::vector<Expr> operands;
      operands.reserve(node->operands.size());
      for (const Expr operand : node->operands) operands.push_back(rebuilt.at(operand));
      result = with_operands(node, std::move(operands));
    }
    rebuilt.emplace(node, replace(node, result));
  }
  return rebuilt.at(root);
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
  // A node may simplify to one of its operands, which has been replaced already.
  std::unordered_set<Expr> results;
  return rebuild(root, is_computed, [&](Expr original, Expr node) {
    const Expr result = node.op() != original.op() && results.contains(node) ? node : replace(node);
    results.insert(result);
    return result;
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
