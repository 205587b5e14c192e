#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "codegen/cuda/device_function.hpp"
#include "codegen/cuda/elements.hpp"

namespace onnx2cpp::codegen::cuda {

/// The parts of which the loops of stages are written. Their buffers and dimensions are declared.
class StageWriter {
 public:
  StageWriter(DeviceFunction& function, const KernelPlan& plan)
      : function_(function), out_(function.out), printer_(function.printer), plan_(plan) {}

  /// Deals `item` out to groups of `lanes` threads of all blocks. The code needs `place`.
  void open_grid_loop(ir::Expr count, int lanes);
  void declare_indices(ir::Expr item, const ir::Shape& shape, std::size_t first_position,
                       std::size_t first_axis = 0);
  /// Returns how many it has opened.
  int open_loops(const ir::Shape& shape, std::size_t first_position, std::size_t first_axis,
                 const char* last_pragma);
  void close_loops(int count);

  /// The expression that loads a fetch's cuda::Vector.
  std::string load_of(const Fetch& fetch);
  /// Makes the fetch's loads read the vector of that name.
  void bind(const Fetch& fetch, const std::string& vector);

  /// Computes an item's values. `lanes` threads share a Reduce. The fetches are those that aren't bound yet.
  std::vector<std::string> write_values(const Elements& elements, const std::vector<Fetch>& fetches,
                                        int lanes);
  /// Computes an item, and stores it where the condition holds, if there is one.
  void write_item(const Elements& elements, const std::vector<Fetch>& fetches, int lanes,
                  std::string condition);

  /// All elements of a Map, Reduce or Call, by the threads of all blocks.
  void write_over_grid(const ir::Step& stage);

 private:
  std::string write_reduction(const Elements& elements, int lanes);
  void write_call(const ir::Call& call);

  DeviceFunction& function_;
  CodeWriter& out_;
  ExprPrinter& printer_;
  const KernelPlan& plan_;
};

}  // namespace onnx2cpp::codegen::cuda
