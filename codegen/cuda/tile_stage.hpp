#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "codegen/cuda/stage_writer.hpp"

namespace onnx2cpp::codegen::cuda {

/// A stage of a tile that isn't a product. The code needs `first` and `count`.
///
/// A load from global memory takes longer than most stages. So where registers can hold all that a thread
/// loads from there, the loads are a part of their own, which may come stages earlier.
class TileStage {
 public:
  /// Its work is dealt out from the first thread of that warp on.
  TileStage(DeviceFunction& function, const KernelPlan& plan, std::size_t position, std::int64_t first_warp);

  /// The first that its last round leaves idle.
  std::int64_t next_warp() const { return next_warp_; }

  /// What the early loads hold until the stage runs.
  std::int64_t registers() const;
  /// Both are written once, in this order. They wait for earlier kernels as late as they can.
  void write_early_loads();
  void write_rest();

 private:
  struct Early {
    Fetch fetch;
    std::string array;  ///< Empty until it is loaded.
  };
  struct Piece {
    Elements elements;
    int lanes = 1;
    std::int64_t rounds = 1;
    std::int64_t first_warp = 0;
    bool is_unrolled = false;
    std::vector<Early> early;
    std::vector<Fetch> late;
  };

  Piece plan_piece(const Elements& elements, std::size_t position) const;
  void open_rounds(const Piece& piece);
  void write_loads(Piece& piece, bool only_constants);

  DeviceFunction& function_;
  CodeWriter& out_;
  ExprPrinter& printer_;
  const KernelPlan& plan_;
  StageWriter writer_;
  std::vector<Piece> pieces_;
  std::int64_t next_warp_;
};

}  // namespace onnx2cpp::codegen::cuda
