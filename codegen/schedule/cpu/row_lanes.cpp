// Each tensor that has rows is transposed into a tile, or out of one, so every stage sees whole vectors of
// rows.
#include <algorithm>
#include <cmath>
#include <optional>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/schedule/cpu/loop_nests.hpp"
#include "codegen/schedule/cpu/tiles.hpp"
#include "codegen/schedule/vector_forms.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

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
      if (output->role == Role::variable || !add(output, row_width(stage), false, !is_local(kernel_, output)))
        return {};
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
           columns <= (is_loaded || is_stored ? tuned::widest_transposed_row : tuned::widest_lane_layer);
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
  RowLanes(const Kernel& kernel, const Tile& tile) : kernel_(kernel), tile_(tile) {}

  TileBody plan(const Scheduling& scheduling) {
    const std::vector<Tiled> tiled = Planner(kernel_).plan();
    TileBody body;
    body.padded_rows = padded_;
    std::vector<TileBuffer> buffers;
    for (const Tiled& next : tiled) {
      const Buffer* tile = tiles_[next.buffer] =
          new_buffer(Role::temporary, next.buffer->type, {next.width, layout::lane_tile_rows},
                     next.buffer->name + " tile");
      buffers.push_back({tile, next.width * layout::lane_tile_rows, next.first_stage,
                         last_stage_using(kernel_, next.buffer)});
    }
    place_in_scratch(buffers, body);
    for (std::size_t position = 0; position < kernel_.stages.size(); ++position) {
      const auto transpose = [&](bool inwards) {
        for (const Tiled& next : tiled) {
          if (next.first_stage == position && (inwards ? next.is_loaded : next.is_stored))
            body.actions.emplace_back(Transposition{next.buffer, tiles_.at(next.buffer), inwards});
        }
      };
      Step stage = kernel_.stages[position];
      body.actions.emplace_back(Heading{&kernel_.stages[position]});
      transpose(true);
      if (stage.as<MatMul>() != nullptr) {
        rename_buffers(stage, tiles_);
        body.actions.emplace_back(Microkernel{*stage.as<MatMul>(), Microkernel::Kind::row_lanes});
      } else {
        body.actions.emplace_back(NestPlanner(scheduling, output_of(stage))
                                      .plan_padded(in_lanes(nest_of(stage), row_width(stage))));
      }
      transpose(false);
    }
    return body;
  }

 private:
  // The row moves from the first axis to a new last one.
  Nest in_lanes(Nest nest, Expr width) const {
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
    return nest;
  }

  const Kernel& kernel_;
  Tile tile_;
  Expr padded_ = new_dim(DimKind::counter, layout::lane_tile_rows);
  Renaming tiles_;
};

}  // namespace

std::optional<bool> suits_row_lanes(const Kernel& kernel) {
  // With columns in the lanes, a layer idles in the lanes beyond its width.
  double useful = 0;
  double spent = 0;
  for (const Step& stage : kernel.stages) {
    const auto* product = stage.as<MatMul>();
    if (product == nullptr) continue;
    const double columns = typical(product->columns);
    useful += typical(product->depth) * columns;
    spent += (typical(product->depth) + tuned::block_overhead) *
             std::ceil(columns / tuned::widest_transposed_row) * tuned::widest_transposed_row;
  }
  if (useful == 0 || kernel.rows.is(1) || Planner(kernel).plan().empty()) return std::nullopt;
  return spent > tuned::least_gain * useful && typical(kernel.rows) >= tuned::fewest_lane_rows;
}

TileBody plan_row_lanes(const Kernel& kernel, const Tile& tile, const Scheduling& scheduling) {
  return RowLanes(kernel, tile).plan(scheduling);
}

}  // namespace onnx2cpp::codegen::cpu
