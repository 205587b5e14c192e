#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "codegen/options.hpp"
#include "rmodel/ir/program.hpp"

// How a Kernel's work is spread over the GPU's threads.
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

/// The stages of a plan that a block repeats for its tile. The others bring the state in and out.
struct Recurrence {
  ir::Expr counter;
  ir::Expr trips;
  std::size_t first_stage;
  std::size_t end_stage;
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
  int lanes = 1;  ///< The threads that share an element of a Reduce over the grid.
  bool allows_half = false;
  /// In the form `rows`, with half operands: the shared memory through which each thread's row passes, as
  /// cuda::WarpChain asserts, and whether the weights stay in registers.
  std::int64_t exchange_bytes = 0;
  bool holds_weights = true;
  bool has_whole_tiles = true;  ///< Only the last tile of all may have fewer rows.
  /// If not empty, for each stage: the first of the run of independent stages that it belongs to.
  std::vector<std::size_t> level_starts;
  std::optional<Recurrence> recurrence;
  /// For the calls where `is_small` holds, if there is one. It has as many threads.
  std::shared_ptr<const KernelPlan> small;
  ir::Expr is_small;

  std::size_t level_start(std::size_t stage) const {
    return level_starts.empty() ? stage : level_starts[stage];
  }
  bool is_chain() const { return form == Form::tiles || form == Form::rows; }
  /// The last of the products from a stage on that only feed each other, and so can stay in fragments.
  std::size_t end_of_run(std::size_t stage) const;
  bool uses_half(const ir::MatMul& product) const;
};

/// Of a block, unless there is a reason for another number.
constexpr int usual_threads = 256;
constexpr int most_threads = 1024;
/// About as many as a large GPU has multiprocessors.
constexpr std::int64_t typical_blocks = 128;
/// Of a Map that counts as a stencil, its weights' included.
constexpr std::int64_t fewest_stencil_loads = 6;
/// What one block does in about the time of a launch.
constexpr std::int64_t small_work = 2048;

/// A kernel that shares a launch with others is given its threads, and favours few blocks. Else they are 0.
KernelPlan plan_kernel(const ir::Kernel& kernel, const Options& options, int region_threads);

/// Whether cuBLAS computes a MatMul, where the header may call it.
bool is_for_library(const ir::MatMul& product, const Options& options);

/// How many neighbouring threads share one element of a Reduce, given those that all elements may use.
int lanes_for(const ir::Reduce& reduce, std::int64_t elements, std::int64_t available_threads,
              int block_threads);

/// Whether it is a long reduction to one value, which takes one block of the most threads.
bool is_total(const ir::Kernel& kernel);

/// The blocks that a kernel can keep busy, and the fewer that are worth a barrier over the grid.
ir::Expr blocks_for(const KernelPlan& plan);
ir::Expr blocks_in_region(const ir::Kernel& kernel);

/// A size with a typical value for each dimension in it.
std::int64_t estimate(ir::Expr size);
std::int64_t power_of_two_within(std::int64_t limit);
const ir::Buffer* output_of(const ir::Step& stage);
bool reads(const ir::Step& stage, const ir::Buffer* buffer);
bool has_packed_right(const ir::MatMul& product);

}  // namespace onnx2cpp::codegen::cuda
