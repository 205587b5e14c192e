#include "codegen/cpu/product_call.hpp"

#include "codegen/cpu/packed_weights.hpp"
#include "codegen/passes/analysis.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

std::string narrow_fields(KernelWriter& writer, const MatMul& product, const DepthSteps& steps,
                          const std::string& output) {
  std::vector<float> bias(layout::panel_width);
  for (std::int64_t lane = 0; lane < layout::panel_width && product.bias != nullptr; ++lane) {
    const std::int64_t column = lane % (layout::panel_width / steps.terms);
    if (column < *product.columns.as_int())
      bias[static_cast<std::size_t>(lane)] = product.bias->data->at<float>(column);
  }
  const auto pointer_to = [&](const TensorData& data, const std::string& name) {
    return weight_pointer(DType::float32, writer.unit.weights.add(data, name));
  };
  const TensorData panel = narrow_panel(product, steps);
  const std::string right = pointer_to(panel, product.right->name);
  return fmt::format("{}, {}, {}, {}", right, output, panel.shape()[0] * steps.terms,
                     finish_of(writer, product,
                               pointer_to(TensorData::of(DType::float32, {layout::panel_width}, bias),
                                          product.output->name + " bias")));
}

bool is_narrow(const MatMul& product, const DepthSteps& steps) {
  return steps.terms > 1 && product.zero_point == nullptr;
}

// Its weights leave the first-level cache, and it probably has too few rows to hide their way back.
bool waits_for_weights(const MatMul& product, const Unit& unit) {
  constexpr std::size_t cached_bytes = 32 << 10;
  return product.right->data && product.right->data->bytes().size() > cached_bytes &&
         product.rows_per_matrix == product.rows && (product.rows->high < 4 || unit.counter.defined());
}

// The GPU can't share wide panels, and they gain nothing once the weights come from further than the caches.
bool suits_wide_panels(const MatMul& product, const Unit& unit) {
  constexpr std::size_t most_bytes = 6 << 20;
  return waits_for_weights(product, unit) && product.columns->low / layout::wide_panel_width >= 2 &&
         unit.weights.size() + product.right->data->bytes().size() <= most_bytes;
}

// Listing the terms costs about what 32 columns do, and takes room on the stack.
bool may_skip_zeros(const MatMul& product) {
  return product.right->data && product.zero_point == nullptr && !product.view && product.rows->low <= 1 &&
         product.rows_per_matrix == product.rows && product.columns->low >= 128 && product.depth->low >= 64 &&
         product.depth->high <= 4096 && has_fractions(*product.right->data);
}

// The runtime's description of the product, with its type.
std::string description_of(KernelWriter& writer, const MatMul& product, const DepthSteps& steps,
                           const ProductOperands& operands) {
  const std::string depth = writer.scalars.print(product.depth);
  const std::string middle = fmt::format("{}, {}, {}, {}", operands.output, depth,
                                         writer.scalars.print(product.columns), finish_of(writer, product));
  const bool is_deep = product.zero_point == nullptr && product.depth->high > layout::longest_plain_sum;
  const std::string left_form = std::string(product.view ? ", Listed"
                                            : is_deep    ? ", Dense"
                                                         : "") +
                                (is_deep ? ", true" : "");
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
  if (is_narrow(product, steps)) {
    writer.need("narrow_matmul.hpp");
    return fmt::format("NarrowMatMul<{}, {}{}>{{{}, {}{}}}", literal(product.columns), steps.terms, left_form,
                       operands.left, narrow_fields(writer, product, steps, operands.output), places);
  }
  writer.need("matmul.hpp");
  const bool is_constant =
      product.right->data && product.depth.is_constant() && product.columns.is_constant();
  if (is_constant && suits_wide_panels(product, writer.unit)) {
    const std::size_t offset = writer.unit.weights.offset_of_panels(product, layout::wide_panel_width);
    return fmt::format("MatMul<Storage::wide_panels{}>{{{}, {}, {}{}}}", left_form, operands.left,
                       weight_pointer(DType::float32, offset), middle, places);
  }
  const std::string right = is_constant
                                ? panels_of(writer, product)
                                : writer.name(product.panels != nullptr ? product.panels : product.right);
  return fmt::format("MatMul<Storage::{}{}>{{{}, {}, {}{}}}",
                     is_constant || product.panels != nullptr ? "panels" : "rows", left_form, operands.left,
                     right, middle, places);
}

void write_call(KernelWriter& writer, const MatMul& product, const ProductOperands& operands,
                const Tile& tile, bool has_few_rows) {
  ExprPrinter& scalars = writer.scalars;
  const DepthSteps steps = depth_steps(product, has_few_rows);
  const std::string description = description_of(writer, product, steps, operands);
  const std::int64_t known_columns =
      is_narrow(product, steps) ? layout::panel_width : product.columns.as_int().value_or(0);
  const std::string count = scalars.print(tile.count);
  if (operands.is_rectified && may_skip_zeros(product)) {
    writer.need("rectified_matmul.hpp");
    return writer.out.line("multiply_rectified<{}, {}>({}, {});", known_columns, literal(product.depth),
                           description, count);
  }
  if (product.rows_per_matrix == product.rows) {
    const bool alternates = writer.unit.counter.defined() && waits_for_weights(product, writer.unit);
    const std::string direction =
        alternates ? fmt::format(", {} % 2 != 0", scalars.declare(writer.unit.counter)) : "";
    return writer.out.line("{}<{}>({}, {}{});", has_few_rows ? "multiply_by_row" : "multiply", known_columns,
                           description, count, direction);
  }
  const std::string first = scalars.print(tile.first);
  writer.out.line("multiply_batch<{}>({}, {}, {}, {});", known_columns, description, first, count,
                  scalars.print(product.rows_per_matrix));
}

// Packing takes as long as a few rows do.
Expr packs(const MatMul& product) { return product.rows_per_matrix >= 16; }

}  // namespace

void write_packing(KernelWriter& writer, const MatMul& product) {
  if (product.panels == nullptr) return;
  const std::string condition = writer.scalars.declare(packs(product));
  writer.need("packing.hpp");
  const std::string matrices = writer.scalars.declare(product.panels->shape[0]);
  const std::string depth = writer.scalars.declare(product.depth);
  writer.out.line("if ({}) pack_panels(frame, {}, {}, {}, {}, {});", condition, writer.name(product.panels),
                  writer.name(product.right), matrices, depth, writer.scalars.print(product.columns));
}

void write_product_call(KernelWriter& writer, const MatMul& product, const ProductOperands& operands,
                        const Tile& tile, bool has_few_rows) {
  if (product.panels == nullptr || packs(product).is(1))
    return write_call(writer, product, operands, tile, has_few_rows);
  MatMul unpacked = product;
  unpacked.panels = nullptr;
  writer.out.open("if ({})", writer.scalars.print(packs(product)));
  for (const MatMul& variant : {product, unpacked}) {
    const ExprPrinter::Scope scope(writer.scalars);
    write_call(writer, variant, operands, tile, has_few_rows);
    variant.panels != nullptr ? writer.out.reopen("else") : writer.out.close();
  }
}

}  // namespace onnx2cpp::codegen::cpu
