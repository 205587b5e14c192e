#pragma once

#include <functional>
#include <string>
#include <vector>

#include "codegen/cpu/kernel_writer.hpp"

// What both ways of running a row chain share.
namespace onnx2cpp::codegen::cpu {

/// A multiple of the rows of every block in runtime/cpu/matmul.hpp.
constexpr std::int64_t block_rows = 24;

/// Rows [first, first + count) of a kernel.
struct Tile {
  ir::Expr first;
  ir::Expr count;
};

/// A buffer that exists for one tile, in a thread's scratch memory, from one stage to another.
struct TileBuffer {
  const ir::Buffer* buffer;
  ir::Expr elements;
  std::size_t first_stage;
  std::size_t last_stage;
};

/// Declares a pointer into `scratch` for each, and gives the bytes that they take together.
/// Only those of one type share memory, since the stages have no barrier between them.
ir::Expr declare_tile_buffers(KernelWriter& writer, const std::vector<TileBuffer>& buffers);

/// The last stage that reads or writes a buffer.
std::size_t last_stage_using(const ir::Kernel& kernel, const ir::Buffer* buffer);

/// Writes a loop over tiles. Its body has `scratch`.
void write_tiles(KernelWriter& writer, ir::Expr rows, std::int64_t tile_rows, double work_per_row,
                 const std::function<void(const Tile&)>& body);

ir::Shape extents_of(const std::vector<ir::View::Axis>& axes);
/// The offset of the row that has this index among a view's axes.
ir::Expr start_of_row(const ir::View& view, const ir::Index& at);

/// The arguments of a product.
std::string finish_of(KernelWriter& writer, const ir::MatMul& product);
std::string finish_of(const KernelWriter& writer, const ir::MatMul& product, const std::string& bias);
std::string panels_of(KernelWriter& writer, const ir::MatMul& product);

}  // namespace onnx2cpp::codegen::cpu
