#include <algorithm>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/schedule/cpu/byte_filters.hpp"
#include "codegen/schedule/cpu/byte_taps.hpp"
#include "codegen/schedule/cpu/loop_nests.hpp"
#include "codegen/schedule/cpu/tiles.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

// The tensors that the kernel goes through row by row, and that may be too large for the caches.
std::vector<TileBody::Stream> streams_of(const Kernel& kernel, const CpuTarget& target) {
  const std::int64_t fewest_elements =
      tuned::streamed_caches * target.second_level_bytes / std::int64_t{sizeof(float)};
  std::vector<TileBody::Stream> streams;
  const auto add = [&](const Buffer* buffer, Expr width, Expr lead) {
    if (buffer->data || (kernel.rows * width)->high < fewest_elements || is_local(kernel, buffer)) return;
    const auto known = std::ranges::find(streams, buffer, &TileBody::Stream::buffer);
    if (known == streams.end()) return streams.push_back({buffer, width, lead});
    if (known->width == width && (lead > known->lead).is(1)) known->lead = lead;
  };
  for (const Step& stage : kernel.stages) {
    if (const auto* product = stage.as<MatMul>(); product != nullptr && !product->view)
      add(product->left, product->depth, 0);
    for (const Expr node : post_order(expressions_of(stage))) {
      if (node.op() != Op::load || node.operand(1)->reads_memory) continue;
      const Expr row = index(0, kernel.rows);
      const Expr width = stride_of(node.operand(1), row).value_or(0);
      if (!width.is_constant() || width->low <= 0) continue;
      const Expr lead = substitute_indices(node.operand(1), Index(max_index_positions, 0));
      if (lead.is_entry_size()) add(node->buffer, width, lead);
    }
    add(writes_of(stage)[0], row_width(stage), 0);
  }
  return streams;
}

// A Map of each step's offset from the start of its row.
Map offsets_of(const DepthSteps& steps) {
  Shape shape;
  for (const Strides::Axis& axis : steps.outer) shape.push_back(axis.extent);
  const Expr start = offset_along(steps.outer, indices(shape));
  const Expr step = index(shape.size(), steps.steps_in_run());
  shape.emplace_back(steps.steps_in_run());
  return {new_buffer(Role::temporary, DType::int64, shape, "offsets"), shape,
          start + min(step * steps.terms, steps.run - steps.terms)};
}

class ColumnLanes {
 public:
  ColumnLanes(const Kernel& kernel, const TileLoop& loop, const Surroundings& around)
      : kernel_(kernel), tile_(loop.tile), tile_rows_(loop.tile_rows), around_(around) {}

  TileBody plan(const std::vector<Packing>& packings, bool has_few_rows) {
    for (const Step& stage : kernel_.stages) {
      if (is_local(kernel_, output_of(stage)))
        skipped_.emplace(output_of(stage), tile_.first * row_width(stage));
    }
    bool has_product = false;
    for (; position_ < kernel_.stages.size(); ++position_) {
      const Step& stage = kernel_.stages[position_];
      const std::size_t first = position_;
      if (kernel_.stages.size() > 1) body_.actions.emplace_back(Heading{&stage});
      if (const auto* product = stage.as<MatMul>()) {
        const auto packing = std::ranges::find(packings, product, &Packing::product);
        add_product(*product, packing != packings.end() ? std::optional(*packing) : std::nullopt,
                    has_few_rows);
        has_product = true;
      } else if (const Nest nest = nest_of(stage); !add_byte_filter(nest)) {
        add_nest(nest);
      }
      const Buffer* output = output_of(kernel_.stages[position_]);
      if (is_local(kernel_, output))
        buffers_.push_back({output, row_width(stage) * tile_rows_, first, last_stage_using(kernel_, output)});
    }
    place_in_scratch(buffers_, body_);
    const Scheduling& scheduling = around_.scheduling;
    if (has_product && !has_few_rows && !tile_.first.is(0))
      body_.streams = streams_of(kernel_, scheduling.target.cpu);
    if (!body_.streams.empty() && !scheduling.chooser.decide(subject_of(kernel_), Knob::lookahead, true))
      body_.streams.clear();
    return std::move(body_);
  }

 private:
  void add_product(const MatMul& product, const std::optional<Packing>& packing, bool has_few_rows) {
    const bool is_rectified = std::ranges::any_of(kernel_.stages, [&](const Step& stage) {
      const auto* earlier = stage.as<MatMul>();
      return earlier != nullptr && earlier->output == product.left && earlier->low == 0;
    });
    Microkernel call = choose_microkernel(product, has_few_rows, is_rectified, around_);
    call.packing = packing;
    if (call.kind == Microkernel::Kind::few_bits) {
      call.widened =
          new_buffer(Role::temporary, DType::float32, {product.depth, layout::packed_columns}, "widened");
      buffers_.push_back({call.widened, product.depth * layout::packed_columns, position_, position_});
    }
    const bool takes_next = take_requantization(call, kernel_, position_);
    call.output_offset = in_tile(call.product.output, tile_.first * product.columns);
    if (product.view) {
      add_tables(call);
    } else {
      call.left_offset = in_tile(product.left, tile_.first * product.depth);
    }
    body_.actions.emplace_back(std::move(call));
    if (takes_next) ++position_;
  }

