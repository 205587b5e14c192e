#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "rmodel/ops/node.hpp"

namespace onnx2cpp::ops {

/// Decision trees, whichever operator they came from.
struct Forest {
  /// Numbered as in TreeEnsemble, like the next.
  enum class Test : std::uint8_t { less_equal, less, greater_equal, greater, equal, not_equal, member, leaf };
  enum class Aggregate : std::uint8_t { average, sum, min, max };

  struct Vote {
    std::int64_t target;
    double weight;
  };
  struct Vertex {
    Test test = Test::leaf;
    bool missing_is_true = false;
    std::int64_t feature = 0;
    std::vector<double> values;  ///< One threshold, or the members of a set.
    std::size_t if_true = 0;
    std::size_t if_false = 0;
    std::vector<Vote> votes;  ///< Of a leaf.
  };

  std::vector<Vertex> vertices;
  std::vector<std::size_t> roots;
  std::int64_t targets = 1;
  Aggregate aggregate = Aggregate::sum;
};

/// The aggregated votes, [rows, targets], for features of float32 or float64, in that type.
Tensor evaluate_forest(Builder& builder, const Forest& forest, const Tensor& features);

}  // namespace onnx2cpp::ops
