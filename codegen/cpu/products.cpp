// Calls of the runtime's products, and their weights in the form that each takes.

#include <algorithm>
#include <cmath>

#include "codegen/cpu/integer_weights.hpp"
#include "codegen/cpu/kernel_code.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

using Kind = Microkernel::Kind;

std::string finish_with(const KernelCode& code, const MatMul& product, const std::string& bias) {
  const auto fields = [](float limit, float none) {
    return limit == none ? "false, 0" : "true, " + literal(constant(DType::float32, limit));
  };
  return fmt::format("{{{}, {}, {}{}}}", bias, fields(product.low, -INFINITY), fields(product.high, INFINITY),
                     code.has_lookahead ? ", lookahead.if_needed()" : "");
}

// [step][column][term]. A term that two steps cover has half its weight in each.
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

std::string narrow_fields(KernelCode& code, const MatMul& product, const DepthSteps& steps,
                          const std::string& output) {
  std::vector<float> bias(layout::panel_width);
  for (std::int64_t lane = 0; lane < layout::panel_width && product.bias != nullptr; ++lane) {
    const std::int64_t column = lane % (layout::panel_width / steps.terms);
    if (column < *product.columns.as_int())
      bias[static_cast<std::size_t>(lane)] = product.bias->data->at<float>(column);
  }
  const TensorData panel = narrow_panel(product, steps);
  const std::string right = code.weights_of(panel, *product.right, " narrow");
  const std::string biases =
      code.weights_of(TensorData::of(DType::float32, {layout::panel_width}, bias),
                      product.bias != nullptr ? *product.bias : *product.right, " in lanes");
  return fmt::format("{}, {}, {}, {}", right, output, panel.shape()[0] * steps.terms,
                     finish_with(code, product, biases));
}

// The runtime's description of the product, with its type.
std::string description_of(KernelCode& code, const Microkernel& call, const Buffer* packed) {
  const MatMul& product = call.product;
  const std::string left = code.address(product.left, call.left_offset);
  const std::string output = code.address(product.output, call.output_offset);
  const bool is_deep = call.kind != Kind::bytes && product.depth->high > layout::longest_plain_sum;
  const std::string form = std::string(product.view ? ", Listed"
                                       : is_deep    ? ", Dense"
                                                    : "") +
                           (is_deep ? ", true" : "");
  const std::string places =
      !product.view ? ""
                    : fmt::format(", {{{}, {}}}", code.name(call.starts),
                                  call.offsets->data ? code.weights_of(*call.offsets->data, *call.offsets)
                                                     : code.name(call.offsets));
  if (call.kind == Kind::narrow) {
    code.need("narrow_matmul.hpp");
    return code.format("NarrowMatMul<{}, {}{}>{{{}, {}{}}}", product.columns, call.steps.terms, form, left,
                       narrow_fields(code, product, call.steps, output), places);
  }
  const std::string middle =
      code.format("{}, {}, {}, {}", output, product.depth, product.columns, finish_of(code, product));
  if (call.kind == Kind::bytes) {
    code.need("byte_matmul.hpp");
    const BytePanels bytes =
        pack_bytes(*product.right->data, *product.depth.as_int(), *product.columns.as_int());
    const Buffer& source = *product.right;
    const std::string panels = code.weights_of(bytes.words, source, " words");
    const std::string sums = code.weights_of(bytes.column_sums, source, " sums");
    const std::string orders = code.weights_of(bytes.orders, source, " orders");
    return code.format(
        "ByteMatMul<{}, {}{}>{{{}, {}, {}, {}, {}, {}, *{}{}}}", cpp_type(product.output->type),
        call.rounding_offset ? std::to_string(*call.rounding_offset) : "bytes::unrounded", form, left, panels,
        middle, product.scale != nullptr ? code.name(product.scale) : "nullptr", sums, orders,
        product.zero_point, places);
  }
  if (call.kind == Kind::few_bits) {
    code.need("packed_matmul.hpp");
    const PackedStrips strips = pack_strips(*call.few_bits, *product.depth.as_int());
    const Buffer& source = *product.right;
    const std::string counts = code.weights_of(strips.counts, source, " counts");
    const std::string scales = code.weights_of(strips.scales, source, " scales");
    return fmt::format("PackedMatMul<{}, {}>{{{{{}, nullptr, {}}}, {}, {}, {}, {}}}", call.few_bits->bits,
                       is_deep, left, middle, counts, scales, code.weights_of(strips.zeros, source, " zeros"),
                       call.few_bits->block);
  }
  code.need("matmul.hpp");
  const bool is_wide = call.kind == Kind::wide_panels;
  const std::string right =
      call.kind == Kind::unpacked
          ? code.name(packed != nullptr ? packed : product.right)
          : code.weights_at(DType::float32,
                            code.weights.offset_of_panels(
                                product, is_wide ? layout::wide_panel_width : layout::panel_width));
  const char* storage = is_wide                                          ? "wide_panels"
                        : call.kind == Kind::panels || packed != nullptr ? "panels"
                                                                         : "rows";
  return fmt::format("MatMul<Storage::{}{}>{{{}, {}, {}{}}}", storage, form, left, right, middle, places);
}

