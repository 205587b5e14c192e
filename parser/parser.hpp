#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rmodel/graph/rmodel.hpp"

namespace onnx2cpp {

/// Reads ONNX models. Throws Error, with the file and the cause, for anything that isn't one.
class RModelParser_ONNX {  // NOLINT(readability-identifier-naming): the name that users of SOFIE know
 public:
  RModel parse(const std::string& path) const;

  /// A serialized ModelProto. External weights are looked up in `folder`, and refused without one.
  RModel parse_bytes(std::string_view bytes, const std::optional<std::string>& folder = {}) const;
};

/// Reads a NumPy .npy file or a serialized TensorProto (.pb), whichever the content is.
TensorData read_tensor_file(const std::string& path);

struct StringTensor {
  std::vector<std::int64_t> shape;
  std::vector<std::string> strings;
};

/// Reads a TensorProto of strings.
StringTensor read_string_file(const std::string& path);

/// Reads a serialized OptionalProto, which may be empty, or anything that read_tensor_file does.
std::optional<TensorData> read_optional_file(const std::string& path);

/// The name that a tensor's file carries. Empty if it has none, or holds something else.
std::string read_tensor_name(const std::string& path);

}  // namespace onnx2cpp
