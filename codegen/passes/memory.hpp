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
  std::vector<const ir::Buffer*> outputs;
  std::size_t slot;
};

/// One arena of consecutive slots. Buffers whose lifetimes don't meet share a slot.
struct MemoryPlan {
  std::vector<ir::Expr> slot_bytes;                            ///< Entry sizes, before alignment.
  std::unordered_map<const ir::Buffer*, std::size_t> slot_of;  ///< Temporaries and variables, but no locals.
  std::vector<AliasGuard> alias_guards;
};

constexpr std::size_t slot_alignment = 256;

/// The steps of a block from one to another, both inclusive, which may run at the same time.
struct Overlap {
  const ir::Step* first;
  const ir::Step* last;
};

/// Under `may_overwrite`, a result takes the place of an operand that it is the last to need, element by
/// element. There are then no overlaps.
MemoryPlan plan_memory(const ir::Program& program, bool may_overwrite,
                       const std::vector<Overlap>& overlaps = {});

/// The most bytes that a buffer can take, as an entry size.
ir::Expr byte_bound(const ir::Buffer& buffer);

}  // namespace onnx2cpp::codegen
