#pragma once

#include <cstddef>
#include <vector>

#include "rmodel/ir/program.hpp"

// A model's answers to points of a square QAM constellation, beside those of the max-log formula.
namespace onnx2cpp::codegen::demap {

/// A model of 4 inputs sees symbols and magnitudes divided by this.
constexpr double unnormalized_unit = 256;
/// What a gNB's gain control makes of the average channel.
constexpr double typical_magnitude = 160;

/// A received symbol, in units that put the constellation's levels at the odd integers.
struct Point {
  double real;
  double imaginary;
  double magnitude;  ///< As the gNB gives it.
};

/// The level of the first decision threshold, which is where the gNB's magnitude lies.
double threshold_of(int bits);

/// The LLR of a bit in 3GPP's order: the distance to its nearest decision boundary, positive for 0.
/// Up to a distance of 2 that is the max-log LLR.
double formula(const Point& point, int bit, int bits);

/// Spread evenly over the constellation, at each of the magnitudes in turn.
std::vector<Point> spread_points(std::size_t count, int bits, const std::vector<double>& magnitudes);

/// A row for each point.
using Outputs = std::vector<std::vector<double>>;

/// Interprets a model of one input, [n, 2] or [n, 4], on what `demap` would give it. Throws Error if it
/// can't.
Outputs outputs_at(const ir::Program& model, const std::vector<Point>& points, int bits, double input_scale);

}  // namespace onnx2cpp::codegen::demap
