#include "rmodel/ir/context.hpp"

#include <algorithm>
#include <utility>

#include "rmodel/ir/bounds.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::ir {
namespace {

thread_local Context* current_context = nullptr;

std::uint64_t hash_of(const ExprNode& node) {
  constexpr std::uint64_t multiplier = 0x9e3779b97f4a7c15;
  std::uint64_t hash = static_cast<std::uint64_t>(node.op) << 8 | static_cast<std::uint64_t>(node.type);
  const auto mix = [&](std::uint64_t value) {
    hash = (hash ^ value) * multiplier;
    hash ^= hash >> 32;
  };
  mix(0);
  mix(node.payload);
  for (const Expr operand : node.operands) mix(operand->id);
  mix(0);
  return hash;
}

bool are_same(const ExprNode& left, const ExprNode& right) {
  return left.op == right.op && left.type == right.type && left.payload == right.payload &&
         left.operands == right.operands;
}

void summarize_operands(ExprNode& node) {
  if (node.op == Op::index) {
    node.index_mask = std::uint64_t{1} << node.payload;
  } else if (node.op == Op::dim) {
    node.has_late_dim = node.dim_kind == DimKind::counter || node.dim_kind == DimKind::measured;
  } else {
    // A check counts as a read: it has an effect, so it is never part of a size.
    node.reads_memory = node.op == Op::load || node.op == Op::checked;
    for (const Expr operand : node.operands) {
      node.index_mask |= operand->index_mask;
      node.reads_memory |= operand->reads_memory;
      node.has_late_dim |= operand->has_late_dim;
    }
  }
}

}  // namespace

Context::Context() : outer_(current_context) { current_context = this; }
Context::~Context() { current_context = outer_; }

Context& Context::current() {
  ensure(current_context != nullptr, "an ir::Context is alive");
  return *current_context;
}

Context::Slot& Context::slot_for(const ExprNode& node, std::uint64_t hash) {
  for (std::size_t position = hash;; ++position) {
    Slot& slot = table_[position & (table_.size() - 1)];
    if (slot.node == nullptr || (slot.hash == hash && are_same(*slot.node, node))) return slot;
  }
}

void Context::grow_table() {
  constexpr std::size_t fewest_slots = 1024;
  for (const Slot& slot :
       std::exchange(table_, std::vector<Slot>(std::max(2 * table_.size(), fewest_slots)))) {
    if (slot.node != nullptr) slot_for(*slot.node, slot.hash) = slot;
  }
}

Expr Context::intern(ExprNode node) {
  if (2 * nodes_.size() >= table_.size()) grow_table();
  const std::uint64_t hash = hash_of(node);
  Slot& slot = slot_for(node, hash);
  if (slot.node == nullptr) {
    node.id = static_cast<std::uint32_t>(nodes_.size());
    summarize_operands(node);
    set_bounds(node);
    slot = {hash, &nodes_.emplace_back(std::move(node))};
  }
  return Expr(slot.node);
}

Buffer* Context::add(Buffer buffer) {
  buffer.id = static_cast<std::uint32_t>(buffers_.size());
  return &buffers_.emplace_back(std::move(buffer));
}

std::size_t Context::add_dim() {
  dim_names_.push_back(fmt::format("size{}", dim_names_.size()));
  return dim_names_.size() - 1;
}

void Context::name_dim(Expr dim, std::string name) { dim_names_.at(dim->payload) = std::move(name); }
const std::string& Context::dim_name(Expr dim) const { return dim_names_.at(dim->payload); }

Buffer* new_buffer(Role role, DType type, Shape shape, std::string name) {
  return Context::current().add(
      {.role = role, .type = storage_type(type), .shape = std::move(shape), .name = std::move(name)});
}

Buffer* new_constant(const TensorData& data, std::string name) {
  Buffer* buffer = new_buffer(Role::constant, data.type(), to_shape(data.shape()), std::move(name));
  buffer->data = data.viewed_as(buffer->type, data.shape());
  return buffer;
}

}  // namespace onnx2cpp::ir
