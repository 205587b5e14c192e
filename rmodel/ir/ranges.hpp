#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "rmodel/ir/expr.hpp"

// Interval arithmetic whose ends are sizes.
namespace onnx2cpp::ir {

/// Both ends are included, and one that isn't known is undefined. They are int64s for any integer or boolean,
/// and of a float's own type.
struct Range {
  Expr low;
  Expr high;
};

/// Gives the range of a node, or nothing to have it worked out from the node's operands.
using KnownRange = std::function<std::optional<Range>(Expr node)>;

enum class Certainty : std::uint8_t {
  proved,
  /// For a bound that the call checks: integers are taken not to wrap, and a wide type's own range is no
  /// bound.
  likely,
};

Range range_of(Expr value, const KnownRange& known, Certainty certainty = Certainty::proved);

/// The KnownRange that gives ends which the host knows on entry.
std::optional<Range> entry_size_itself(Expr node);

}  // namespace onnx2cpp::ir
