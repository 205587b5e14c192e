#pragma once

#include <string>
#include <string_view>

#include "rmodel/graph/rmodel.hpp"

// The .rmodel file: a model with all its weights, readable without Protocol Buffers.
namespace onnx2cpp {

/// The file is written whole or not at all.
void save_rmodel(const RModel& model, const std::string& path);
/// Throws Error for a file that is damaged, or newer than this library.
RModel load_rmodel(const std::string& path);

std::string encode_rmodel(const RModel& model);
RModel decode_rmodel(std::string_view bytes);

/// Whether bytes start with the magic number, which takes the first 8.
bool is_rmodel(std::string_view bytes);

}  // namespace onnx2cpp
