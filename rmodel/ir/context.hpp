#pragma once

#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

#include "rmodel/ir/buffer.hpp"
#include "rmodel/ir/expr.hpp"

namespace onnx2cpp::ir {

/// Owns the expressions and buffers of one compilation. It is its thread's current Context while it lives,
/// which is what lets `a + b` deduplicate. Contexts nest like scopes.
class Context {
 public:
  Context();
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  static Context& current();

  /// The one node with this operation, type, operands and payload. Nothing is simplified.
  Expr intern(ExprNode node);
  Buffer* add(Buffer buffer);

  /// Dimensions are numbered as they are made. Names serve messages alone.
  std::size_t add_dim();
  void name_dim(Expr dim, std::string name);
  const std::string& dim_name(Expr dim) const;

  /// The values that dimensions are likely to have. They bear on speed alone.
  std::unordered_map<Expr, Expr> likely_dims;

 private:
  struct Slot {
    std::uint64_t hash = 0;
    const ExprNode* node = nullptr;
  };

  /// The slot that holds an equal node, or the empty one where it belongs.
  Slot& slot_for(const ExprNode& node, std::uint64_t hash);
  void grow_table();

  Context* outer_;
  std::deque<ExprNode> nodes_;
  std::vector<Slot> table_;  ///< Open addressing, a power of two long: a look-up touches one cache line.
  std::deque<Buffer> buffers_;
  std::vector<std::string> dim_names_;
};

}  // namespace onnx2cpp::ir
