#include "codegen/cpu/product_call.hpp"

#include "codegen/cpu/depth_steps.hpp"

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

// [step][column][term]
TensorData narrow_panel(const MatMul& product, const DepthSteps& steps) {
  const std::int64_t columns = *product.columns.as_int();
  const std::int64_t last_first = steps.run - steps.terms;
  const std::int64_t overlap_end = steps.run / steps.terms * steps.terms;
  const std::int64_t count = *product.depth.as_int() / steps.run * steps.steps_in_run();
  std::vector<float> panel(static_cast<std::size_t>(count * layout::panel_width));
  for (std::int64_t step = 0; step < count; ++step) {
    const std::int64_t first = std::min(step % steps.steps_in_run() * steps.terms, last_first);
    for (std::int64_t lane = 0; lane < columns * steps.terms; ++lane) {
      const std::int64_t term = first + lane % steps.terms;
      const bool is_shared = overlap_end != steps.run && term >= last_first && term < overlap_end;
      const std::int64_t row = step / steps.steps_in_run() * steps.run + term;
      panel[static_cast<std::size_t>(step * layout::panel_width + lane)] =
          product.right->data->at<float>(row * columns + lane / steps.terms) * (is_shared ? 0.5F : 1);
    }
  }
  return TensorData::of(DType::float32, {count, layout::panel_width}, panel);
}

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

// The runtime's description of the product, with its type.
std::string description_of(KernelWriter& writer, const MatMul& product, const DepthSteps& steps,
                           const ProductOperands& operands) {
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
  const DepthSteps steps = depth_steps(product, has_few_rows);
  const std::string description = description_of(writer, product, steps, operands);
  const std::int64_t known_columns =
      is_narrow(product, steps) ? layout::panel_width : product.columns.as_int().value_or(0);
  const std::string count = scalars.print(tile.count);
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

}  // namespace onnx2cpp::codegen::cpu
