#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "rmodel/ir/builder.hpp"
#include "rmodel/ir/folder.hpp"
#include "rmodel/ir/size_facts.hpp"
#include "rmodel/ir/value_ranges.hpp"

namespace onnx2cpp::ir {

/// The elements of short lists of integers that are only partly made of sizes.
using Traces = std::unordered_map<const Buffer*, std::vector<Expr>>;

struct Builder::State {
  /// A block that is being built.
  struct Frame {
    Block block;
    SizeFacts facts;
    std::vector<Buffer*> buffers;  ///< Those made in it, whose shapes its facts may simplify.
    Substitution measured;         ///< By the value that each dimension was measured from.
  };

  Program program;
  std::vector<Frame> frames;
  std::string node;
  Folder folder;
  /// Short expressions of the index alone, such as a Range: readers get them in place of a load.
  std::unordered_map<const Buffer*, Expr> formulas;
  Traces traces;
  ValueRanges ranges;
  std::unordered_map<const Buffer*, std::vector<const Buffer*>> sources;
  std::unordered_map<Expr, const Buffer*> measured_from;  ///< By dimension.

  Frame& frame() { return frames.back(); }
  Buffer* add_buffer(Role role, DType type, const Shape& shape);
  Step step(decltype(Step::action) action) const;
  void append(Step step);
  /// Appends the steps, or turns the buffers that they write into constants.
  void fold_or_append(std::vector<Step> steps, const std::vector<Buffer*>& results);
  /// Ends the innermost frame, with its facts applied to all that is in it.
  Block close_frame();
};

/// The extents as the builder knows them, checked to be sizes that aren't negative.
Shape valid_shape(Builder& builder, const Shape& shape);

}  // namespace onnx2cpp::ir
