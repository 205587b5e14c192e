#include "rmodel/ir/tape.hpp"

#include <algorithm>
#include <unordered_map>

#include "rmodel/ir/traverse.hpp"
#include "rmodel/ir/typed.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::ir {
namespace {

constexpr std::int64_t most_lanes_per_batch = 1024;
constexpr std::int64_t most_registers = std::int64_t{1} << 20;

bool is_leaf(Expr node) {
  return node.op() == Op::constant || node.op() == Op::dim || node.op() == Op::index;
}

[[noreturn]] void report_stray_load(Expr load, Bits position, std::int64_t extent) {
  throw std::logic_error(fmt::format("internal error: {} is outside [0, {}) in {}",
                                     static_cast<std::int64_t>(position), extent, to_string(load)));
}

}  // namespace

Tape::Tape(Machine& machine, const std::vector<Expr>& roots, std::vector<std::int64_t> extents)
    : machine_(machine), extents_(std::move(extents)), total_(element_count(extents_)) {
  if (total_ == 0) return;
  if (extents_.empty()) extents_.push_back(1);
  position_.assign(extents_.size(), 0);
  const std::vector<Expr> nodes = post_order(roots);
  choose_batch(std::clamp<std::int64_t>(most_registers / std::ssize(nodes), 1, most_lanes_per_batch));
  compile(nodes, roots);
}

void Tape::choose_batch(std::int64_t most_lanes) {
  split_axis_ = extents_.size() - 1;
  while (split_axis_ > 0 && extents_[split_axis_] <= most_lanes / inner_) inner_ *= extents_[split_axis_--];
  stretch_ = std::min(extents_[split_axis_], most_lanes / inner_);
}

void Tape::compile(const std::vector<Expr>& nodes, const std::vector<Expr>& roots) {
  const auto lanes = static_cast<std::size_t>(stretch_ * inner_);
  registers_.resize(nodes.size() * lanes);
  instructions_.resize(nodes.size());
  std::unordered_map<Expr, Instruction*> instruction_of;
  const auto use = [&](Expr node, bool in_every_lane) {
    Instruction& source = *instruction_of.at(node);
    source.spread = source.spread || (in_every_lane && !source.varies);
    return source.result;
  };
  for (std::size_t slot = 0; slot < nodes.size(); ++slot) {
    Instruction& instruction = instructions_[slot];
    const Expr node = instruction.node = nodes[slot];
    instruction.result = &registers_[slot * lanes];
    instruction.varies = node->index_mask >> split_axis_ != 0;
    instruction_of[node] = &instruction;
    if (node.op() == Op::load) bind_load(instruction);
    if (is_leaf(node)) continue;
    for (const Expr operand : node->operands)
      instruction.operands.push_back(use(operand, instruction.varies));
  }
  for (const Expr root : roots) results_.push_back(use(root, true));
}

void Tape::bind_load(Instruction& load) {
  const Buffer* buffer = load.node->buffer;
  const std::span<const std::byte> bytes = machine_.read(buffer);
  load.data = bytes.data();
  load.elements = static_cast<std::int64_t>(bytes.size() / byte_size(buffer->type));
  const std::size_t index_count = load.node->operands.size() - 1;
  ensure(index_count == 1 || index_count == buffer->shape.size(), "a load has one index, or one per axis");
  load.extents = index_count == 1 ? std::vector{load.elements} : machine_.extents_of(buffer->shape);
}

std::uint64_t Tape::move() {
  std::size_t axis = split_axis_;
  std::uint64_t changed = stretch_ < extents_[axis] ? std::uint64_t{1} << axis : 0;
  position_[axis] += stretch_;
  while (position_[axis] >= extents_[axis]) {
    position_[axis--] = 0;
    ++position_[axis];
    changed |= std::uint64_t{1} << axis;
  }
  return changed;
}

// An instruction that doesn't depend on the split axis runs only at that axis's start, where a batch is full.
bool Tape::advance() {
  first_ += count_;
  if (first_ == total_) return false;
  const std::uint64_t changed = first_ == 0 ? 0 : move();
  count_ = std::min(stretch_, extents_[split_axis_] - position_[split_axis_]) * inner_;
  for (const Instruction& instruction : instructions_) {
    if (first_ != 0 && (instruction.node->index_mask & changed) == 0) continue;
    execute(instruction, instruction.varies ? count_ : 1);
    if (instruction.spread) std::fill_n(instruction.result + 1, count_ - 1, *instruction.result);
  }
  return true;
}

void Tape::execute(const Instruction& instruction, std::int64_t count) const {
  const Expr node = instruction.node;
  switch (node.op()) {
    case Op::constant: *instruction.result = node->payload; break;
    case Op::dim: *instruction.result = static_cast<Bits>(machine_.dim(node)); break;
    case Op::index: execute_index(instruction, count); break;
    case Op::load: execute_load(instruction, count); break;
    case Op::checked: execute_checked(instruction, count); break;
    default:
      evaluate(node.op(), node.type(), node->operands.back().type(), instruction.operands, instruction.result,
               count);
  }
}

void Tape::execute_index(const Instruction& instruction, std::int64_t count) const {
  const std::size_t axis = instruction.node->payload;
  ensure(axis < extents_.size(), "an index belongs to its step");
  std::int64_t period = 1;
  for (std::size_t later = axis + 1; later < extents_.size(); ++later) period *= extents_[later];
  std::int64_t value = position_[axis];
  for (std::int64_t lane = 0, left = period; lane < count; ++lane) {
    instruction.result[lane] = static_cast<Bits>(value);
    if (--left > 0) continue;
    left = period;
    if (++value == extents_[axis]) value = 0;
  }
}

void Tape::execute_load(const Instruction& load, std::int64_t count) {
  const Bits* mask = load.operands[0];
  Bits* offsets = load.result;
  std::fill_n(offsets, count, 0);
  for (std::size_t axis = 0; axis < load.extents.size(); ++axis) {
    const Bits* index = load.operands[axis + 1];
    const auto extent = static_cast<Bits>(load.extents[axis]);
    for (std::int64_t lane = 0; lane < count; ++lane) {
      if (index[lane] >= extent && mask[lane] != 0)
        report_stray_load(load.node, index[lane], load.extents[axis]);
      offsets[lane] = offsets[lane] * extent + index[lane];
    }
  }
  with_type(load.node->buffer->type, [&load, mask, offsets, count]<class T>(T) {
    const std::byte* data = load.data;
    const auto elements = static_cast<Bits>(load.elements);
    for (std::int64_t lane = 0; lane < count; ++lane) {
      const Bits offset = offsets[lane];
      if (offset >= elements && mask[lane] != 0) report_stray_load(load.node, offset, load.elements);
      offsets[lane] = mask[lane] != 0 ? read_as<T>(data, static_cast<std::int64_t>(offset)) : 0;
    }
  });
}

void Tape::execute_checked(const Instruction& instruction, std::int64_t count) {
  for (std::int64_t lane = 0; lane < count; ++lane) {
    const auto value = static_cast<std::int64_t>(instruction.operands[1][lane]);
    const auto extent = static_cast<std::int64_t>(instruction.operands[2][lane]);
    const bool inside = value >= 0 && value < extent;
    if (!inside && instruction.operands[0][lane] != 0) {
      fail("an index is out of range: {} is not in [0, {})", value, extent);
    }
    instruction.result[lane] = inside ? static_cast<Bits>(value) : 0;
  }
}

}  // namespace onnx2cpp::ir
