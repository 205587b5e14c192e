#include "rmodel/graph/tensor_data.hpp"

#include <algorithm>

#include "rmodel/support/fail.hpp"

namespace onnx2cpp {

std::int64_t element_count(const std::vector<std::int64_t>& shape) {
  for (const std::int64_t extent : shape) {
    if (extent < 0) fail("a tensor has the negative extent {}", extent);
  }
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return 0;
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) {
    if (__builtin_mul_overflow(count, extent, &count)) fail("a tensor's element count overflows 64 bits");
  }
  return count;
}

TensorData::TensorData() : TensorData(DType::float32, {0}, {}) {}

TensorData::TensorData(DType type, std::vector<std::int64_t> shape, std::vector<std::byte> bytes)
    : type_(type),
      shape_(std::move(shape)),
      bytes_(std::make_shared<const std::vector<std::byte>>(std::move(bytes))) {
  check_size();
}

TensorData TensorData::viewed_as(DType type, std::vector<std::int64_t> shape) const {
  TensorData view = *this;
  view.type_ = type;
  view.shape_ = std::move(shape);
  view.check_size();
  return view;
}

TensorData TensorData::descended_from(Lineage lineage) const {
  if (lineage.is_trained() && storage_type(type_) == DType::int8)
    lineage.source = Lineage::Source::signed_bytes;
  if (lineage.is_trained() && storage_type(type_) == DType::uint8)
    lineage.source = Lineage::Source::unsigned_bytes;
  TensorData result = *this;
  result.lineage_ = lineage;
  return result;
}

void TensorData::check_size() const {
  const std::int64_t count = element_count(shape_);
  if (bytes_->size() % byte_size(type_) != 0 || size() != count) {
    fail("{} bytes of data don't fit a shape of {} {} elements", bytes_->size(), count, name_of(type_));
  }
}

}  // namespace onnx2cpp
