#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "codegen/header/compilation.hpp"

namespace onnx2cpp::codegen {

/// The room that a weights file's head takes.
std::size_t weights_head_bytes();

/// Writes the head, in front of the weights. `layout` identifies the code that reads them.
void seal_weights_file(std::span<std::byte> file, std::uint64_t layout, const Compilation& compilation);

/// The header's side: what it expects of the file, and how sessions get at it.
std::string weights_file_definition(const Options& options, std::uint64_t layout, const std::string& listing);

}  // namespace onnx2cpp::codegen
