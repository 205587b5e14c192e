#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "codegen/cuda/device_function.hpp"
#include "codegen/cuda/kernel_plan.hpp"

namespace onnx2cpp::codegen::cuda {

/// Writes the loops of the stages that aren't products. Their buffers and dimensions are declared.
class StageWriter {
 public:
  StageWriter(DeviceFunction& function, const KernelPlan& plan)
      : function_(function), out_(function.out), printer_(function.printer), plan_(plan) {}

  /// All elements, by the threads of all blocks. The code needs `place`.
  void write_over_grid(const ir::Step& stage);
  /// A tile's elements, by the threads of its block. The code needs `first` and `count`.
  void write_over_tile(const ir::Step& stage);
  /// A row's elements, by one thread. The code needs `i0`, and an array for the row.
  void write_for_row(const ir::Step& stage, const std::string& row);

 private:
  /// A Map or a Reduce, with locals addressed within their tiles.
  struct Elements {
    const ir::Buffer* output;
    const ir::Reduce* reduce;      ///< Null for a Map.
    ir::Shape shape;               ///< Its last axis counts vectors.
    std::vector<ir::Expr> values;  ///< One for each lane of a vector.
    ir::Expr offset;               ///< Of the first lane in the output.
  };

  Elements elements_of(const ir::Step& stage) const;
  ir::Expr within_tile(const ir::Buffer* buffer, ir::Expr offset, std::size_t row_position) const;
  void vectorize(Elements& elements, std::int64_t fewest_vectors, std::int64_t estimated_count) const;

  void open_grid_loop(ir::Expr count, int lanes);
  void declare_indices(ir::Expr item, const ir::Shape& shape, std::size_t first_position,
                       std::size_t first_axis = 0);
  int open_loops(const ir::Shape& shape, std::size_t first_position, std::size_t first_axis,
                 const char* last_pragma);
  void close_loops(int count);

  std::vector<Elements> split_at_seams(const Elements& elements) const;
  void write_tile_piece(Elements elements);
  std::int64_t tile_items(const Elements& elements) const;
  void open_tile_loop(const Elements& elements, int lanes, bool is_unrolled);
  std::string write_values(const Elements& elements, int lanes);
  void write_store(const Elements& elements, const std::string& values, const std::string& condition);
  std::string write_reduction(const Elements& elements, int lanes);
  void write_scatter(const ir::Scatter& scatter);
  void write_call(const ir::Call& call);

  DeviceFunction& function_;
  CodeWriter& out_;
  ExprPrinter& printer_;
  const KernelPlan& plan_;
};

}  // namespace onnx2cpp::codegen::cuda
