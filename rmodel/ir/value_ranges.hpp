#pragma once

#include <array>
#include <unordered_map>

#include "rmodel/ir/program.hpp"
#include "rmodel/ir/ranges.hpp"

namespace onnx2cpp::ir {

/// What the elements of tensors can be, from the steps that made them. It is worked out when it is asked for.
class ValueRanges {
 public:
  /// Each element joins `count` values. A Map has one, with `replace`.
  void define(const Buffer* buffer, Expr value, Combine combine = Combine::replace, Expr count = 1);
  Range of(Expr value, Certainty certainty);

 private:
  struct Definition {
    Expr value;
    Combine combine;
    Expr count;
  };
  using Known = std::unordered_map<const Buffer*, Range>;

  Range of_buffer(const Buffer* buffer, const KnownRange& known, Certainty certainty) const;

  std::unordered_map<const Buffer*, Definition> definitions_;
  std::array<Known, 2> known_;  ///< By certainty.
};

}  // namespace onnx2cpp::ir
