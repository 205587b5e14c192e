#pragma once

#include <string>
#include <vector>

#include "codegen/loops/device_text.hpp"
#include "codegen/loops/statements.hpp"

// The instruction sets of --isa. Each has a copy of the kernels and of their runtime, compiled for it by a
// pragma.
namespace onnx2cpp::codegen {

struct Level {
  std::string name;      ///< Of the option's word, the runtime's processor::Feature and the copy's namespace.
  std::string features;  ///< As compilers spell them.
  std::vector<std::string> macros;  ///< That those would define, which no pragma does.
  std::string condition;            ///< For the preprocessor: whether it is better than the compiler's own.
};

/// The best first. A model that multiplies bytes gets each x86 level with VNNI too.
std::vector<Level> levels_named(const std::vector<std::string>& names, const DeviceText& cpu);

/// The copies of `kernels`.
std::string level_copies(const std::vector<Level>& levels, const std::string& kernels, const DeviceText& cpu);

/// Returns `for_level(name)` of the best level that the processor has, if any.
void write_dispatch(const std::vector<Level>& levels,
                    const std::function<std::string(const std::string&)>& for_level, Statements& out);

}  // namespace onnx2cpp::codegen