  void add_tables(Microkernel& call) {
    const Strides strides(call.product);
    const Expr rows = call.product.rows;
    call.starts = new_buffer(Role::temporary, DType::int64, {rows}, "starts");
    skipped_.emplace(call.starts, tile_.first);
    buffers_.push_back({call.starts, tile_rows_, position_, position_});
    add_nest(nest_of({Map{call.starts,
                          {rows},
                          strides.first + offset_along(strides.rows,
                                                       delinearize(index(0, rows), call.product.view->rows))},
                      {}}));
    const Map offsets = offsets_of(call.steps);
    call.offsets = is_fixed(offsets.value) ? tabulate(offsets.shape, offsets.value, offsets.output->name)
                                           : offsets.output;
    if (call.offsets->data) return;
    buffers_.push_back({offsets.output, product(offsets.shape), position_, position_});
    body_.actions.emplace_back(NestPlanner(around_.scheduling, offsets.output).plan(nest_of({offsets, {}})));
  }

  bool add_byte_filter(Nest nest) {
    const Expr sum = sum_of_taps(nest);
    std::optional<ByteFilter> filter = byte_filter_of(nest, sum);
    if (!filter || !around_.scheduling.chooser.decide(nest.output, Knob::bytes,
                                                      fill_of(*filter) >= tuned::least_byte_fill))
      return false;
    if (nest.reduced.empty()) filter->requantization = requantization_of(nest, sum);
    const Expr pixels = product({nest.shape.begin() + 1, nest.shape.end() - 1});
    filter->pixels = {tile_.first * pixels, tile_.count * pixels};
    filter->output = nest.output;
    const bool is_all = !nest.reduced.empty() || nest.value == sum || filter->requantization;
    if (!is_all) {
      filter->output = new_buffer(Role::temporary, DType::float32, nest.shape, "sums");
      skipped_.emplace(filter->output, filter->pixels.first * filter->channels);
      buffers_.push_back({filter->output, pixels * (tile_rows_ * filter->channels), position_, position_});
      nest.value = substitute(nest.value, {{sum, load(filter->output, {nest.offset})}});
    }
    for (ByteFilter::Line& line : filter->lines) line.start = in_tile(filter->image, line.start);
    filter->output_offset = in_tile(filter->output, filter->line * filter->width * filter->channels);
    body_.actions.emplace_back(*std::move(filter));
    if (!is_all) add_nest(nest);
    return true;
  }

  void add_nest(const Nest& nest) {
    NestPlanner planner(around_.scheduling, nest.output);
    std::optional<Lines> lines = find_lines(nest);
    if (!lines) {
      for (LoopNest& loops : part_of(nest, tile_, planner)) body_.actions.emplace_back(std::move(loops));
      return;
    }
    LineWalk& walk = lines->walk;
    Tile inner =
        walk.run = {new_dim(DimKind::counter, walk.width - 1), new_dim(DimKind::counter, walk.width)};
    const bool has_border = lines->inner.value != lines->border.value;
    if (has_border && shares_loads(lines->inner, 0)) {
      walk.shortest_inner = tuned::group_size;
      walk.excess = new_dim(DimKind::counter, walk.width);
      inner.count = walk.excess + walk.shortest_inner;
    }
    walk.inner = part_of(lines->inner, inner, planner);
    if (has_border) walk.border = part_of(lines->border, walk.run, planner);
    body_.actions.emplace_back(std::move(walk));
  }

  std::vector<LoopNest> part_of(Nest nest, const Tile& rows, NestPlanner& planner) const {
    nest.restrict_axis(0, rows.first, rows.count);
    nest.offset = in_tile(nest.output, nest.offset);
    nest.value = rewrite(nest.value, [&](Expr node) {
      return node.op() == Op::load
                 ? load(node->buffer, {in_tile(node->buffer, node.operand(1))}, node.operand(0))
                 : node;
    });
    std::vector<LoopNest> pieces;
    for (const Nest& piece : simple_pieces(nest)) pieces.push_back(planner.plan(piece));
    return pieces;
  }

  Expr in_tile(const Buffer* buffer, Expr offset) const {
    const auto found = skipped_.find(buffer);
    return found == skipped_.end() ? offset : offset - found->second;
  }

  const Kernel& kernel_;
  Tile tile_;
  std::int64_t tile_rows_;
  const Surroundings& around_;
  std::size_t position_ = 0;
  TileBody body_;
  std::vector<TileBuffer> buffers_;
  std::unordered_map<const Buffer*, Expr> skipped_;  ///< Of each local, the elements before the tile.
};

}  // namespace

TileBody plan_column_lanes(const Kernel& kernel, const TileLoop& loop, const std::vector<Packing>& packings,
                           bool has_few_rows, const Surroundings& around) {
  return ColumnLanes(kernel, loop, around).plan(packings, has_few_rows);
}

}  // namespace onnx2cpp::codegen::cpu
