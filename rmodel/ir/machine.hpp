#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "rmodel/graph/tensor_data.hpp"
#include "rmodel/ir/buffer.hpp"

namespace onnx2cpp::ir {

/// The state of an interpreted run: the values of dimensions and the contents of buffers.
class Machine {
 public:
  /// Writable buffers may take that many bytes in all. Beyond it `write` throws Error.
  explicit Machine(std::int64_t memory_limit) : memory_left_(memory_limit) {}

  void set_dim(Expr dim, std::int64_t value) { dims_[dim->payload] = value; }
  std::int64_t dim(Expr dim) const;
  void set_input(const Buffer* buffer, const TensorData& data) { inputs_.insert_or_assign(buffer, data); }

  /// The value of an integer or boolean expression without indices.
  std::int64_t value_of(Expr value);
  std::vector<std::int64_t> extents_of(const Shape& shape);

  /// A buffer at the size that its shape has now; shorter if it hasn't been written.
  std::span<const std::byte> read(const Buffer* buffer);
  /// A buffer at the size that its shape has now. It keeps what it held.
  std::span<std::byte> write(const Buffer* buffer);

  TensorData copy_of(const Buffer* buffer);
  /// Like `copy_of`, without the copy. The buffer can no longer be written.
  TensorData take(const Buffer* buffer);

 private:
  std::int64_t bytes_of(const Buffer* buffer);

  std::unordered_map<Bits, std::int64_t> dims_;
  std::unordered_map<const Buffer*, TensorData> inputs_;
  std::unordered_map<const Buffer*, std::vector<std::byte>> written_;
  std::int64_t memory_left_;
};

}  // namespace onnx2cpp::ir
