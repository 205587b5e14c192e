#pragma once

#include <unordered_set>
#include <vector>

#include "rmodel/ir/program.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::ir {

/// What the checks made so far say about sizes. An equality eliminates one dimension in favour of others.
class SizeFacts {
 public:
  /// Dimensions that an equality needs are added to `derived_dims`, which must outlive this.
  explicit SizeFacts(std::vector<DerivedDim>& derived_dims) : derived_dims_(&derived_dims) {}

  /// Takes note of a resolved condition on entry sizes. False if it was known.
  bool learn(Expr condition);
  Expr resolve(Expr value) const;
  bool has_substitutions() const { return !substitution_.empty(); }

 private:
  void learn_equality(Expr left, Expr right);
  void eliminate(Expr atom, Expr value);
  void record(Expr atom, Expr value);
  Expr derived_dim(Expr value);

  std::vector<DerivedDim>* derived_dims_;
  /// n to n + c where c <= n is known: a comparison that this decides for every n is decided.
  Substitution shifts_;
  std::unordered_set<Expr> known_;
  Substitution substitution_;  ///< No value holds a key.
};

}  // namespace onnx2cpp::ir
