#include "codegen/schedule/cpu/scheduler.hpp"

#include <algorithm>
#include <cmath>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/schedule/cpu/across_kernels.hpp"
#include "codegen/schedule/cpu/byte_filters.hpp"
#include "codegen/schedule/cpu/loop_nests.hpp"
#include "codegen/schedule/cpu/order.hpp"
#include "codegen/schedule/cpu/pairing.hpp"
#include "codegen/schedule/cpu/stored_bytes.hpp"
#include "codegen/schedule/cpu/tiles.hpp"
#include "codegen/schedule/fusion.hpp"
#include "codegen/schedule/operands.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/custom_call.hpp"
#include "rmodel/ir/index_math.hpp"
#include "runtime/cpu/winograd_points.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

using layout::block_rows;

double weight_bytes_of(const Kernel& kernel) {
  double bytes = 0;
  for (const Step& stage : kernel.stages) {
    if (const auto* product = stage.as<MatMul>())
      bytes += static_cast<double>(byte_size(product->left->type)) * typical(product->depth) *
               typical(product->columns);
  }
  return bytes;
}

// Such weights are read again for every tile, and by every thread.
bool is_heavy(const Kernel& kernel, const CpuTarget& target) {
  return weight_bytes_of(kernel) > static_cast<double>(target.second_level_bytes) / 2;
}

// A short run of a line goes the way of its border, where a long window's terms come in another order.
bool depends_on_tiles(const TileBody& body) {
  return body.padded_rows.defined() || std::ranges::any_of(body.actions, [](const auto& action) {
           const auto* walk = std::get_if<LineWalk>(&action);
           return walk != nullptr && walk->shortest_inner > 0 && !walk->inner.empty() &&
                  !walk->inner.front().reduced.empty();
         });
}

// A tile's rows should stay in the first-level cache. But heavy weights want more rows.
std::int64_t usual_tile_rows(const Kernel& kernel, const CpuTarget& target) {
  double row_bytes = 1;
  for (const Step& stage : kernel.stages) {
    const auto* product = stage.as<MatMul>();
    const double written = sizeof(float) * typical(row_width(stage));
    if (product == nullptr) {
      row_bytes = std::max(row_bytes, 2 * written);
      continue;
    }
    const auto factor_bytes = static_cast<double>(byte_size(product->left->type));
    row_bytes = std::max(row_bytes, written + factor_bytes * typical(product->depth) /
                                                  (product->view ? tuned::view_sharing : 1));
  }
  const auto second_level = static_cast<double>(target.second_level_bytes);
  const double room = is_heavy(kernel, target)
                          ? tuned::cache_share_of_heavy_tile * second_level
                          : tuned::cache_share_of_tile * static_cast<double>(target.first_level_bytes);
  const auto fitting = static_cast<std::int64_t>(room / row_bytes);
  std::int64_t rows = fitting >= layout::most_lanes ? fitting - fitting % layout::most_lanes
                                                    : std::max<std::int64_t>(fitting, 1);
  if (kernel.stages.size() == 1) rows = std::max(rows, tuned::stencil_tile_blocks * block_rows);
  if (weight_bytes_of(kernel) > 0)
    rows = block_rows * std::clamp<std::int64_t>(fitting / block_rows, 1, tuned::most_tile_blocks);
  const std::int64_t all = kernel.rows.as_int().value_or(INT64_MAX);
  return all <= rows + rows / 2 ? std::max<std::int64_t>(all, 1) : rows;
}

TileLoop tiles_of(Expr rows, std::int64_t tile_rows, Expr work_per_row, std::int64_t fewest_divided = 0) {
  const bool may_be_divided = fewest_divided > 0 && rows->high >= fewest_divided &&
                              typical(rows) * typical(work_per_row) >= layout::least_shared_work;
  const bool is_one = rows.is_constant() && rows->high <= tile_rows && !may_be_divided;
  return {.rows = rows,
          .tile_rows = tile_rows,
          .work_per_row = work_per_row,
          .tile = is_one ? Tile{0, rows}
                         : Tile{new_dim(DimKind::counter, rows - 1), new_dim(DimKind::counter, tile_rows)},
          .fewest_divided = fewest_divided};
}

