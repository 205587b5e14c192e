#pragma once

#include <cstddef>
#include <unordered_map>
#include <vector>

#include "rmodel/ir/program.hpp"

namespace onnx2cpp::codegen {

/// A caller may pass one buffer as both an input and an output. Where the output is written before the
/// input's last read, the call first copies the input into a slot.
struct AliasGuard {
  const ir::Buffer* input;
  std::size_t early_outputs;  ///< How many of the plan's `outputs` are written that soon.
  std::size_t slot;
};

/// A buffer that is computed where an output holds it, in place of being copied there.
struct OutputPart {
  const ir::Buffer* output;
  ir::Expr offset;
};
using OutputParts = std::unordered_map<const ir::Buffer*, OutputPart>;

/// One arena of consecutive slots. Buffers whose lifetimes don't meet share a slot.
struct MemoryPlan {
  std::vector<ir::Expr> slot_bytes;                            ///< Entry sizes, before alignment.
  std::unordered_map<const ir::Buffer*, std::size_t> slot_of;  ///< Temporaries and variables, but no locals.
  OutputParts output_parts;                                    ///< They have no slots.
  std::vector<AliasGuard> alias_guards;
  std::vector<const ir::Buffer*> outputs;  ///< Those that guards concern, in the order of their first writes.

  /// Slots outside the arena, for buffers whose size depends on data. A call stretches each as far as its
  /// tenants turn out to need. These are their bounds.
  std::vector<ir::Expr> elastic_bytes;
  std::unordered_map<const ir::Buffer*, std::size_t> elastic_slot_of;
};

constexpr std::size_t slot_alignment = 256;

/// The steps of a block from one to another, both inclusive, which may run at the same time.
struct Overlap {
  const ir::Step* first;
  const ir::Step* last;
};

struct MemoryDemands {
  /// Where steps run in turn, as on the CPU but for its overlaps, a result takes the place of an operand that
  /// it is the last to need, element by element, and slots may be elastic.
  bool runs_in_turn = false;
  std::vector<Overlap> overlaps{};
  /// By step, buffers that it needs while it runs and doesn't name.
  std::unordered_map<const ir::Step*, std::vector<const ir::Buffer*>> workspaces{};
  /// The bytes of buffers that exist only in part, and only within one turn of an overlap's steps.
  std::unordered_map<const ir::Buffer*, ir::Expr> windows{};
  OutputParts output_parts{};
};

MemoryPlan plan_memory(const ir::Program& program, const MemoryDemands& demands);

/// The most bytes that a buffer can take, as an entry size.
ir::Expr byte_bound(const ir::Buffer& buffer);

}  // namespace onnx2cpp::codegen
