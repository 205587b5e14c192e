#include "parser/parser.hpp"

#include <onnx/onnx-data_pb.h>
#include <onnx/onnx_pb.h>

#include <limits>

#include "parser/foreign_format.hpp"
#include "parser/graph_reader.hpp"
#include "parser/npy.hpp"
#include "parser/tensor_reader.hpp"
#include "parser/wire.hpp"
#include "rmodel/graph/limits.hpp"
#include "rmodel/support/input_file.hpp"

namespace onnx2cpp {
namespace {

void check_file_size(std::uint64_t size) {
  if (size > std::numeric_limits<int>::max()) {
    fail("it is larger than the 2 GiB that an ONNX file can hold; save the weights as external data");
  }
}

std::string message_in(const std::string& path) {
  const InputFile file(path);
  check_file_size(file.size());
  return file.contents();
}

void decode_model(std::string_view bytes, onnx::ModelProto& proto) {
  parser::survey_model(bytes);
  parser::decode(bytes, proto);
  if (!proto.has_graph())
    fail("it holds no graph: it is cut off, or it is not an ONNX model; download or export it again");
}

RModel read_model(const onnx::ModelProto& proto, parser::ExternalData external) {
  // A model past a limit is refused before any of its weights are loaded.
  parser::TensorReader sizes({}, parser::TensorReader::Mode::measure);
  check_limits(parser::read_main_graph(proto, sizes));
  parser::TensorReader tensors(std::move(external));
  return {parser::read_main_graph(proto, tensors), tensors.external_files()};
}

}  // namespace

RModel RModelParser_ONNX::parse(const std::string& path) const {
  return concerning(path, [&] {
    const InputFile file(path);
    parser::refuse_foreign_format(file.head(parser::signature_bytes));
    check_file_size(file.size());
    onnx::ModelProto proto;
    decode_model(file.contents(), proto);
    RModel model = read_model(proto, parser::ExternalData::beside(path));
    model.source_files.insert(model.source_files.begin(), path);
    return model;
  });
}

RModel RModelParser_ONNX::parse_bytes(std::string_view bytes,
                                      const std::optional<std::string>& folder) const {
  return concerning("the model", [&] {
    parser::refuse_foreign_format(bytes.substr(0, parser::signature_bytes));
    check_file_size(bytes.size());
    onnx::ModelProto proto;
    decode_model(bytes, proto);
    return read_model(proto, folder ? parser::ExternalData::in_folder(*folder) : parser::ExternalData());
  });
}

TensorData read_tensor_file(const std::string& path) {
  return concerning(path, [&] {
    const std::string bytes = message_in(path);
    if (parser::is_npy(bytes)) return parser::read_npy(bytes);
    onnx::TensorProto proto;
    if (!parser::try_decode(bytes, proto) || !proto.has_data_type()) {
      fail("it is neither a NumPy .npy file nor a whole ONNX tensor (.pb)");
    }
    return parser::TensorReader(parser::ExternalData::beside(path)).read(proto);
  });
}

StringTensor read_string_file(const std::string& path) {
  return concerning(path, [&] {
    onnx::TensorProto proto;
    if (!parser::try_decode(message_in(path), proto) || proto.data_type() != onnx::TensorProto::STRING)
      fail("it is not an ONNX tensor (.pb) of strings");
    return parser::read_strings(proto);
  });
}

std::optional<TensorData> read_optional_file(const std::string& path) {
  onnx::OptionalProto proto;
  // A TensorProto may decode too, but its shape or its data is then left over.
  if (!parser::try_decode(concerning(path, [&] { return message_in(path); }), proto) ||
      !proto.unknown_fields().empty())
    return read_tensor_file(path);
  if (!proto.has_tensor_value()) return std::nullopt;
  return concerning(path, [&] {
    return parser::TensorReader(parser::ExternalData::beside(path)).read(proto.tensor_value());
  });
}

std::string read_tensor_name(const std::string& path) {
  return concerning(path, [&] {
    onnx::TensorProto proto;
    return parser::try_decode(message_in(path), proto) ? proto.name() : std::string();
  });
}

}  // namespace onnx2cpp
