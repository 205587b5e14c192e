#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "codegen/passes/limits.hpp"
#include "rmodel/ir/program.hpp"

namespace onnx2cpp::codegen {

/// Tries steps as the stages of one Kernel. It remembers each step's form for given rows, since a growing
/// chain is tried again with every step.
class RowChains {
 public:
  using Steps = std::vector<const ir::Step*>;

  /// Why Maps, Reduces and MatMuls may not run a tile of these rows at a time; empty if they may.
  std::string obstacle(const Steps& steps, ir::Expr rows);
  /// Why a chain without an obstacle isn't worth making; empty if it is.
  std::string exceeded_limit(const Steps& steps, ir::Expr rows, const Target& target);

 private:
  struct Stage {
    std::optional<ir::Step> step;
    std::vector<ir::Expr> loads;
    std::size_t operations = 0;  ///< Loads included, and index arithmetic left out.
  };

  const Stage& stage_of(const ir::Step* step, ir::Expr rows);

  std::unordered_map<const ir::Step*, std::unordered_map<ir::Expr, Stage>> stages_;
};

/// Whether each row of the outputs depends on that row of the inputs alone. The loads have one offset.
bool has_independent_rows(const ir::Program& program, ir::Expr rows);

}  // namespace onnx2cpp::codegen
