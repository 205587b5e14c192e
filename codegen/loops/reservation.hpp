#pragma once

#include <unordered_map>

#include "rmodel/ir/program.hpp"
#include "rmodel/ir/ranges.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen {

/// What `reserve` makes room for: the most that any call needs whose dimensions are no larger. That is more
/// than the largest call needs where a size falls as a dimension rises, as 512 - n does.
class Reservation {
 public:
  explicit Reservation(const ir::Program& program);

  ir::Expr most_of(ir::Expr entry_size);
  ir::Expr bytes_of(const ir::Buffer& buffer);

 private:
  ir::Expr highest(ir::Expr size, int splits_left) const;

  /// The values of the derived dimensions that may fall. Those left as dimensions rise with the free ones.
  ir::Substitution falling_;
  std::unordered_map<ir::Expr, ir::Expr> known_;
};

}  // namespace onnx2cpp::codegen