// A stencil by itself is walked like one that feeds a product: with its pixels as rows.
std::optional<Kernel> over_pixels(const Step& stage) {
  const Shape& shape = *shape_of(stage);
  if (stage.as<Scatter>() != nullptr || shape.size() < 3 ||
      typical(shape.back()) < tuned::fewest_product_columns ||
      !(shares_loads(nest_of(stage), shape.size() - 2) || byte_filter_fill(stage) >= tuned::least_byte_fill))
    return std::nullopt;
  const Expr pixels = product({shape.begin(), shape.end() - 1});
  return Kernel{pixels, {with_rows(stage, pixels).value()}};
}

class KernelPlanner {
 public:
  KernelPlanner(const Scheduling& scheduling, const Program& program, OutputParts& output_parts)
      : scheduling_(scheduling),
        output_parts_(output_parts),
        chooser_(scheduling.chooser),
        around_{scheduling, true} {
    std::int64_t products = 0;
    for_each_step(program.body, [&](const Step& step) {
      const auto* product = step.as<MatMul>();
      if (product == nullptr) return;
      around_.may_inline_products = ++products <= tuned::most_inlined_products;
      if (scheduling.suits_library(*product)) {
        loners_.emplace(product->output, "a product for the BLAS library");
      } else if (std::optional<Pairing> pairing = pairing_of(*product, scheduling)) {
        pairings_.emplace(product->output, *std::move(pairing));
        loners_.emplace(product->output, "a convolution by Winograd's method");
      }
    });
  }

  const Loners& loners() const { return loners_; }

  void plan(const Block& block, Schedule& schedule) {
    for (const Step& step : block.steps) {
      if (const auto* kernel = step.as<Kernel>()) {
        schedule.cpu_kernels.emplace(&step, plan(*kernel));
        for (const Buffer* buffer : reads_of(step))
          around_.weight_bytes += buffer->data ? buffer->data->bytes().size() : 0;
      }
      const Expr outer = around_.counter;
      if (const auto* loop = step.as<Loop>()) around_.counter = loop->counter;
      for (const Block* inner : blocks_of(step)) plan(*inner, schedule);
      around_.counter = outer;
    }
  }

 private:
  CpuKernel plan(const Kernel& kernel) const {
    const Step& first = kernel.stages[0];
    const auto* product = first.as<MatMul>();
    CpuKernel plan;
    plan.is_for_library = product != nullptr && scheduling_.suits_library(*product);
    if (custom_call_of(first) != nullptr ||
        (plan.is_for_library && scheduling_.options.gemm == Gemm::library))
      return plan;
    if (const auto* call = first.as<Call>()) {
      Expr work = 0;
      for (const Buffer* buffer : call->inputs)
        work = work +
               exact_quotient(ir::product(buffer->shape), call->tasks).value_or(ir::product(buffer->shape)) *
                   tuned::routine_work;
      if (!work.is_entry_size()) work = static_cast<std::int64_t>(tuned::task_work);
      plan.loops.push_back(tiles_of(call->tasks, 1, work));
    } else if (product != nullptr && pairings_.contains(product->output)) {
      plan_winograd(*product, plan);
    } else if (product != nullptr || kernel.stages.size() > 1) {
      plan_chain(kernel, plan);
    } else if (const std::optional<Kernel> stencil = over_pixels(first)) {
      plan_chain(*stencil, plan);
    } else {
      plan_lone_nest(first, plan);
    }
    return plan;
  }

  std::int64_t choose_tile_rows(const Buffer* result, Expr rows, std::int64_t usual) const {
    std::vector<std::int64_t> others = doublings(block_rows / 4, tuned::largest_searched_tile);
    for (std::int64_t& other : others) other = std::clamp<std::int64_t>(rows->high, 1, other);
    return chooser_.choose(result, Knob::tile_rows, usual, others);
  }

