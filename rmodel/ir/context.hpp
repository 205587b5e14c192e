#pragma once

#include <deque>
#include <string>
#include <unordered_set>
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

 private:
  struct Hash {
    std::size_t operator()(const ExprNode* node) const;
  };
  struct Same {
    bool operator()(const ExprNode* left, const ExprNode* right) const;
  };

  Context* outer_;
  std::deque<ExprNode> nodes_;
  std::unordered_set<const ExprNode*, Hash, Same> known_;
  std::deque<Buffer> buffers_;
  std::vector<std::string> dim_names_;
};

}  // namespace onnx2cpp::ir
