#include "rmodel/ops/matmul.hpp"

#include <cmath>

#include "rmodel/ops/axes.hpp"
#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/routine.hpp"
#include "rmodel/ops/table.hpp"
#include "runtime/routines/elimination.hpp"

namespace onnx2cpp::ops {
namespace {

Expr common_depth(Builder& builder, Expr left, Expr right) {
  return builder.require_equal(left, right,
                               fmt::format("the inner sizes of a matrix product, {} and {}, must be equal",
                                           to_string(left), to_string(right)));
}

Shape batch_of(const Tensor& operand) {
  return slice(operand.shape(), 0, operand.rank() < 2 ? 0 : operand.rank() - 2);
}

Index matrix_index(Expr row, Expr column, bool transposed) {
  return transposed ? Index{column, row} : Index{row, column};
}

/// An integer stays exact where the factor is whole.
Expr scaled(Expr value, double factor, bool exact) {
  const Expr operand = exact ? value : cast(DType::float64, value);
  return factor == 1 ? operand : operand * like(operand, factor);
}

/// Each row times the matrices that it selects: [row, selection, column].
Tensors grouped_matmul(const Node& node) {
  Builder& builder = node.builder();
  const Tensor rows = node.input(0);
  const Tensor matrices = node.input(1);
  const Tensor selections = node.input(2);
  const Tensor bias = node.optional_input(3);
  require_float(rows);
  require_integer(selections);
  require_same_type({rows, matrices, bias});
  require_rank(rows, 2, "the input");
  require_rank(matrices, 3, "the weights");
  require_shape(builder, selections, {rows.extent(0), selections.extent(-1)}, "the group indices");
  const bool transposed = node.int_or("transB", 0) != 0;
  const Expr depth = common_depth(builder, rows.extent(1), matrices.extent(transposed ? 2 : 1));
  const Expr groups = matrices.extent(0);
  const Shape shape = join({selections.shape(), {matrices.extent(transposed ? 1 : 2)}});
  if (bias.defined()) require_shape(builder, bias, {groups, shape[2]}, "the bias");
  builder.require(groups > 0 || equal(selections.size(), 0), "there must be a group to select");
  const auto group = [&](const Index& index) {
    return checked(cast(DType::int64, selections(slice(index, 0, 2))), groups);
  };

  // A selected matrix is copied. Where those would outnumber the groups, each row meets every group instead.
  const bool selects_first = (selections.size() < groups).is(1);
  const Tensor sums =
      builder.reduce(Combine::sum, selects_first ? shape : replaced(shape, 1, groups), {depth},
                     [&](const Index& index, const Index& inner) {
                       const Expr matrix = selects_first ? group(index) : index[1];
                       return rows({index[0], inner[0]}) *
                              matrices(join({{matrix}, matrix_index(inner[0], index[2], transposed)}));
                     });
  return {builder.map(rows.type(), shape, [&](const Index& index) {
    const Expr sum = sums(selects_first ? index : replaced(index, 1, group(index)));
    return bias.defined() ? sum + bias({group(index), index[2]}) : sum;
  })};
}

/// Runs a routine on each square matrix, in float64. Each result has as many of a matrix's axes as `rank`
/// says.
Tensors eliminated(const Node& node, const char* name, decltype(&onnx2cpp_runtime::inverse) function,
                   std::size_t rank) {
  Builder& builder = node.builder();
  const Tensor matrices = node.input(0);
  require_float(matrices);
  require_least_rank(matrices, 2, "the input");
  const Expr size =
      builder.require_equal(matrices.extent(-1), matrices.extent(-2), "the matrices must be square");
  const Routine routine = make_routine("runtime/routines/elimination.hpp", name, function);
  const Tensors results =
      builder.call(routine, product(batch_of(matrices)), {converted(builder, matrices, DType::float64)},
                   {{DType::float64, slice(matrices.shape(), 0, matrices.rank() - 2 + rank)},
                    {DType::float64, matrices.shape()}},
                   {size});
  return {converted(builder, results[0], matrices.type())};
}

}  // namespace

Tensor matmul(Builder& builder, const Tensor& left, const Tensor& right) {
  require_number(left);
  require_same_type({left, right});
  require_least_rank(left, 1, "the left factor");
  require_least_rank(right, 1, "the right factor");
  const Expr depth = common_depth(builder, left.extent(-1), right.extent(right.rank() > 1 ? -2 : -1));
  const Shape batch = broadcast_shapes(builder, {batch_of(left), batch_of(right)});
  // A vector has no axis of rows, or of columns.
  const Shape rows = left.rank() > 1 ? Shape{left.extent(-2)} : Shape{};
  const Shape columns = right.rank() > 1 ? Shape{right.extent(-1)} : Shape{};

  const auto term = [&](const Index& index, const Index& inner) {
    const Index matrix = slice(index, 0, batch.size());
    const Index row = slice(index, batch.size(), batch.size() + rows.size());
    const Index column = slice(index, batch.size() + rows.size());
    return left(join({broadcast_index(batch_of(left), matrix, batch), row, inner})) *
           right(join({broadcast_index(batch_of(right), matrix, batch), inner, column}));
  };
  return converted(builder, builder.reduce(Combine::sum, join({batch, rows, columns}), {depth}, term),
                   left.type());
}

GemmOptions gemm_options(const Node& node) {
  return {.transpose_left = node.int_or("transA", 0) != 0,
          .transpose_right = node.int_or("transB", 0) != 0,
          .alpha = node.float_or("alpha", 1),
          .beta = node.float_or("beta", 1)};
}

Tensor gemm(Builder& builder, const Tensor& left, const Tensor& right, const Tensor& addend,
            const GemmOptions& options) {
  require_number(left);
  require_same_type({left, right, addend});
  require_least_rank(left, 1, "A");
  require_rank(right, 2, "B");
  const std::size_t last = left.rank() - 1;
  const std::size_t summed = options.transpose_left && last > 0 ? last - 1 : last;
  const Expr depth =
      common_depth(builder, left.shape()[summed], right.extent(options.transpose_right ? 1 : 0));
  const Shape shape = join({erased(left.shape(), summed), {right.extent(options.transpose_right ? 0 : 1)}});
  if (addend.defined()) require_broadcast(builder, addend.shape(), shape);

  const Tensor sums =
      builder.reduce(Combine::sum, shape, {depth}, [&](const Index& index, const Index& inner) {
        return left(inserted(erased(index, last), summed, inner[0])) *
               right(matrix_index(inner[0], index[last], options.transpose_right));
      });
  const bool exact = is_float(left.type()) ||
                     (std::trunc(options.alpha) == options.alpha && std::trunc(options.beta) == options.beta);
  return builder.map(left.type(), sums.shape(), [&](const Index& index) {
    const Expr result = scaled(sums(index), options.alpha, exact);
    // As in BLAS, a beta of 0 hides even a NaN.
    if (!addend.defined() || options.beta == 0) return result;
    return result + scaled(read_broadcast(addend, index, sums.shape()), options.beta, exact);
  });
}

void add_matmul_operators(OperatorTable& table) {
  table.add("MatMul", {2, 2}, [](const Node& node) -> Tensors {
    return {matmul(node.builder(), node.input(0), node.input(1))};
  });
  table.add("GroupedMatMul", {3, 4, "transB"}, grouped_matmul);
  table.add("Det", {1, 1}, [](const Node& node) {
    return eliminated(node, "determinant", onnx2cpp_runtime::determinant, 0);
  });
  table.add("com.microsoft.Inverse", {1, 1},
            [](const Node& node) { return eliminated(node, "inverse", onnx2cpp_runtime::inverse, 2); });
  table.add("Gemm", {2, 3, "alpha beta broadcast transA transB"}, [](const Node& node) -> Tensors {
    return {gemm(node.builder(), node.input(0), node.input(1), node.optional_input(2), gemm_options(node))};
  });
}

}  // namespace onnx2cpp::ops