  void plan_winograd(const MatMul& convolution, CpuKernel& plan) const {
    const Pairing& pairing = *(plan.pairing = pairings_.at(convolution.output));
    const std::int64_t columns = *convolution.columns.as_int();
    const Expr patches = product(pairing.patches);
    const std::int64_t depth = pairing.channels * layout::term_count(pairing.axes.back().taps, 0);
    const std::int64_t tile = choose_tile_rows(convolution.output, patches,
                                               patches->high <= 2 * block_rows ? patches->high : block_rows);
    plan.loops.push_back(tiles_of(patches, tile, pairing.points * depth * columns,
                                  std::min(tuned::fewest_divided_rows, tile + 1)));
    plan.scratch_bytes =
        pairing.points * byte_size(DType::float32) *
        (layout::point_pitch(tile, depth) + layout::point_pitch(tile, layout::whole_panels(columns)));
  }

  void plan_packing(const MatMul& product, CpuKernel& plan) const {
    const std::optional<Expr> matrices = exact_quotient(product.rows, product.rows_per_matrix);
    const Expr is_worthwhile =
        product.rows_per_matrix >=
        (product.is_right_transposed ? layout::fewest_block_rows : tuned::fewest_packing_rows);
    const bool is_large = typical(product.columns) >= tuned::fewest_packed_columns &&
                          typical(product.depth) >= tuned::fewest_packed_terms &&
                          typical(product.rows_per_matrix) >= tuned::library_rows;
    if (product.right->data || !matrices || is_worthwhile.is(0) ||
        !(product.is_right_transposed || chooser_.decide(product.output, Knob::packs, is_large)))
      return;
    const Shape shape{*matrices, ceil_div(product.columns, layout::panel_width), product.depth,
                      layout::panel_width};
    plan.packings.push_back(
        {&product, new_buffer(Role::temporary, DType::float32, shape, product.right->name + " panels"),
         is_worthwhile});
  }

  void plan_chain(const Kernel& kernel, CpuKernel& plan) const {
    const Buffer* result = subject_of(kernel);
    const std::optional<bool> is_narrow =
        around_.may_inline_products ? suits_row_lanes(kernel) : std::nullopt;
    const bool has_row_lanes = is_narrow && chooser_.decide(result, Knob::row_lanes, *is_narrow);
    const std::int64_t tile_rows =
        has_row_lanes
            ? layout::lane_tile_rows
            : choose_tile_rows(result, kernel.rows, usual_tile_rows(kernel, scheduling_.target.cpu));
    Expr work = 0;
    for (const Step& stage : kernel.stages) {
      work = work + work_per_row(stage);
      if (const auto* product = stage.as<MatMul>()) plan_packing(*product, plan);
    }
    TileLoop& loop = plan.loops.emplace_back(tiles_of(
        kernel.rows, tile_rows, work,
        has_row_lanes                              ? 0
        : is_heavy(kernel, scheduling_.target.cpu) ? tile_rows + 1
                                                   : std::min(tuned::fewest_divided_rows, tile_rows + 1)));
    loop.body = has_row_lanes ? plan_row_lanes(kernel, loop.tile, scheduling_)
                              : plan_column_lanes(kernel, loop, plan.packings,
                                                  around_.may_inline_products && tile_rows == 1, around_);
    plan.scratch_bytes = loop.body.scratch_bytes;
    if (depends_on_tiles(loop.body)) loop.fewest_divided = 0;
    plan.takes_any_rows =
        !has_row_lanes && !loop.tile.first.is(0) && plan.packings.empty() && !plan.is_for_library;
    if (!has_row_lanes || kernel.rows.is_constant()) return;
    loop.few_rows_body = plan_column_lanes(kernel, loop, plan.packings, true, around_);
    plan.scratch_bytes = max(plan.scratch_bytes, loop.few_rows_body->scratch_bytes);
  }

