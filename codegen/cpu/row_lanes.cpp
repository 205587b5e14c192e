// Each tensor that has rows is transposed into a tile, or out of one, so every stage sees whole vectors of
// rows.
#include <algorithm>
#include <cmath>
#include <optional>

#include "codegen/cpu/chains.hpp"
#include "codegen/cpu/loops.hpp"
#include "codegen/cpu/vector_forms.hpp"
#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

constexpr std::int64_t widest_transposed = 16;
constexpr std::int64_t widest_layer = 128;
constexpr double fewest_rows = 16;

struct Tiled {
  const Buffer* buffer;
  std::int64_t width;
  std::size_t first_stage;
  bool is_loaded;
  bool is_stored;
};

class Planner {
 public:
  explicit Planner(const Kernel& kernel) : kernel_(kernel) {}

  /// Empty if some stage can't run on tiles.
  std::vector<Tiled> plan() {
    for (; stage_ < kernel_.stages.size(); ++stage_) {
      const Step& stage = kernel_.stages[stage_];
      if (!(stage.as<MatMul>() != nullptr ? takes(*stage.as<MatMul>()) : takes(nest_of(stage)))) return {};
      const Buffer* output = writes_of(stage)[0];
      const bool is_local =
          std::find(kernel_.locals.begin(), kernel_.locals.end(), output) != kernel_.locals.end();
      if (output->role == Role::variable || !add(output, row_width(stage), false, !is_local)) return {};
    }
    return tiles_;
  }

 private:
  bool add(const Buffer* buffer, Expr width, bool is_loaded, bool is_stored) {
    if (std::any_of(tiles_.begin(), tiles_.end(), [&](const Tiled& tile) { return tile.buffer == buffer; }))
      return true;
    const std::int64_t columns = width.as_int().value_or(0);
    tiles_.push_back({buffer, columns, stage_, is_loaded, is_stored});
    return is_lane_type(buffer->type) && columns > 0 &&
           columns <= (is_loaded || is_stored ? widest_transposed : widest_layer);
  }

  bool takes(const MatMul& product) {
    return product.right->data && product.rows_per_matrix == product.rows && !product.view &&
           product.zero_point == nullptr && add(product.left, product.depth, true, false);
  }

  // The lanes beyond the last row compute too, so they may neither check an index nor look one up.
  bool takes(const Nest& nest) {
    if (!nest.reduced.empty() && (nest.value.type() != DType::float32 || nest.combine > Combine::max))
      return false;
    if (!find_all(nest.value, Op::checked).empty()) return false;
    for (const Expr node : find_all(nest.value, Op::load)) {
      if (!node.uses_index(0)) continue;
      const std::optional<Expr> width = exact_quotient(product(node->buffer->shape), kernel_.rows);
      if (!width || node.operand(0).uses_index(0) || !offset_in_row(node, kernel_.rows, *width) ||
          !add(node->buffer, *width, true, false))
        return false;
    }
    return true;
  }

  const Kernel& kernel_;
  std::size_t stage_ = 0;
  std::vector<Tiled> tiles_;
};

class RowLanes {
 public:
  RowLanes(KernelWriter& writer, const Kernel& kernel, const Tile& tile)
      : writer_(writer),
        kernel_(kernel),
        tile_(tile),
        tiled_(Planner(kernel).plan()),
        padded_(new_dim(DimKind::counter, layout::lane_tile_rows)) {}

  Expr write() {
    writer_.need("row_lanes.hpp");
    writer_.out.line("const int64_t padded_rows = row_lanes::padded({});",
                     writer_.scalars.print(tile_.count));
    writer_.scalars.bind(padded_, "padded_rows");
    std::vector<TileBuffer> buffers;
    for (const Tiled& next : tiled_) {
      const Buffer* tile = tiles_[next.buffer] =
          new_buffer(Role::temporary, next.buffer->type, {next.width, layout::lane_tile_rows},
                     next.buffer->name + " tile");
      buffers.push_back({tile, next.width * layout::lane_tile_rows, next.first_stage,
                         last_stage_using(kernel_, next.buffer)});
    }
    const Expr scratch_bytes = declare_tile_buffers(writer_, buffers);
    for (std::size_t position = 0; position < kernel_.stages.size(); ++position) {
      const Step& stage = kernel_.stages[position];
      writer_.out.line("// {}", nodes_comment(stage));
      transpose(position, true);
      stage.as<MatMul>() != nullptr ? write_product(*stage.as<MatMul>())
                                    : write_nest(nest_of(stage), row_width(stage));
      transpose(position, false);
    }
    return scratch_bytes;
  }

