#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "parser/external_data.hpp"
#include "parser/parser.hpp"
#include "rmodel/graph/tensor_data.hpp"

namespace onnx {
class SparseTensorProto;
class TensorProto;
}  // namespace onnx

namespace onnx2cpp::parser {

/// Throws Error for strings, complex numbers and unknown codes.
DType element_type(std::int64_t code);

/// The shape and the elements of a tensor of strings.
StringTensor read_strings(const onnx::TensorProto& proto);

/// Decodes the tensors of one model. A message is decoded once, however often its function is called, so
/// the messages must outlive the reader.
class TensorReader {
 public:
  /// A reader that only measures applies the limits, and gives empty tensors.
  enum class Mode : std::uint8_t { decode, measure };

  explicit TensorReader(ExternalData external, Mode mode = Mode::decode)
      : external_(std::move(external)), mode_(mode) {}

  TensorData read(const onnx::TensorProto& proto);
  TensorData read(const onnx::SparseTensorProto& proto);

  std::vector<std::string> external_files() const { return external_.files(); }

 private:
  ExternalData external_;
  Mode mode_;
  std::unordered_map<const void*, TensorData> decoded_;
  std::uint64_t external_bytes_ = 0;
  std::uint64_t sparse_bytes_ = 0;
};

}  // namespace onnx2cpp::parser
