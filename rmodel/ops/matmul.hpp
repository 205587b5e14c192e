#pragma once

#include "rmodel/ops/node.hpp"

namespace onnx2cpp::ops {

/// NumPy's matmul, of operands of one type.
Tensor matmul(Builder& builder, const Tensor& left, const Tensor& right);

struct GemmOptions {
  bool transpose_left = false;
  bool transpose_right = false;
  double alpha = 1;
  double beta = 1;
};

/// From the attributes transA, transB, alpha and beta.
GemmOptions gemm_options(const Node& node);
/// alpha * left * right + beta * addend, of one type. `right` is a matrix; `left` has any rank. The addend
/// may be undefined.
Tensor gemm(Builder& builder, const Tensor& left, const Tensor& right, const Tensor& addend,
            const GemmOptions& options);

}  // namespace onnx2cpp::ops