 private:
  void transpose(std::size_t stage, bool inwards) {
    for (const Tiled& next : tiled_) {
      if (next.first_stage != stage || !(inwards ? next.is_loaded : next.is_stored)) continue;
      const std::string rows = writer_.address(next.buffer, tile_.first * next.width);
      const std::string& tile = writer_.name(tiles_.at(next.buffer));
      writer_.out.line("row_lanes::{}_tile<{}>({}, {}, {});", inwards ? "load" : "store", next.width,
                       inwards ? tile : rows, inwards ? rows : tile, writer_.scalars.print(tile_.count));
    }
  }

  void write_product(const MatMul& product) {
    writer_.out.line("row_lanes::multiply<{}, {}>({}, {}, {}, padded_rows, {});", literal(product.depth),
                     literal(product.columns), writer_.name(tiles_.at(product.left)),
                     panels_of(writer_, product), writer_.name(tiles_.at(product.output)),
                     finish_of(writer_, product));
  }

  // The row moves from the first axis to a new last one.
  void write_nest(Nest nest, Expr width) {
    const Expr row = index(0, kernel_.rows);
    nest.offset = nest.offset - row * width;
    const Expr lane = index(max_index_positions - 2, padded_);
    nest.value = rewrite(nest.value, [&](Expr node) {
      if (node.op() != Op::load || !node.operand(1).uses_index(0)) return node;
      const Buffer* tile = tiles_.at(node->buffer);
      return load(tile, {(node.operand(1) - row * tile->shape[0]) * layout::lane_tile_rows + lane},
                  node.operand(0));
    });
    const std::size_t lane_axis = nest.shape.size();
    nest.shape[0] = 1;
    Index old_index = indices(nest.shape);
    old_index[0] = tile_.first + index(lane_axis, padded_);
    for (const Expr position : indices(nest.reduced, lane_axis + 1)) old_index.push_back(position);
    old_index.resize(lane->payload + 1, index(lane_axis, padded_));
    nest.offset = nest.offset * layout::lane_tile_rows + lane;
    nest.reindex(old_index);
    nest.shape.push_back(padded_);
    nest.output = tiles_.at(nest.output);
    write_padded_loops(writer_, nest);
  }

  KernelWriter& writer_;
  const Kernel& kernel_;
  Tile tile_;
  std::vector<Tiled> tiled_;
  Expr padded_;
  std::unordered_map<const Buffer*, const Buffer*> tiles_;
};

}  // namespace

bool suits_row_lanes(const Kernel& kernel) {
  // With columns in the lanes, a layer idles in the lanes beyond its width, and stores and starts a block of
  // sums in about the time of a few more steps of depth.
  constexpr double block_overhead = 2;
  constexpr double least_waste = 1.15;
  double useful = 0;
  double spent = 0;
  for (const Step& stage : kernel.stages) {
    const auto* product = stage.as<MatMul>();
    if (product == nullptr) continue;
    const double columns = typical(product->columns);
    useful += typical(product->depth) * columns;
    spent += (typical(product->depth) + block_overhead) * std::ceil(columns / widest_transposed) *
             widest_transposed;
  }
  return spent > least_waste * useful && typical(kernel.rows) >= fewest_rows &&
         !Planner(kernel).plan().empty();
}

Expr write_row_lanes(KernelWriter& writer, const Kernel& kernel, const Tile& tile) {
  return RowLanes(writer, kernel, tile).write();
}

}  // namespace onnx2cpp::codegen::cpu
