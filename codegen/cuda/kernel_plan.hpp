#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "codegen/options.hpp"
#include "rmodel/ir/program.hpp"

// How a Kernel's work is spread over the GPU's threads. All the tuning choices are here.
namespace onnx2cpp::codegen::cuda {

enum class Form {
  grid,   ///< One stage, over all threads of the grid.
  gemm,   ///< One MatMul, by the runtime's general kernel.
  tiles,  ///< A block takes a tile of rows through all stages. Locals are in shared memory.
  rows,   ///< A thread takes a row through all stages. Locals are in registers.
};

struct Local {
  std::int64_t width = 0;
  std::int64_t stride = 0;  ///< Elements from one row of a tile to the next.
  std::int64_t offset = 0;  ///< In shared memory.
  std::int64_t bytes = 0;
  bool is_half = false;  ///< Only the tensor cores read it.
};

struct KernelPlan {
  Form form = Form::grid;
  ir::Expr rows;
  /// In a chain each MatMul's left side is a local, for which a copying stage may have been added.
  std::vector<ir::Step> stages;
  std::unordered_map<const ir::Buffer*, Local> locals;
  int threads = 0;
  std::int64_t tile_rows = 1;
  std::int64_t shared_bytes = 0;
  bool allows_half = false;

  bool uses_half(const ir::MatMul& product) const;
};

/// Of a block, unless there is a reason for another number.
constexpr int usual_threads = 256;
constexpr int most_threads = 1024;

/// A kernel that shares a launch with others is given its threads, and favours few blocks. Else they are 0.
KernelPlan plan_kernel(const ir::Kernel& kernel, const Options& options, int region_threads);
/// A plan in the form `tiles` or `rows`, if the kernel can have one.
std::optional<KernelPlan> plan_chain(const ir::Kernel& kernel, const Options& options, int region_threads);

/// Splits each chain that has no plan, or whose products are better off alone, into its stages.
/// It runs before memory is planned.
void split_unfit_chains(ir::Program& program, const Options& options);

/// Whether cuBLAS computes a MatMul, where the header may call it.
bool is_for_library(const ir::MatMul& product, const Options& options);

/// How many neighbouring threads share one element of a Reduce, given those that all elements may use.
int lanes_for(const ir::Reduce& reduce, std::int64_t elements, std::int64_t available_threads,
              int block_threads);
int lanes_over_grid(const ir::Reduce& reduce, int block_threads);

/// Whether it is a long reduction to one value, which takes one block of the most threads.
bool is_total(const ir::Kernel& kernel);

/// The blocks that a kernel can keep busy, and the fewer that are worth a barrier over the grid.
ir::Expr blocks_for(const KernelPlan& plan);
ir::Expr blocks_in_region(const ir::Kernel& kernel);

/// A size with a typical value for each dimension in it.
std::int64_t estimate(ir::Expr size);
const ir::Buffer* output_of(const ir::Step& stage);
bool reads(const ir::Step& stage, const ir::Buffer* buffer);
bool has_packed_right(const ir::MatMul& product);

}  // namespace onnx2cpp::codegen::cuda
