#include <algorithm>
#include <numeric>
#include <optional>

#include "codegen/passes/epilogue.hpp"
#include "codegen/passes/passes.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

using Axes = std::vector<std::size_t>;

Axes joined(Axes first, const Axes& second, const Axes& third) {
  first.insert(first.end(), second.begin(), second.end());
  first.insert(first.end(), third.begin(), third.end());
  return first;
}

// A sum of left * right, with its index positions sorted by which factor uses them.
struct Contraction {
  Expr left;
  Expr right;
  Shape extents;
  Axes batch;
  Axes rows;
  Axes columns;
  Axes depth;

  Contraction(const Reduce& sum, Expr left_factor, Expr right_factor)
      : left(left_factor), right(right_factor), extents(sum.shape), depth(sum.reduced.size()) {
    extents.insert(extents.end(), sum.reduced.begin(), sum.reduced.end());
    for (std::size_t axis = 0; axis < sum.shape.size(); ++axis) {
      (!right.uses_index(axis) ? rows : left.uses_index(axis) ? batch : columns).push_back(axis);
    }
    std::iota(depth.begin(), depth.end(), sum.shape.size());
  }

  Shape shape_of(const Axes& axes) const {
    Shape shape;
    for (const std::size_t axis : axes) shape.push_back(extents[axis]);
    return shape;
  }

  /// A Map of a factor over the given axes.
  Map staged(Expr factor, const Axes& axes, const std::string& name) const {
    Index renumbered(extents.size(), 0);
    for (std::size_t position = 0; position < axes.size(); ++position)
      renumbered[axes[position]] = index(position, extents[axes[position]]);
    const Shape shape = shape_of(axes);
    return {new_buffer(Role::temporary, DType::float32, shape, name), shape,
            substitute_indices(factor, renumbered)};
  }

  /// Unlike a dot product or a depthwise convolution, it has a matrix on one side.
  bool is_matrix_product() const {
    return !columns.empty() || (batch.empty() && is_fixed(right) && right->reads_memory);
  }

  /// Otherwise a plain reduction, with the depth or the batch in the lanes, does as well and stages nothing.
  bool pays() const {
    const double width = typical(shape_of(columns));
    if (!is_fixed(right)) return width >= 4 && typical(shape_of(rows)) >= 4;
    return width >= 4 || (width >= 2 && batch.empty() && typical(shape_of(depth)) <= 128);
  }
};

std::optional<Contraction> as_contraction(const Step& step, Gemm gemm) {
  const auto* sum = step.as<Reduce>();
  if (sum == nullptr || sum->combine != Combine::sum || sum->value.op() != Op::mul ||
      sum->value.type() != DType::float32) {
    return std::nullopt;
  }
  Contraction first(*sum, sum->value.operand(0), sum->value.operand(1));
  Contraction second(*sum, sum->value.operand(1), sum->value.operand(0));
  // Weights go on the right; else whichever factor has the innermost axis.
  const auto merit = [](const Contraction& c) {
    return std::pair(is_fixed(c.right), c.columns.empty() ? 0 : c.columns.back() + 1);
  };
  if (merit(second) > merit(first)) std::swap(first, second);
  const bool is_wanted = gemm == Gemm::library ? first.is_matrix_product() : first.pays();
  return is_wanted ? std::optional(first) : std::nullopt;
}

std::string name_of_source(Expr factor, const std::string& fallback) {
  const std::vector<Expr> loads = find_all(factor, Op::load);
  return loads.empty() ? fallback : loads.back()->buffer->name;
}

std::vector<Step> as_matmul(const Step& step, const Contraction& parts, const Epilogue& epilogue) {
  const Reduce& sum = *step.as<Reduce>();
  const Shape columns = parts.shape_of(parts.columns);
  const auto per_column = [&](const std::vector<float>& values, const char* suffix) {
    return new_constant(TensorData::of(DType::float32, *static_shape(columns), values),
                        sum.output->name + suffix);
  };
  const auto index_of = [&](const Axes& axes) {
    Index at;
    for (const std::size_t axis : axes) at.push_back(index(axis, parts.extents[axis]));
    return at;
  };
  const Expr scale =
      epilogue.scale.empty() ? Expr(1) : load(per_column(epilogue.scale, " scale"), index_of(parts.columns));
  const Map right = parts.staged(parts.right * scale, joined(parts.batch, parts.depth, parts.columns),
                                 name_of_source(parts.right, sum.output->name));
  const Map left = parts.staged(parts.left, joined(parts.batch, parts.rows, parts.depth),
                                name_of_source(parts.left, sum.output->name));

  const Axes result_axes = joined(parts.batch, parts.rows, parts.columns);
  const Expr rows_per_matrix = product(parts.shape_of(parts.rows));
  const MatMul multiply{
      .output = new_buffer(Role::temporary, DType::float32, parts.shape_of(result_axes), sum.output->name),
      .left = left.output,
      .right = right.output,
      .bias = epilogue.bias.empty() ? nullptr : per_column(epilogue.bias, " bias"),
      .rows = product(parts.shape_of(parts.batch)) * rows_per_matrix,
      .depth = product(sum.reduced),
      .columns = product(columns),
      .rows_per_matrix = rows_per_matrix,
      .low = epilogue.low,
      .high = epilogue.high};
  Step main{multiply, epilogue.nodes};
  credit_nodes(main, step.nodes);
  return {{right, step.nodes},
          {left, step.nodes},
          main,
          {Map{sum.output, sum.shape, load(multiply.output, index_of(result_axes))}, {}}};
}

}  // namespace

void find_matmuls(Program& program, Gemm gemm) {
  const StepOrder order(program);
  Insertions products;
  for (std::size_t position = 0; position < order.size(); ++position) {
    Step& step = order[position];
    const std::optional<Contraction> parts = as_contraction(step, gemm);
    if (!parts) continue;
    std::vector<Step>& steps = products[&step] =
        as_matmul(step, *parts, absorb_epilogue(order, position, parts->columns, is_fixed(parts->right)));
    step = std::move(steps.back());
    steps.pop_back();
  }
  insert_steps(program, std::move(products));
}

}  // namespace onnx2cpp::codegen
