#pragma once

#include <string>

#include "codegen/header/compilation.hpp"
#include "runtime/oai/receiver_form.hpp"

// The sources of a gNB's plugins. NAME_oai.cpp includes the header, and needs nothing of OAI.
namespace onnx2cpp::codegen {

/// Throws Error if a gNB can't use the model.
std::string demapper_source(const Compilation& compilation, const std::string& header_file);

std::string receiver_source(const Compilation& compilation, const onnx2cpp_runtime::ReceiverForm& form,
                            const std::string& header_file);
/// NAME_adapter.c, which reads OAI's structures.
std::string receiver_adapter(const std::string& name);

}  // namespace onnx2cpp::codegen
