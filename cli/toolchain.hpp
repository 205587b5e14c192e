#pragma once

#include <string>
#include <vector>

#include "cli/process.hpp"

namespace onnx2cpp::cli {

struct LibraryRecipe {
  std::vector<std::string> sources;
  std::string version_script;
  std::string library;
  bool needs_cblas = false;
  bool needs_cublas = false;
};

/// Whether this machine has a GPU's driver.
bool has_gpu();

/// The compilers and flags that CXX, CXXFLAGS, CUDACXX and CUDAFLAGS name. Files are given by their names
/// inside a folder, so that the same commands can be written down for another one.
class Toolchain {
 public:
  Toolchain(bool with_cuda, bool is_portable, const Scratch& scratch);

  std::vector<CommandLine> library_commands(const LibraryRecipe& recipe, const std::string& folder) const;
  CommandLine program_command(const std::string& source, const std::string& program,
                              const std::string& folder) const;

 private:
  /// The compiler that builds the library, with these options of its own and these for the host's compiler.
  CommandLine library_compiler(const CommandLine& own, const CommandLine& host_flags) const;

  CommandLine compiler_;
  CommandLine flags_;
  CommandLine cuda_compiler_;  ///< With its flags; empty for the CPU alone.
};

}  // namespace onnx2cpp::cli
