#pragma once

#include <string>
#include <vector>

#include "codegen/generate/compile.hpp"
#include "codegen/header/description.hpp"
#include "codegen/receiver/wrapping.hpp"
#include "rmodel/ir/context.hpp"
#include "rmodel/support/output_files.hpp"

namespace onnx2cpp::codegen {

/// The options, with a name made from the path's stem if they have none.
Options named_after(const std::string& path, Options options);

/// The files of a generation, not yet written.
struct Emission {
  std::vector<OutputFile> files;  ///< The header first.
  std::string fingerprint;
  bool may_call_cblas = false;
  bool may_call_cublas = false;
};

/// A model compiled under its options. It owns an ir::Context, so generations nest like scopes, and only
/// the innermost may be used.
class Generation {
 public:
  /// Throws Error unless `options.name` is legal.
  Generation(const RModel& model, const Options& options, const Probing& probing = {});

  /// With the options' shapes, dims, constants and outputs applied, and wrapped if it is a receiver.
  const RModel& model() const { return model_; }
  /// As they were given.
  const Options& options() const { return options_; }
  const Compilation& compilation() const { return compilation_; }
  const Description& description() const { return description_; }

  Emission emit(const std::string& header_path) const;

 private:
  ir::Context context_;
  Options options_;
  RModel model_;
  std::optional<ReceiverForm> receiver_;
  Compilation compilation_;
  Description description_;
};

}  // namespace onnx2cpp::codegen
