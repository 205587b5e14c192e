#pragma once

#include <string>
#include <vector>

#include "codegen/passes/limits.hpp"
#include "rmodel/ir/program.hpp"

namespace onnx2cpp::codegen {

/// Steps as the stages of one Kernel, or why they can't be.
struct RowChain {
  std::vector<ir::Step> stages;
  std::string refusal;
};

/// Whether Maps, Reduces and MatMuls may run a tile of these rows at a time.
RowChain as_row_chain(const std::vector<const ir::Step*>& steps, ir::Expr rows);

/// Why a legal chain isn't worth making; empty if it is.
std::string exceeded_limit(const std::vector<ir::Step>& stages, ir::Expr rows, const Target& target);

/// Whether each row of the outputs depends on that row of the inputs alone. The loads have one offset.
bool has_independent_rows(const ir::Program& program, ir::Expr rows);

}  // namespace onnx2cpp::codegen
