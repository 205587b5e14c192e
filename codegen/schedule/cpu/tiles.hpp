#pragma once

#include "codegen/schedule/cpu_plan.hpp"
#include "codegen/schedule/scheduling.hpp"

// The two ways to run a row chain on a tile.

namespace onnx2cpp::codegen::cpu {

/// What the kernels of one entry point are planned with.
struct Surroundings {
  const Scheduling& scheduling;
  bool may_inline_products;
  ir::Expr counter{};            ///< Of the innermost loop around the kernel, if there is one.
  std::size_t weight_bytes = 0;  ///< Of the products so far.
};

/// Columns go in the lanes, and tiles are row-major. It serves any chain.
TileBody plan_column_lanes(const ir::Kernel& kernel, const TileLoop& loop,
                           const std::vector<Packing>& packings, bool has_few_rows,
                           const Surroundings& around);
Microkernel choose_microkernel(const ir::MatMul& product, bool has_few_rows, bool is_rectified,
                               const Surroundings& around);

/// Null unless the weights have such a form, of 4 or 8 bits.
std::shared_ptr<const FewBits> few_bits_of(const TensorData& matrix, std::int64_t depth, int most_bits);

/// Empty unless the chain can run with rows in the lanes; then whether it is so narrow that this is faster.
std::optional<bool> suits_row_lanes(const ir::Kernel& kernel);
TileBody plan_row_lanes(const ir::Kernel& kernel, const Tile& tile, const Scheduling& scheduling);

/// A buffer that exists for one tile, from one stage to another.
struct TileBuffer {
  const ir::Buffer* buffer;
  ir::Expr elements;
  std::size_t first_stage;
  std::size_t last_stage;
};

/// Only those of one type share scratch memory, since the stages have no barrier between them.
void place_in_scratch(const std::vector<TileBuffer>& buffers, TileBody& body);

/// The last stage that reads or writes a buffer.
std::size_t last_stage_using(const ir::Kernel& kernel, const ir::Buffer* buffer);

/// Has the call for a kernel's stage do the work of the next too, if that only quantizes its results.
bool take_requantization(Microkernel& call, const ir::Kernel& kernel, std::size_t position);

}  // namespace onnx2cpp::codegen::cpu
