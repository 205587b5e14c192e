#include "parser/tensor_reader.hpp"

#include <onnx/onnx_pb.h>

#include <bit>

#include "rmodel/graph/limits.hpp"
#include "rmodel/graph/packing.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::parser {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are copied in ONNX's byte order");

// These two forms can take far more memory than the model's file does.
constexpr std::uint64_t max_external_bytes = std::uint64_t{16} << 30;
constexpr std::uint64_t max_sparse_bytes = std::uint64_t{1} << 30;

using Bytes = std::vector<std::byte>;

std::vector<std::int64_t> shape_of(const google::protobuf::RepeatedField<std::int64_t>& dims) {
  if (static_cast<std::size_t>(dims.size()) > limits::rank) {
    fail("it has {} axes, and the limit is {}", dims.size(), limits::rank);
  }
  std::vector<std::int64_t> shape(dims.begin(), dims.end());
  for (const std::int64_t extent : shape) {
    if (extent > limits::elements) fail("its extent {} is past the limit of {}", extent, limits::elements);
  }
  return shape;
}

/// The low `width` bytes of each value.
template <class Values>
Bytes narrowed(const Values& values, std::size_t width) {
  Bytes bytes(static_cast<std::size_t>(values.size()) * width);
  std::byte* next = bytes.data();
  for (const auto value : values) {
    std::memcpy(next, &value, width);
    next += width;
  }
  return bytes;
}

Bytes inline_bytes(const onnx::TensorProto& proto, DType type) {
  if (!proto.raw_data().empty()) {
    const auto raw = std::as_bytes(std::span(proto.raw_data()));
    return {raw.begin(), raw.end()};
  }
  switch (type) {
    case DType::float32: return narrowed(proto.float_data(), 4);
    case DType::float64: return narrowed(proto.double_data(), 8);
    case DType::int64: return narrowed(proto.int64_data(), 8);
    case DType::uint32:
    case DType::uint64: return narrowed(proto.uint64_data(), byte_size(type));
    case DType::float6e2m3:
    case DType::float6e3m2: return pack({type, {proto.int32_data_size()}, narrowed(proto.int32_data(), 1)});
    default: return narrowed(proto.int32_data(), byte_size(type));  // Other narrow types come packed.
  }
}

/// The row-major position of one value of a sparse tensor, whose indices are positions or coordinates.
std::int64_t sparse_position(const TensorData& indices, std::int64_t value,
                             const std::vector<std::int64_t>& shape) {
  const auto axes = indices.shape().size() == 1 ? std::vector{element_count(shape)} : shape;
  std::int64_t next = value * static_cast<std::int64_t>(axes.size());
  std::int64_t position = 0;
  for (const std::int64_t extent : axes) {
    const auto index = indices.at<std::int64_t>(next++);
    if (index < 0 || index >= extent) fail("its sparse index {} is outside an extent of {}", index, extent);
    position = position * extent + index;
  }
  return position;
}

}  // namespace

DType element_type(std::int64_t code) {
  if (const auto type = dtype_from_onnx(code)) return *type;
  if (code == onnx::TensorProto::UNDEFINED) fail("it has no element type");
  if (code == onnx::TensorProto::STRING) fail("it holds strings, where numbers are needed");
  if (code == onnx::TensorProto::COMPLEX64 || code == onnx::TensorProto::COMPLEX128) {
    fail("it holds complex numbers, which aren't supported; use a last axis of two real numbers");
  }
  fail("its element type, number {}, is not one of ONNX 1.24", code);
}

StringTensor read_strings(const onnx::TensorProto& proto) {
  StringTensor tensor{shape_of(proto.dims()), {proto.string_data().begin(), proto.string_data().end()}};
  if (std::ssize(tensor.strings) != element_count(tensor.shape))
    fail("it holds {} strings, but its shape needs {}", tensor.strings.size(), element_count(tensor.shape));
  return tensor;
}

TensorData TensorReader::read(const onnx::TensorProto& proto) {
  if (const auto found = decoded_.find(&proto); found != decoded_.end()) return found->second;
  if (proto.has_segment()) fail("it is stored in segments, which aren't supported");
  const DType type = element_type(proto.data_type());
  const auto shape = shape_of(proto.dims());
  const bool is_external = proto.data_location() == onnx::TensorProto::EXTERNAL;
  const std::size_t external_size = is_external ? packed_size(type, element_count(shape)) : 0;
  if (external_size > max_external_bytes - external_bytes_) {
    fail("the external data would pass the limit of {} bytes", max_external_bytes);
  }
  external_bytes_ += external_size;
  if (mode_ == Mode::measure) return decoded_[&proto];
  Bytes bytes = is_external ? external_.read(proto, external_size) : inline_bytes(proto, type);
  return decoded_[&proto] = unpack(type, shape, std::move(bytes));
}

TensorData TensorReader::read(const onnx::SparseTensorProto& proto) {
  if (const auto found = decoded_.find(&proto); found != decoded_.end()) return found->second;
  const auto shape = shape_of(proto.dims());
  const TensorData values = read(proto.values());
  const std::size_t width = byte_size(element_type(proto.values().data_type()));
  const auto count = static_cast<std::uint64_t>(element_count(shape));
  if (count > (max_sparse_bytes - sparse_bytes_) / width) {
    fail("made dense, the sparse tensors would pass the limit of {} bytes", max_sparse_bytes);
  }
  sparse_bytes_ += count * width;
  if (mode_ == Mode::measure) return decoded_[&proto];

  Bytes bytes(count * width);
  if (values.size() != 0) {
    const TensorData indices = read(proto.indices());
    const bool fits = indices.shape() == std::vector{values.size()} ||
                      indices.shape() == std::vector{values.size(), static_cast<std::int64_t>(shape.size())};
    if (indices.type() != DType::int64 || !fits || count == 0) {
      fail("its sparse indices are not int64 positions or coordinates for its {} values", values.size());
    }
    for (std::int64_t value = 0; value < values.size(); ++value) {
      const auto position = static_cast<std::size_t>(sparse_position(indices, value, shape));
      std::memcpy(&bytes[position * width], &values.bytes()[static_cast<std::size_t>(value) * width], width);
    }
  }
  return decoded_[&proto] = TensorData(values.type(), shape, std::move(bytes));
}

}  // namespace onnx2cpp::parser