void write_own_call(KernelCode& code, const Microkernel& call, const Tile& tile,
                    const std::string& description) {
  const MatMul& product = call.product;
  const std::int64_t columns =
      call.kind == Kind::narrow ? layout::panel_width : product.columns.as_int().value_or(0);
  if (call.skips_zeros) {
    code.need("rectified_matmul.hpp");
    code.line("multiply_rectified<{}, {}>({}, {});", columns, product.depth, description, tile.count);
  } else if (product.rows_per_matrix == product.rows) {
    code.line("multiply{}<{}>({}, {}{});", call.is_by_row ? "_by_row" : "", columns, description, tile.count,
              call.turn.defined() ? code.format(", {} % 2 != 0", call.turn) : "");
  } else {
    code.line("multiply_batch<{}>({}, {}, {}, {});", columns, description, tile.first, tile.count,
              product.rows_per_matrix);
  }
}

void write_call(KernelCode& code, const Microkernel& call, const Tile& tile, const Buffer* packed) {
  const std::string description = description_of(code, call, packed);
  const MatMul& product = call.product;
  if (call.kind == Kind::few_bits)
    return code.line("multiply_packed<{}>(frame, {}, {}, {});", product.columns, description, tile.count,
                     call.widened);
  if (product.is_right_transposed && packed == nullptr) {
    code.need("transposed_matmul.hpp");
    return code.line("multiply_transposed({}, {}, {}, {});", description, tile.first, tile.count,
                     product.rows_per_matrix);
  }
  if (!call.shares_columns) return write_own_call(code, call, tile, description);
  const std::string name = code.fresh_name('p');
  code.need("shared_matmul.hpp");
  code.let("const auto", name, description);
  code.branch(
      code.format("shares_columns(frame, {}, {})", tile.count, product.depth * product.columns),
      [&] {
        call.skips_zeros
            ? code.line("multiply_rectified_shared<{}, {}>(frame, {}, {});", product.columns, product.depth,
                        name, tile.count)
            : code.line("multiply_shared<{}>(frame, {}, {});", product.columns, name, tile.count);
      },
      [&] { write_own_call(code, call, tile, name); });
}

}  // namespace

std::string finish_of(KernelCode& code, const MatMul& product) {
  return finish_with(code, product, product.bias != nullptr ? code.name(product.bias) : "nullptr");
}

void write_packing(KernelCode& code, const Packing& packing) {
  const std::string condition = code.declare(packing.is_worthwhile);
  const std::string matrices = code.declare(packing.panels->shape[0]);
  const MatMul& product = *packing.product;
  code.need(product.is_right_transposed ? "transposed_matmul.hpp" : "packing.hpp");
  code.line("if ({}) pack_{}(frame, {}, {}, {}, {}, {});", condition,
            product.is_right_transposed ? "transposed" : "panels", packing.panels, product.right, matrices,
            code.declare(product.depth), product.columns);
}

void write_microkernel(KernelCode& code, const Microkernel& call, const Tile& tile) {
  const MatMul& product = call.product;
  if (call.kind == Kind::row_lanes) {
    return code.line("row_lanes::multiply<{}, {}>({}, {}, {}, padded_rows, {});", product.depth,
                     product.columns, product.left,
                     code.weights_at(DType::float32, code.weights.offset_of_panels(product)), product.output,
                     finish_of(code, product));
  }
  if (!call.packing) return write_call(code, call, tile, nullptr);
  const auto packed = [&] { write_call(code, call, tile, call.packing->panels); };
  if (call.packing->is_worthwhile.is(1)) return packed();
  code.branch(code.print(call.packing->is_worthwhile), packed,
              [&] { write_call(code, call, tile, nullptr); });
}

void write_library_call(KernelCode& code, const MatMul& product) {
  code.need("matmul.hpp");
  code.line("multiply_with_blas({{{}, {}, {}, {}, {}, {}}}, {}, {});", product.left, product.right,
            product.output, product.depth, product.columns, finish_of(code, product), product.rows,
            product.rows_per_matrix);
}

}  // namespace onnx2cpp::codegen::cpu
