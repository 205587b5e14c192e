#pragma once

#include "codegen/cpu/kernel_code.hpp"

namespace onnx2cpp::codegen::cpu {

/// A tensor may be computed in lanes for one reader and alone for another. This gives both the same bits.
void match_scalars_to_vectors(KernelCode& code);

/// Prints expressions over the lanes of one index. The code has that index at its first lane, and `count`.
class VectorPrinter {
 public:
  VectorPrinter(KernelCode& code, ir::Expr lane_index) : code_(code), lane_index_(lane_index) {}

  /// Before the loop over the lanes: a masked load gets a pointer, to its data or to zeros, and so no branch.
  void point_masked_loads(const std::vector<ir::Expr>& roots);

  /// Declares what they need, and gives the values as simd::Floats.
  std::vector<std::string> print(const std::vector<ir::Expr>& roots);
  /// Like `print`, for a Reduce's terms: the compiler may fuse an operator's own product with the sum.
  std::vector<std::string> print_terms(const std::vector<ir::Expr>& terms);

  void store(const ir::Buffer* buffer, ir::Expr offset, const std::string& value);

  /// These compute the nests' values too. The first does nothing unless they are quantized to unsigned bytes.
  bool store_rounded(const std::vector<Nest>& nests);
  void store_interleaved(const std::vector<Nest>& nests);

 private:
  bool varies(ir::Expr node) const { return (node->index_mask & lane_index_->index_mask) != 0; }
  /// Of the nodes that are printed as vectors or as their operands.
  std::unordered_map<ir::Expr, int> count_uses(const std::vector<ir::Expr>& roots) const;
  bool is_branch(ir::Expr node) const;
  /// They have one condition.
  void declare_branches(const std::vector<ir::Expr>& selections);
  std::string operand(ir::Expr node);
  std::string spell(ir::Expr node);
  std::string spell_load(ir::Expr node);
  std::string spell_words(ir::Expr node);
  std::string spell_cast(ir::Expr node);
  std::string spell_function(ir::Expr node);
  void declare_lane_by_lane(ir::Expr node, const std::string& name);

  KernelCode& code_;
  ir::Expr lane_index_;
  bool is_in_branch_ = false;
  std::unordered_map<ir::Expr, std::string> pointers_;
  std::unordered_map<ir::Expr, std::string> texts_;
};

}  // namespace onnx2cpp::codegen::cpu
