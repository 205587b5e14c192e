#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "rmodel/ir/machine.hpp"

namespace onnx2cpp::ir {

/// Evaluates expressions at every index of a box, in row-major order, a batch of lanes at a time.
///
/// A batch covers the last axes whole and a stretch of the axis before them, the split axis. An instruction
/// runs only when an axis that it depends on has moved, and in one lane alone if none of them is in the
/// batch.
class Tape {
 public:
  Tape(Machine& machine, const std::vector<Expr>& roots, std::vector<std::int64_t> extents);

  /// Computes the next batch. False when there is none.
  bool advance();

  /// The row-major position of the batch's first lane.
  std::int64_t first() const { return first_; }
  std::int64_t count() const { return count_; }
  const Bits* result(std::size_t root) const { return results_[root]; }

 private:
  struct Instruction {
    Expr node;
    std::vector<const Bits*> operands;
    Bits* result = nullptr;
    bool varies = false;  ///< Between lanes.
    bool spread = false;  ///< It doesn't vary, but its value is wanted in every lane.

    const std::byte* data = nullptr;    ///< Of a load.
    std::int64_t elements = 0;          ///< How many of them exist.
    std::vector<std::int64_t> extents;  ///< One per index of the load.
  };

  void choose_batch(std::int64_t most_lanes);
  void compile(const std::vector<Expr>& nodes, const std::vector<Expr>& roots);
  void bind_load(Instruction& load);
  /// Moves to the next batch, and gives the mask of the axes that changed.
  std::uint64_t move();

  void execute(const Instruction& instruction, std::int64_t count) const;
  void execute_index(const Instruction& instruction, std::int64_t count) const;
  static void execute_load(const Instruction& load, std::int64_t count);
  static void execute_checked(const Instruction& instruction, std::int64_t count);

  Machine& machine_;
  std::vector<std::int64_t> extents_;
  std::vector<std::int64_t> position_;  ///< Of the batch's first lane.
  std::int64_t total_;
  std::size_t split_axis_ = 0;
  std::int64_t stretch_ = 1;  ///< Positions of the split axis in a full batch.
  std::int64_t inner_ = 1;    ///< Lanes per position of the split axis.
  std::int64_t first_ = 0;
  std::int64_t count_ = 0;

  std::vector<Instruction> instructions_;
  std::vector<Bits> registers_;
  std::vector<const Bits*> results_;
};

}  // namespace onnx2cpp::ir
