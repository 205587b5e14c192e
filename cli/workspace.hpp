#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/harness/plan.hpp"
#include "cli/process.hpp"
#include "cli/request.hpp"
#include "cli/toolchain.hpp"
#include "codegen/generate/generation.hpp"

namespace onnx2cpp::cli {

/// The one way from a generation to running code: its sources in a temporary folder, a shared library built
/// from them, and a program that loads the library and follows a plan. All three need only each other.
class Workspace {
 public:
  Workspace(const Request& request, const codegen::Generation& generation);

  void build_library();
  /// The plan's model, device and session options are filled in here.
  void build_program(const std::string& program, harness::Plan plan);
  /// Throws Error unless the program ran to its verdict.
  Outcome run_program(harness::Plan* results) const;

  const std::string& library_name() const { return recipe_.library; }
  /// Relative to the folder.
  const std::string& weights_name() const { return weights_; }
  std::string read(const std::string& name) const;
  /// One of its files, to be written to another path.
  OutputFile copy_of(const std::string& name, const std::string& path) const;

  /// Copies what has been built, its sources and a script that builds it again.
  void copy_to(const std::string& folder, const std::vector<std::string>& inputs) const;

 private:
  void add(std::vector<OutputFile> files);
  void compile(const CommandLine& command, const std::string& activity) const;

  const Request& request_;
  Scratch scratch_;
  Toolchain toolchain_;
  LibraryRecipe recipe_;
  std::string name_;
  std::string weights_;
  std::string program_;
  std::map<std::string, OutputFile::Recognizer> files_;  ///< By name.
};

}  // namespace onnx2cpp::cli