  // Whether the piece only copies a whole temporary to an output, where that is now computed.
  bool place_in_output(const Nest& piece) const {
    const Expr value = piece.value;
    if (piece.output->role != Role::output || piece.is_scatter || piece.all_extents().size() != 1 ||
        piece.shape.size() != 1 || value.op() != Op::load || !value.operand(0).is(1) ||
        value->buffer->role != Role::temporary)
      return false;
    const Expr element = index(0, piece.shape[0]);
    const Expr offset = piece.offset - element;
    return offset_of(value) == element && product(value->buffer->shape) == piece.shape[0] &&
           offset.is_entry_size() && std::ranges::all_of(piece.output->shape, &Expr::is_entry_size) &&
           piece.shape[0].is_entry_size() &&
           output_parts_.emplace(value->buffer, OutputPart{piece.output, offset}).second;
  }

  // Threads share the outermost axis of a large nest, and the next too, since a free batch is often 1.
  void plan_lone_nest(const Step& stage, CpuKernel& plan) const {
    NestPlanner planner(scheduling_, output_of(stage));
    const CpuTarget& target = scheduling_.target.cpu;
    for (Nest& piece : simple_pieces(nest_of(stage))) {
      if (place_in_output(piece)) continue;
      const auto row_elements = [&](std::ptrdiff_t axes) {
        const Shape extents = piece.all_extents();
        return product({extents.begin() + axes, extents.end()});
      };
      if (piece.is_scatter || piece.shape[0].is(1) ||
          typical(piece.all_extents()) * static_cast<double>(element_work(piece.value)) <
              layout::least_shared_work) {
        plan.loops.push_back(tiles_of(1, 1, 0));
      } else {
        const std::size_t lane_axis = cheapest_lane_axis(piece, target).value_or(0);
        if (piece.shape.size() > 2 && !piece.shape[0].is_constant() && piece.shape[0]->low >= 0 &&
            piece.shape[1]->low >= 0 && typical(row_elements(2)) >= tuned::narrowest_flattened_row &&
            lane_axis >= 2 &&
            (lane_axis >= piece.shape.size() || !transposed_axis(piece, lane_axis, target)) &&
            !shares_loads(piece, 1))
          piece = merged_at(piece, 0);
        const Expr row_work = row_elements(1) * element_work(piece.value);
        const std::int64_t least = cheapest_lane_axis(piece, target) == 0 ? tuned::least_lane_tile : 1;
        const auto tile_rows = static_cast<std::int64_t>(std::ceil(tuned::task_work / typical(row_work) /
                                                                   static_cast<double>(least))) *
                               least;
        const Tile& tile = plan.loops.emplace_back(tiles_of(piece.shape[0], tile_rows, row_work)).tile;
        piece.restrict_axis(0, tile.first, tile.count);
      }
      plan.loops.back().body.actions.emplace_back(planner.plan(piece));
    }
  }

  const Scheduling& scheduling_;
  OutputParts& output_parts_;
  const Chooser& chooser_;
  Surroundings around_;
  Loners loners_;
  std::unordered_map<const Buffer*, Pairing> pairings_;  ///< By the product's output.
};

}  // namespace

Schedule schedule(Program program, Scheduling scheduling) {
  store_operands(program, scheduling);
  join_channel_groups(program);
  store_bytes(program);
  scheduling.chooser.number_steps(program);
  read_right_sides_in_place(program, scheduling);
  multiply_before_gathers(program, scheduling);
  scheduling.chooser.number_steps(program);
  merge_loops(program, scheduling);
  hoist_right_sides(program);
  MemoryDemands demands{.runs_in_turn = true};
  KernelPlanner planner(scheduling, program, demands.output_parts);
  fuse_rows(program, scheduling, planner.loners());
  Schedule schedule(std::move(program));
  plan_branches(schedule, demands);
  planner.plan(schedule.program.body, schedule);
  plan_sweeps(schedule, scheduling, demands);
  plan_flushing(schedule);
  for (const auto& [step, kernel] : schedule.cpu_kernels) {
    for (const Packing& packing : kernel.packings) demands.workspaces[step].push_back(packing.panels);
  }
  schedule.memory = plan_memory(schedule.program, demands);
  return schedule;
}

}  // namespace onnx2cpp::codegen::cpu
