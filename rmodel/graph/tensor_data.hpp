#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "rmodel/graph/dtype.hpp"
#include "rmodel/graph/lineage.hpp"

namespace onnx2cpp {

/// Elements in a shape. Throws Error on a negative extent or on overflow.
std::int64_t element_count(const std::vector<std::int64_t>& shape);

/// An immutable dense row-major tensor. Copies share the bytes.
/// Elements are unpacked: each takes byte_size(type) bytes and is a storage_type(type).
class TensorData {
 public:
  /// An empty float32 vector.
  TensorData();
  /// Throws Error unless the bytes fill the shape exactly.
  TensorData(DType type, std::vector<std::int64_t> shape, std::vector<std::byte> bytes);

  /// T is the storage type of `type`; std::uint8_t for booleans.
  template <class T>
  static TensorData of(DType type, std::vector<std::int64_t> shape, const std::vector<T>& values) {
    std::vector<std::byte> bytes(values.size() * sizeof(T));
    if (!bytes.empty()) std::memcpy(bytes.data(), values.data(), bytes.size());
    return {type, std::move(shape), std::move(bytes)};
  }

  DType type() const { return type_; }
  const std::vector<std::int64_t>& shape() const { return shape_; }
  std::int64_t size() const { return static_cast<std::int64_t>(bytes_->size() / byte_size(type_)); }
  std::span<const std::byte> bytes() const { return *bytes_; }

  /// The element at a row-major position. T is the storage type.
  template <class T>
  T at(std::int64_t position) const {
    T value;
    std::memcpy(&value, bytes_->data() + static_cast<std::size_t>(position) * sizeof(T), sizeof(T));
    return value;
  }

  /// The same bytes under another type and shape of the same total size.
  TensorData viewed_as(DType type, std::vector<std::int64_t> shape) const;

  const Lineage& lineage() const { return lineage_; }
  /// Trained bytes count as quantized, whatever they were made from.
  TensorData descended_from(Lineage lineage) const;

 private:
  void check_size() const;

  DType type_;
  Lineage lineage_;
  std::vector<std::int64_t> shape_;
  std::shared_ptr<const std::vector<std::byte>> bytes_;
};

}  // namespace onnx2cpp
