#include "codegen/cpu/product_call.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

using layout::bytes_per_word;

struct PackedBytes {
  std::string panels;
  std::string column_sums;
};

PackedBytes pack_bytes(WeightTable& weights, const MatMul& product) {
  const TensorData& right = product.right->data.value();
  const std::int64_t depth = *product.depth.as_int();
  const std::int64_t columns = *product.columns.as_int();
  std::vector<std::int8_t> words(static_cast<std::size_t>(depth * columns));
  std::vector<std::int32_t> sums(static_cast<std::size_t>(columns));
  for (std::int64_t term = 0; term < depth; ++term) {
    for (std::int64_t column = 0; column < columns; ++column) {
      const std::int64_t word = term / bytes_per_word * columns + column;
      sums[static_cast<std::size_t>(column)] +=
          words[static_cast<std::size_t>(word * bytes_per_word + term % bytes_per_word)] =
              right.at<std::int8_t>(term * columns + column);
    }
  }
  const TensorData panels = pack_panels(TensorData::of(DType::int8, {depth * columns}, words)
                                            .viewed_as(DType::uint32, {depth / bytes_per_word, columns}),
                                        depth / bytes_per_word, columns);
  const std::string& name = product.right->name;
  return {weight_pointer(DType::uint32, weights.add(panels, name)),
          weight_pointer(DType::uint32,
                         weights.add(TensorData::of(DType::int32, {columns}, sums), name + " sums"))};
}

// The runtime's description of the product, with its type.
std::string description_of(KernelWriter& writer, const MatMul& product, const ProductOperands& operands) {
  const std::string depth = writer.scalars.print(product.depth);
  const std::string middle = fmt::format("{}, {}, {}, {}", operands.output, depth,
                                         writer.scalars.print(product.columns), finish_of(writer, product));
  const char* left_form = product.view ? ", Listed" : "";
  const std::string places =
      product.view ? fmt::format(", {{{}, {}}}", operands.starts, operands.offsets) : "";
  if (product.zero_point != nullptr) {
    writer.need("byte_matmul.hpp");
    const PackedBytes right = pack_bytes(writer.unit.weights, product);
    return fmt::format("ByteMatMul<{}{}>{{{}, {}, {}, {}, {}, *{}{}}}", cpp_type(product.output->type),
                       left_form, operands.left, right.panels, middle,
                       product.scale != nullptr ? writer.name(product.scale) : "nullptr", right.column_sums,
                       writer.name(product.zero_point), places);
  }
  writer.need("matmul.hpp");
  const bool is_constant =
      product.right->data && product.depth.is_constant() && product.columns.is_constant();
  const std::string right = is_constant
                                ? panels_of(writer, product)
                                : writer.name(product.panels != nullptr ? product.panels : product.right);
  return fmt::format("MatMul<Storage::{}{}>{{{}, {}, {}{}}}",
                     is_constant || product.panels != nullptr ? "panels" : "rows", left_form, operands.left,
                     right, middle, places);
}

}  // namespace

void write_packing(KernelWriter& writer, const MatMul& product) {
  if (product.panels == nullptr) return;
  writer.need("packing.hpp");
  const std::string matrices = writer.scalars.declare(product.panels->shape[0]);
  const std::string depth = writer.scalars.declare(product.depth);
  writer.out.line("pack_panels(frame, {}, {}, {}, {}, {});", writer.name(product.panels),
                  writer.name(product.right), matrices, depth, writer.scalars.print(product.columns));
}

void write_product_call(KernelWriter& writer, const MatMul& product, const ProductOperands& operands,
                        const Tile& tile, bool has_few_rows) {
  ExprPrinter& scalars = writer.scalars;
  const std::string description = description_of(writer, product, operands);
  const std::int64_t known_columns = product.columns.as_int().value_or(0);
  const std::string count = scalars.print(tile.count);
  if (product.rows_per_matrix == product.rows) {
    return writer.out.line("{}<{}>({}, {});", has_few_rows ? "multiply_by_row" : "multiply", known_columns,
                           description, count);
  }
  const std::string first = scalars.print(tile.first);
  writer.out.line("multiply_batch<{}>({}, {}, {}, {});", known_columns, description, first, count,
                  scalars.print(product.rows_per_matrix));
}

}  // namespace onnx2cpp::codegen::cpu
