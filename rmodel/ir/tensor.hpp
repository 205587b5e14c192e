#pragma once

#include <cstddef>
#include <cstdint>

#include "rmodel/ir/buffer.hpp"
#include "rmodel/ir/expr.hpp"

namespace onnx2cpp::ir {

class Builder;

/// A value while a program is built: a buffer and the model's element type. Cheap to copy.
class Tensor {
 public:
  Tensor() = default;
  Tensor(const Builder* builder, const Buffer* buffer, DType type)
      : builder_(builder), buffer_(buffer), type_(type) {}

  bool defined() const { return buffer_ != nullptr; }
  const Buffer* buffer() const { return buffer_; }
  DType type() const { return type_; }
  std::size_t rank() const { return buffer_->shape.size(); }

  /// Sizes are given with all that the builder has learnt about them so far.
  Shape shape() const;
  /// A negative axis counts from the end. Throws Error if there is no such axis.
  Expr extent(std::int64_t axis) const;
  Expr size() const;

  /// An element, in compute_type(type()). The index must be in range unless `masked` guards the result.
  Expr operator()(const Index& index) const;
  /// The element at a row-major position.
  Expr flat(Expr position) const;

 private:
  const Builder* builder_ = nullptr;
  const Buffer* buffer_ = nullptr;
  DType type_ = DType::float32;
};

}  // namespace onnx2cpp::ir
