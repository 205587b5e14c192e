#pragma once

#include "codegen/schedule/cpu_plan.hpp"
#include "codegen/schedule/scheduling.hpp"

// From a stage to its loops.

namespace onnx2cpp::codegen::cpu {

/// Cuts axes where a comparison of their index changes, as at the seams of a Concat or the edges of a Pad,
/// so that no piece has to make it. Joins neighbouring axes wherever that takes no division, and drops those
/// of extent 1.
std::vector<Nest> simple_pieces(Nest nest);

/// In both nests axis 0 is the position in the line. The inner one is valid where the walk says.
struct Lines {
  LineWalk walk;
  Nest border;
  Nest inner;
};

/// Empty unless the nest divides its row index, or masks by it.
std::optional<Lines> find_lines(const Nest& nest);

/// The position of the index that is best run in the lanes; none if scalar loops are better.
std::optional<std::size_t> cheapest_lane_axis(const Nest& nest, const CpuTarget& target);
bool may_use_lanes(const Nest& nest, std::size_t axis);
/// Where the output doesn't run along the lanes: the axis that it does run along, if blocks of the two are
/// worth transposing in registers.
std::optional<std::size_t> transposed_axis(const Nest& nest, std::size_t lane_axis, const CpuTarget& target);

/// Whether outputs that are neighbours along an axis share most of many loads.
bool shares_loads(const Nest& nest, std::size_t axis);

/// Plans the nests of one stage, which are numbered as they come.
class NestPlanner {
 public:
  NestPlanner(const Scheduling& scheduling, const ir::Buffer* result)
      : scheduling_(scheduling), result_(result) {}

  LoopNest plan(const Nest& nest);
  /// For a nest whose last kept axis is a whole number of vectors, and goes in the lanes.
  LoopNest plan_padded(const Nest& nest) { return with_lanes(nest, nest.shape.size() - 1, true); }

 private:
  LoopNest with_lanes(const Nest& nest, std::optional<std::size_t> lane_axis, bool is_padded);

  const Scheduling& scheduling_;
  const ir::Buffer* result_;
  int piece_ = 0;
};

/// Whether it puts four planes of bytes together, as a quantized image is for its first convolution.
bool has_words_of_planes(const Nest& nest);

/// With `axis` and the one after it as a single axis.
Nest merged_at(Nest nest, std::size_t axis);

}  // namespace onnx2cpp::codegen::cpu
