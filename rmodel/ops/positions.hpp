#pragma once

#include <vector>

#include "rmodel/ops/node.hpp"

// Tensors of indices, as the Gather and Scatter families take them.
namespace onnx2cpp::ops {

/// Reads a tensor of indices into an axis as positions in [0, extent): negative ones count from the end, and
/// those out of range are refused, now if they are known and else by the call. Constants that form an
/// arithmetic sequence along each axis become arithmetic on the index, so that nothing is loaded.
Builder::Element position_reader(Builder& builder, const Tensor& indices, Expr extent);

/// The same for a tensor whose last axis lists a position for each of the leading `extents`.
class TupleReader {
 public:
  TupleReader(Builder& builder, const Tensor& indices, const Shape& extents);

  /// The number of positions in a tuple.
  std::size_t length() const { return components_.size(); }
  Index operator()(const Index& index) const;

 private:
  std::vector<Builder::Element> components_;
};

/// Requires the indices of a GatherElements or ScatterElements to lie within the data off the indexed axis.
void require_within(Builder& builder, const Tensor& indices, const Tensor& data, std::size_t axis);

}  // namespace onnx2cpp::ops
