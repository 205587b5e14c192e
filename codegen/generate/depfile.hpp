#pragma once

#include <string>
#include <vector>

#include "rmodel/support/output_files.hpp"

namespace onnx2cpp::codegen {

/// A rule that Make, Ninja and CMake read, and then the links by which it names some inputs. Throws Error for
/// a path that a rule can't hold.
std::vector<OutputFile> depfile_with_links(const std::string& path, const std::string& target,
                                           const std::vector<std::string>& inputs);

}  // namespace onnx2cpp::codegen
