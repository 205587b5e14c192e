#pragma once

#include <string>
#include <variant>
#include <vector>

#include "rmodel/ir/program.hpp"

// Measures a demapper against the max-log formula, so that `demap` can give LLRs that suit a decoder.
namespace onnx2cpp::codegen::demap {

/// Where a bit's LLR is among the model's outputs.
struct Source {
  int column;
  bool is_flipped;  ///< Positive means 1 there.
};

/// How `demap` feeds and reads a model.
struct Convention {
  double input_scale;
  std::vector<Source> bits;
};

/// An output times gain * (magnitude / typical_magnitude)^exponent is in proportion to the true LLR, and in
/// an int8 decoder's range.
struct Weighting {
  double gain;
  double exponent;
};

/// Why a model has no weighting.
struct Mismatch {
  std::string reason;
  std::string cure;  ///< Such as "with --flip-bits 2,3". Empty if no options were found to help.
};

/// `model` has one input, [n, 2] or [n, 4], and one output that holds the convention's columns.
std::variant<Weighting, Mismatch> calibrate(const ir::Program& model, const Convention& convention);

}  // namespace onnx2cpp::codegen::demap
