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

/// The one way from generations to running code: their sources in a temporary folder, shared libraries built
/// from them, and a program that loads those and follows a plan. All three need only each other.
class BuildFolder {
 public:
  /// The names of a model's files, relative to the folder.
  struct Sources {
    std::vector<std::string> to_compile;
    std::string weights;
    std::string fingerprint;
  };

  explicit BuildFolder(const Request& request);

  Sources add_model(const codegen::Generation& generation);
  void add_library(const std::string& name, const std::vector<std::string>& sources);
  /// `main` is one of the harness's sources.
  void add_program(const std::string& name, const char* main);
  /// Its device and session options are filled in here.
  void add_plan(harness::Plan plan);
  void add(std::vector<OutputFile> files);

  /// Compiles whatever is new, on all cores. False if the deadline has come first.
  bool build(const std::string& activity, Clock::time_point deadline = Clock::time_point::max());
  /// Throws Error unless the program ran to its verdict.
  Outcome run_program(const std::string& activity, const CommandLine& arguments = {},
                      Clock::time_point deadline = Clock::time_point::max()) const;

  std::string path_of(const std::string& name) const { return scratch_.folder() + "/" + name; }
  std::string read(const std::string& name) const;
  /// One of its files, to be written to another path.
  OutputFile copy_of(const std::string& name, const std::string& path) const;
  /// Copies what has been built, its sources and a script that builds it again.
  void copy_to(const std::string& folder, const std::vector<std::string>& inputs) const;

 private:
  /// By the name of each library and of the program, the commands that make it.
  std::map<std::string, std::vector<CommandLine>> recipes(const std::string& folder) const;

  const Request& request_;
  Scratch scratch_;
  Toolchain toolchain_;
  std::vector<LibraryRecipe> libraries_;
  bool needs_cblas_ = false;
  bool needs_cublas_ = false;
  std::string program_;
  std::string main_;
  std::map<std::string, OutputFile::Recognizer> files_;  ///< By name.
};

}  // namespace onnx2cpp::cli
