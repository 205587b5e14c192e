#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "rmodel/ir/expr.hpp"

// Walks over expression DAGs. None recurses, and none visits a node twice.
namespace onnx2cpp::ir {

/// Every node under the roots, operands before their users. The extents of indices and the bounds of
/// dimensions are not entered: they describe a value and are no part of computing it.
std::vector<Expr> post_order(const std::vector<Expr>& roots);

/// The nodes of one operation under a root.
std::vector<Expr> find_all(Expr root, Op op);

/// The same operation on other operands, simplified.
Expr with_operands(Expr node, std::vector<Expr> operands);

/// Rebuilds from the leaves up. `replace` gets each node with its operands already rebuilt, and returns
/// it or its replacement. No load is passed to it twice; any other node may be.
Expr rewrite(Expr root, const std::function<Expr(Expr)>& replace);

using Substitution = std::unordered_map<Expr, Expr>;

/// Replaces nodes, all at once, in the extents of indices too.
Expr substitute(Expr root, const Substitution& substitution);

/// Replaces the index of position p by values[p], all at once. Later positions stay.
Expr substitute_indices(Expr root, const Index& values);

}  // namespace onnx2cpp::ir
