#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "codegen/schedule/scheduling.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/program.hpp"

namespace onnx2cpp::codegen {

/// By output, the products that a back end runs by themselves, and what each is.
using Loners = std::unordered_map<const ir::Buffer*, const char*>;

/// Tries steps as the stages of one Kernel. It remembers each step's form for given rows, since a growing
/// chain is tried again with every step.
class RowChains {
 public:
  using Steps = std::vector<const ir::Step*>;

  RowChains(Device device, const Loners& loners) : device_(device), loners_(loners) {}

  /// Why Maps, Reduces and MatMuls may not run a tile of these rows at a time; empty if they may.
  std::string obstacle(const Steps& steps, ir::Expr rows);
  /// Why a chain without an obstacle isn't worth making; empty if it is.
  std::string drawback(const Steps& steps, ir::Expr rows);

 private:
  struct Stage {
    std::optional<ir::Step> step;
    std::vector<ir::Expr> loads;
    std::size_t operations = 0;  ///< Loads included, and index arithmetic left out.
  };

  const Stage& stage_of(const ir::Step* step, ir::Expr rows);

  std::string exceeded_limit(const Steps& steps, ir::Expr rows);
  const tuned::FusionLimits& limits() const {
    return device_ == Device::cuda ? tuned::gpu_fusion : tuned::cpu_fusion;
  }

  Device device_;
  const Loners& loners_;
  std::unordered_map<const ir::Step*, std::unordered_map<ir::Expr, Stage>> stages_;
};

/// Whether each row of the outputs depends on that row of the inputs alone. The loads have one offset.
bool has_independent_rows(const ir::Program& program, ir::Expr rows);

}  // namespace onnx2cpp::codegen
