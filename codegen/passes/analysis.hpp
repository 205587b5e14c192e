#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <unordered_map>
#include <vector>

#include "rmodel/ir/program.hpp"

// What several passes need to know or do.
namespace onnx2cpp::codegen {

/// The value of a size that is constant, or that --size gives.
std::optional<std::int64_t> likely(ir::Expr size);
/// A size for weighing costs. A dimension without a likely value counts as `dimension`.
double typical(ir::Expr size, double dimension);
double typical(ir::Expr size);
double typical(const ir::Shape& shape);

/// The index, or the one offset, of a load.
inline ir::Index index_of(ir::Expr load) { return {load->operands.begin() + 1, load->operands.end()}; }

inline ir::Expr offset_of(ir::Expr load) {
  return load->operands.size() == 2 ? load.operand(1) : ir::Expr(0);
}

/// The first buffer that a computing step writes.
inline const ir::Buffer* output_of(const ir::Step& step) { return ir::writes_of(step).front(); }
inline bool reads(const ir::Step& step, const ir::Buffer* buffer) {
  return std::ranges::count(ir::reads_of(step), buffer) != 0;
}
inline bool is_local(const ir::Kernel& kernel, const ir::Buffer* buffer) {
  return std::ranges::count(kernel.locals, buffer) != 0;
}
inline bool is_port(const ir::Buffer* buffer) {
  return buffer->role == ir::Role::input || buffer->role == ir::Role::output || buffer->is_state;
}

/// Whether it reads only constants and holds no dimension.
bool is_fixed(ir::Expr value);

bool reads_variable(ir::Expr value);

/// The term of an operator's own sum of products, which needn't be rounded before it is added. A product that
/// is a tensor of the model always is.
ir::Expr own_product(ir::Expr left, ir::Expr right);
bool is_own_product(ir::Expr term);

/// The steps of a program in one sequence, each before those of its blocks, and who reads and writes what.
/// Steps may be edited meanwhile, but not added or removed.
class StepOrder {
 public:
  using Positions = std::vector<std::size_t>;

  explicit StepOrder(ir::Program& program);

  std::size_t size() const { return entries_.size(); }
  ir::Step& operator[](std::size_t position) const { return *entries_[position].step; }
  const ir::Block* block_of(std::size_t position) const { return entries_[position].block; }
  /// The position after the last step inside this one.
  std::size_t end_of(std::size_t position) const { return entries_[position].end; }
  /// The innermost Loop around a step.
  std::optional<std::size_t> loop_of(std::size_t position) const { return entries_[position].loop; }
  /// The outermost Loop around `position` that isn't around `other`; else `position` itself.
  std::size_t outermost_apart_from(std::size_t position, std::optional<std::size_t> other) const;

  const Positions& readers_of(const ir::Buffer* buffer) const;
  const Positions& writers_of(const ir::Buffer* buffer) const;

  /// The Map that writes a temporary, or null if another kind of step does.
  const ir::Map* map_behind(const ir::Buffer* buffer) const;

  /// Whether all readers of `result` come before any variable that `value` reads is written again, after
  /// the step at `position`.
  bool stays_current(ir::Expr value, std::size_t position, const ir::Buffer* result) const;
  /// Whether some step takes the buffer as a whole, and not through loads that can be rewritten.
  bool is_read_whole(const ir::Buffer* buffer) const;

 private:
  struct Entry {
    ir::Step* step;
    const ir::Block* block;
    std::optional<std::size_t> loop;
    std::size_t end;
  };

  void add(ir::Block& block, std::optional<std::size_t> loop);

  std::vector<Entry> entries_;
  bool has_variables_ = false;
  std::vector<Positions> readers_;  ///< By the buffer's id.
  std::vector<Positions> writers_;
};

/// Whether a Map or Reduce writes the buffer, and may do so in any order of its axes.
bool has_free_layout(const StepOrder& order, const ir::Buffer* buffer);

/// By step, the steps that go before it.
using Insertions = std::unordered_map<const ir::Step*, std::vector<ir::Step>>;
void insert_steps(ir::Program& program, Insertions insertions);

using Renaming = std::unordered_map<const ir::Buffer*, const ir::Buffer*>;

/// Makes a step read and write other buffers of the same type, size and layout.
void rename_buffers(ir::Step& step, const Renaming& renaming);

/// Adds the nodes that the step doesn't list yet, before its own.
void credit_nodes(ir::Step& step, const std::vector<std::string>& nodes);

/// Whether a Map of a product's right side can be computed at generation, and isn't too large for that.
bool folds_as_weights(const ir::Map& map);

/// Whether weights are all of ordinary size, and not all whole. Filters of whole numbers, which count or take
/// differences, are meant to be exact, so they aren't transformed.
bool has_fractions(const TensorData& weights);

/// The data of a fixed expression over a static shape, as a new constant.
const ir::Buffer* tabulate(const ir::Shape& shape, ir::Expr value, const std::string& name);

}  // namespace onnx2cpp::codegen
