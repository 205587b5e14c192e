#include "codegen/cpu/winograd.hpp"

#include <cmath>

#include "codegen/cpu/tile.hpp"
#include "codegen/passes/analysis.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/ir/index_math.hpp"
#include "runtime/cpu/winograd_points.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

/// [point][tap]
using Transform = std::vector<std::vector<double>>;

// The filter's value at each point, over the denominator of that point's Lagrange polynomial.
Transform filter_transform(int taps) {
  if (taps == 1) return {{1}};
  const std::vector<double> points = taps == 3
                                         ? std::vector<double>{0, 1, -1}
                                         : std::vector<double>{0, layout::near_point, -layout::near_point,
                                                               layout::far_point, -layout::far_point};
  Transform transform;
  for (const double point : points) {
    double denominator = 1;
    for (const double other : points) denominator *= other == point ? 1 : point - other;
    std::vector<double>& row = transform.emplace_back();
    for (int tap = 0; tap < taps; ++tap) row.push_back(std::pow(point, tap) / denominator);
  }
  transform.emplace_back(taps, 0).back() = 1;
  return transform;
}

// From [matrix][line][pixel][channel][column] to [point][matrix][channel][column].
TensorData transformed_weights(const TensorData& weights, int lines, int pixels, std::int64_t per_tap) {
  const std::int64_t matrices = weights.size() / (per_tap * lines * pixels);
  std::vector<float> result;
  for (const std::vector<double>& down : filter_transform(lines)) {
    for (const std::vector<double>& across : filter_transform(pixels)) {
      for (std::int64_t element = 0; element < matrices * per_tap; ++element) {
        std::int64_t position = element / per_tap * per_tap * lines * pixels + element % per_tap;
        double sum = 0;
        for (const double first : down) {
          for (const double second : across) {
            sum += first * second * weights.at<float>(position);
            position += per_tap;
          }
        }
        result.push_back(static_cast<float>(sum));
      }
    }
  }
  return TensorData::of(DType::float32, {static_cast<std::int64_t>(result.size())}, result);
}

void write_patch(KernelWriter& writer, const MatMul& product, const Pairing& pairing, const Shape& rows) {
  ExprPrinter& scalars = writer.scalars;
  const Expr patch = index(0, ir::product(pairing.patches));
  Index at = delinearize(patch, pairing.patches);
  std::vector<Expr> has_second{false};
  for (const PairedAxis& axis : pairing.axes) {
    at[axis.row_axis] = axis.first(at[axis.row_axis]);
    has_second.push_back(at[axis.row_axis] + axis.distance < rows[axis.row_axis]);
  }
  std::vector<std::string> fields;
  for (const Expr field : {start_of_row(*product.view, at), linearize(at, rows) * product.columns,
                           has_second[has_second.size() - 2], has_second.back()})
    fields.push_back(scalars.declare(field));
  writer.out.line("return winograd::Patch{{{}}};", join(fields));
}

}  // namespace

Expr write_winograd(KernelWriter& writer, const MatMul& product, const Pairing& pairing) {
  writer.need("winograd.hpp");
  ExprPrinter& scalars = writer.scalars;
  const std::int64_t columns = *product.columns.as_int();
  const Expr patches = ir::product(pairing.patches);
  const std::int64_t tile_patches = patches->high <= 2 * block_rows ? patches->high : block_rows;
  const Shape rows = extents_of(product.view->rows);

  // The line's and the pixel's, of each.
  std::vector<int> taps(2 - pairing.axes.size(), 1);
  std::vector<std::string> tap_pitches(taps.size(), "0");
  std::vector<std::string> output_pitches = tap_pitches;
  for (const PairedAxis& axis : pairing.axes) {
    const Shape inner(rows.begin() + static_cast<std::ptrdiff_t>(axis.row_axis) + 1, rows.end());
    taps.push_back(axis.taps);
    tap_pitches.push_back(scalars.declare(axis.tap_stride));
    output_pitches.push_back(scalars.declare(ir::product(inner) * axis.distance * columns));
  }
  const auto boundary = pairing.patches.begin() + static_cast<std::ptrdiff_t>(pairing.batch_axes);
  const std::string matrices = scalars.declare(ir::product({pairing.patches.begin(), boundary}));
  const std::string per_matrix = scalars.declare(ir::product({boundary, pairing.patches.end()}));
  const TensorData panels =
      pack_panels(transformed_weights(*product.right->data, taps[0], taps[1], pairing.channels * columns),
                  pairing.channels, columns);
  writer.out.line(
      "const winograd::Convolution<{}, {}, {}, {}, {}> convolution{{{}, {}, {}, {}, {{{}}}, {{{}}}, {}, {}, "
      "{}}};",
      taps[0], taps[1], pairing.channels, columns, tile_patches, writer.name(product.left),
      weight_pointer(DType::float32, writer.unit.weights.add(panels, product.right->name)),
      panels_of(writer, product), writer.name(product.output), join(tap_pitches), join(output_pitches),
      matrices, per_matrix, finish_of(writer, product));

  const auto work = static_cast<double>(pairing.points * pairing.channels * columns);
  write_tiles(writer, patches, tile_patches, work, [&](const Tile& tile) {
    writer.out.open("convolution.run({}, {}, at<float>(scratch, 0), [&](int64_t i0) ONNX2CPP_INLINED",
                    scalars.print(tile.first), scalars.print(tile.count));
    const ExprPrinter::Scope scope(scalars);
    write_patch(writer, product, pairing, rows);
    writer.out.close(");");
  });
  return pairing.points * byte_size(DType::float32) *
         (layout::point_pitch(tile_patches, pairing.channels) +
          layout::point_pitch(tile_patches, layout::whole_panels(columns)));
}

}  // namespace onnx2cpp::codegen::cpu
