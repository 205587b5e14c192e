#pragma once

#include "codegen/header/compilation.hpp"

namespace onnx2cpp::codegen {

/// What the tools that measure a model need beyond its options.
struct Probing {
  bool lists_offers = false;
  bool is_marked = false;
  std::optional<SavedSchedule> schedule{};  ///< In place of the options' file, targets and sizes.
};

/// `options.name` is a legal identifier, and the options' shapes, dims and constants are already applied.
/// It needs a current ir::Context.
Compilation compile(const RModel& model, const Options& options, const Probing& probing = {});

}  // namespace onnx2cpp::codegen
