#pragma once

#include <optional>

#include "codegen/demap/calibration.hpp"
#include "codegen/options.hpp"
#include "rmodel/ops/lower.hpp"

// The int16 conversions, as ordinary Maps around the model's graph. Fusion does the rest.
namespace onnx2cpp::codegen {

/// The model with its own signature, but for the tensors that the options make int16.
ir::Program lower_run(const RModel& model, const Options& options, const ops::LowerOptions& lowering);

constexpr int largest_decoder_llr = 127;  ///< A gNB's decoder takes int8.

struct Demapper {
  ir::Program program;
  int bits;
  std::optional<demap::Mismatch> mismatch;  ///< If there is one, a call must give a scale other than 0.
};

/// `demap`, where the options ask for it or leave it open and the model fits. `plain` is the model lowered
/// without glue, and with its loads at one offset. Throws Error if it is asked for and doesn't fit.
std::optional<Demapper> lower_demap(const RModel& model, const ir::Program& plain, const Options& options,
                                    const ops::LowerOptions& lowering);

}  // namespace onnx2cpp::codegen
