
#include <algorithm>
#include <cmath>

#include "codegen/cpu/kernel_code.hpp"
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

// For each of a point's terms, its share of each tap.
Transform terms_at(int taps, int point) {
  const int piece_taps = std::max(layout::point_count(taps) - 1, 1);
  const std::vector<double> shares = filter_transform(piece_taps).at(static_cast<std::size_t>(point));
  Transform terms(static_cast<std::size_t>(layout::term_count(taps, point)),
                  std::vector<double>(static_cast<std::size_t>(taps)));
  const std::ptrdiff_t pieces = layout::piece_count(taps);
  for (std::ptrdiff_t term = 0; term < std::ssize(terms); ++term) {
    const auto row = terms[static_cast<std::size_t>(term)].begin();
    if (term < pieces) {
      std::ranges::copy(shares, row + term * piece_taps);
    } else {
      row[pieces * piece_taps + term - pieces] = 1;
    }
  }
  return terms;
}

// From [matrix][line][pixel][channel][column] to [point][matrix][term][channel][column], in panels. The NaNs
// of a masking column have the kernel compute it directly.
TensorData transformed_weights(const TensorData& weights, int lines, int pixels, std::int64_t channels,
                               const std::vector<bool>& masks) {
  const std::int64_t columns = std::ssize(masks);
  const std::int64_t per_tap = channels * columns;
  const std::int64_t matrices = weights.size() / (per_tap * lines * pixels);
  std::vector<float> all;
  for (const std::vector<double>& down : filter_transform(lines)) {
    for (int point = 0; point < layout::point_count(pixels); ++point) {
      const Transform terms = terms_at(pixels, point);
      std::vector<float> plain;
      for (std::int64_t next = 0; next < matrices * std::ssize(terms) * per_tap; ++next) {
        const std::int64_t row = next / per_tap;
        std::int64_t position = row / std::ssize(terms) * per_tap * lines * pixels + next % per_tap;
        double sum = 0;
        for (const double first : down) {
          for (const double second : terms[static_cast<std::size_t>(row % std::ssize(terms))]) {
            sum += first * second * weights.at<float>(position);
            position += per_tap;
          }
        }
        plain.push_back(masks[static_cast<std::size_t>(next % columns)] ? NAN : static_cast<float>(sum));
      }
      const TensorData panels = pack_panels(TensorData::of(DType::float32, {std::ssize(plain)}, plain),
                                            std::ssize(terms) * channels, columns);
      for (std::int64_t next = 0; next < panels.size(); ++next) all.push_back(panels.at<float>(next));
    }
  }
  return TensorData::of(DType::float32, {std::ssize(all)}, all);
}

void write_patch(KernelCode& code, const MatMul& product, const Pairing& pairing, const Shape& rows) {
  const Expr patch = index(0, ir::product(pairing.patches));
  Index at = delinearize(patch, pairing.patches);
  std::vector<Expr> has_second{false};
  for (const PairedAxis& axis : pairing.axes) {
    at[axis.row_axis] = floor_div(at[axis.row_axis], axis.distance) * axis.distance + at[axis.row_axis];
    has_second.push_back(at[axis.row_axis] + axis.distance < rows[axis.row_axis]);
  }
  const Strides strides(product);
  std::vector<std::string> fields;
  for (const Expr field :
       {strides.first + offset_along(strides.rows, at), linearize(at, rows) * product.columns,
        has_second[has_second.size() - 2], has_second.back()})
    fields.push_back(code.declare(field));
  code.line("return winograd::Patch{{{}}};", join(fields));
}

}  // namespace

void write_winograd(KernelCode& code, const MatMul& product, const CpuKernel& plan) {
  const Pairing& pairing = *plan.pairing;
  code.need("winograd.hpp");
  const std::int64_t columns = *product.columns.as_int();
  const TileLoop& loop = plan.loops.front();
  const Shape& rows = product.view->rows;

  // The line's and the pixel's, of each.
  std::vector<int> taps(2 - pairing.axes.size(), 1);
  std::vector<std::string> tap_pitches(taps.size(), "0");
  std::vector<std::string> output_pitches = tap_pitches;
  for (const PairedAxis& axis : pairing.axes) {
    const Shape inner(rows.begin() + static_cast<std::ptrdiff_t>(axis.row_axis) + 1, rows.end());
    taps.push_back(axis.taps);
    tap_pitches.push_back(code.declare(axis.tap_stride));
    output_pitches.push_back(code.declare(ir::product(inner) * axis.distance * columns));
  }
  const auto boundary = pairing.patches.begin() + static_cast<std::ptrdiff_t>(pairing.batch_axes);
  const std::string matrices = code.declare(ir::product({pairing.patches.begin(), boundary}));
  const std::string per_matrix = code.declare(ir::product({boundary, pairing.patches.end()}));
  const TensorData panels = transformed_weights(*product.right->data, taps[0], taps[1], pairing.channels,
                                                masking_columns(product, pairing));
  const std::string plain = code.weights_at(DType::float32, code.weights.offset_of_panels(product));
  code.line(
      "const winograd::Convolution<{}, {}, {}, {}, {}> convolution{{{}, {}, {}, {}, {{{}}}, {{{}}}, {}, {}, "
      "{}}};",
      taps[0], taps[1], pairing.channels, columns, loop.tile_rows, product.left,
      code.weights_of(panels, *product.right, " in patches"), plain, product.output, join(tap_pitches),
      join(output_pitches), matrices, per_matrix, finish_of(code, product));
  code.uses_scratch = true;
  write_tiles(code, loop, [&] {
    code.call_with(
        code.format("convolution.run({}, {}, at<float>(scratch, 0), ", loop.tile.first, loop.tile.count),
        "int64_t " + code.index_name(0), [&] { write_patch(code, product, pairing, rows); });
  });
}

}  // namespace onnx2cpp::codegen::cpu
