#include <algorithm>
#include <unordered_set>
#include <utility>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/schedule/cuda/kernel_plan.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"
#include "runtime/cuda/system_memory.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using onnx2cpp_runtime::cuda::padded;
using onnx2cpp_runtime::cuda::pieces;
using std::int64_t;

int64_t weights_of(const ir::MatMul& product) { return estimate(product.depth * product.columns); }

int64_t weights_of(const GpuKernel& plan) {
  int64_t weights = 0;
  for (const ir::Step& stage : plan.stages) {
    if (const auto* product = stage.as<ir::MatMul>()) weights += weights_of(*product);
  }
  return weights;
}

bool can_chain(const ir::Step& stage, ir::Expr rows, const Scheduling& scheduling) {
  if (const auto* product = stage.as<ir::MatMul>()) {
    return !scheduling.suits_library(*product) && has_packed_right(*product) && product->rows == rows &&
           product->rows_per_matrix == rows && weights_of(*product) <= tuned::most_chained_weights;
  }
  if (shape_of(stage) == nullptr) return false;
  const int64_t width = row_width(stage).as_int().value_or(0);
  return width > 0 && width < (1 << 24);
}

ir::Step copy_of(const ir::Buffer* target, const ir::Buffer* source, const ir::Shape& shape) {
  return {ir::Map{target, shape, ir::load(source, {ir::linearize(ir::indices(shape), shape)})}, {}};
}

// Products read locals alone. And what one stage hands to another stays in the tile, even if it also leaves
// it.
GpuKernel with_local_operands(const ir::Kernel& kernel) {
  GpuKernel plan{.rows = kernel.rows};
  const auto new_local = [&](const ir::Buffer* like, ir::Expr width) {
    const ir::Buffer* local =
        ir::new_buffer(ir::Role::temporary, like->type, {kernel.rows, width}, like->name);
    plan.locals[local].width = *width.as_int();
    return local;
  };
  Renaming kept;
  for (auto next = kernel.stages.begin(); next != kernel.stages.end(); ++next) {
    const ir::Buffer* output = output_of(*next);
    const auto reads_output = [&](const ir::Step& later) { return reads(later, output); };
    if (std::count(kernel.locals.begin(), kernel.locals.end(), output) != 0) {
      plan.locals[output].width = *row_width(*next).as_int();
    } else if (output->role == ir::Role::temporary &&
               std::any_of(next + 1, kernel.stages.end(), reads_output)) {
      kept[output] = new_local(output, row_width(*next));
    }
    ir::Step stage = *next;
    rename_buffers(stage, kept);
    if (auto* product = stage.as<ir::MatMul>(); product != nullptr && !plan.locals.contains(product->left)) {
      const ir::Buffer* left = new_local(product->left, product->depth);
      plan.stages.push_back(copy_of(left, std::exchange(product->left, left), left->shape));
    }
    plan.stages.push_back(std::move(stage));
    if (kept.contains(output)) plan.stages.push_back(copy_of(output, kept[output], kept[output]->shape));
  }
  return plan;
}

int64_t exchange_bytes(const GpuKernel& plan) {
  int64_t bytes = 0;
  for (std::size_t stage = 0; plan.allows_half && stage < plan.stages.size(); ++stage) {
    const auto* first = plan.stages[stage].as<ir::MatMul>();
    if (first == nullptr) continue;
    stage = plan.end_of_run(stage);
    const int64_t columns = *row_width(plan.stages[stage]).as_int();
    bytes = std::max(bytes, 16 * ((pieces(*first->depth.as_int(), 8) | 1) + (pieces(columns, 4) | 1)));
  }
  return bytes;
}

// Four for each 16 by 16 of the weights, and four for each 8 of the bias.
int64_t fragment_registers(const GpuKernel& plan) {
  int64_t registers = 0;
  for (const ir::Step& stage : plan.stages) {
    const auto* product = stage.as<ir::MatMul>();
    if (product == nullptr) continue;
    const int64_t columns = *product->columns.as_int();
    registers += 4 * (pieces(*product->depth.as_int(), 16) * pieces(columns, 16) + pieces(columns, 8));
  }
  return registers;
}

// Empty unless a row fits a thread.
std::optional<int64_t> row_instructions(const GpuKernel& plan) {
  if (plan.stages.size() < 2) return std::nullopt;
  int64_t instructions = 0;
  for (std::size_t position = 0; position < plan.stages.size(); ++position) {
    const ir::Step& stage = plan.stages[position];
    const auto* product = stage.as<ir::MatMul>();
    const int64_t width = *row_width(stage).as_int();
    // A wide row in global memory is better read and written by neighbouring threads.
    const int64_t widest = product != nullptr && plan.end_of_run(position) != position
                               ? 2 * tuned::widest_thread_row
                           : plan.locals.contains(output_of(stage)) ? tuned::widest_thread_row
                                                                    : tuned::widest_thread_row / 4;
    if (width > widest) return std::nullopt;
    if (product != nullptr) {
      instructions += weights_of(*product) / (plan.allows_half ? 16 : 1);
      continue;
    }
    const auto* reduce = stage.as<ir::Reduce>();
    const auto terms = reduce == nullptr ? 1 : ir::product(reduce->reduced).as_int();
    if (!terms || *terms > tuned::widest_thread_row) return std::nullopt;
    instructions += width * *terms * std::ssize(ir::post_order(ir::expressions_of(stage))) / 2;
  }
  return instructions <= tuned::most_row_instructions ? std::optional(instructions) : std::nullopt;
}

// Strides are odd multiples of 16 bytes, which spreads the rows of a product's operand over the banks.
void choose_strides(GpuKernel& plan) {
  for (auto& [buffer, local] : plan.locals) {
    bool is_operand = false;
    bool is_half_operand = false;
    local.is_half = true;
    for (const ir::Step& stage : plan.stages) {
      if (!reads(stage, buffer)) continue;
      const auto* product = stage.as<ir::MatMul>();
      const bool reads_half = product != nullptr && plan.uses_half(*product);
      is_operand = is_operand || product != nullptr;
      is_half_operand = is_half_operand || reads_half;
      local.is_half = local.is_half && reads_half;
    }
    local.is_half = local.is_half && is_half_operand;
    local.stride = is_half_operand ? padded(local.width, 16) + 8
                   : is_operand    ? padded(local.width, 4) | 4
                                   : local.width;
  }
}

// Each local takes the lowest gap among those that are still to be read.
int64_t place_locals(GpuKernel& plan) {
  struct Held {
    int64_t begin;
    int64_t end;
    std::size_t last_reader;
  };
  std::unordered_map<const ir::Buffer*, std::size_t> last_readers;
  for (std::size_t stage = 0; stage < plan.stages.size(); ++stage) {
    for (const ir::Buffer* buffer : ir::reads_of(plan.stages[stage])) last_readers[buffer] = stage;
  }
  std::vector<Held> held;
  std::unordered_set<const ir::Buffer*> placed;
  int64_t total = 0;
  for (std::size_t stage = 0; stage < plan.stages.size(); ++stage) {
    const ir::Buffer* output = output_of(plan.stages[stage]);
    if (!plan.locals.contains(output) || !placed.insert(output).second) continue;
    Local& local = plan.locals.at(output);
    const auto element_bytes = static_cast<int64_t>(local.is_half ? 2 : byte_size(output->type));
    const int64_t bytes = local.bytes = padded(plan.tile_rows * local.stride * element_bytes, 16);
    std::erase_if(held, [&](const Held& other) { return other.last_reader < plan.level_start(stage); });
    local.offset = 0;
    auto next = held.begin();
    for (; next != held.end() && next->begin < local.offset + bytes; ++next) local.offset = next->end;
    held.insert(next, {local.offset, local.offset + bytes, last_readers[output]});
    total = std::max(total, local.offset + bytes);
  }
  return total;
}

// A stencil's loads and its product overlap where two blocks share a multiprocessor. That is worth reading
// light weights twice as often.
int64_t product_tile_rows(const GpuKernel& plan) {
  const auto* head = plan.stages.front().as<ir::Map>();
  const bool has_stencil =
      head != nullptr && std::ssize(ir::find_all(head->value, ir::Op::load)) >= tuned::fewest_stencil_loads;
  return has_stencil && weights_of(plan) <= tuned::most_lone_weights ? tuned::product_tile_rows / 2
                                                                     : tuned::product_tile_rows;
}

// A larger tile reads the weights less often, and a smaller one gives more blocks.
int64_t preferred_tile_rows(const GpuKernel& plan, bool is_in_region, int64_t blocks) {
  const int64_t weights = weights_of(plan);
  int64_t widest = 1;
  for (const ir::Step& stage : plan.stages) {
    const auto* reduce = stage.as<ir::Reduce>();
    const int64_t terms = reduce == nullptr ? 1 : estimate(ir::product(reduce->reduced));
    widest = std::max(widest, *row_width(stage).as_int() * std::min<int64_t>(terms, 1 << 20));
  }
  int64_t rows =
      weights > 0
          ? product_tile_rows(plan)
          : power_of_two_within(std::min<int64_t>(tuned::tile_elements / widest, tuned::usual_threads));
  if (const auto known = likely(plan.rows)) {
    const int64_t fewest = plan.allows_half && weights > 0 && *known >= 16 ? 16 : 1;
    const int64_t share = is_in_region || *known * (widest + weights / 64) <= tuned::small_work
                              ? 2 * *known - 1
                              : (2 * *known - 1) / blocks;
    rows = std::min(rows, std::max(fewest, power_of_two_within(share)));
  }
  return rows;
}

// Wide blocks leave no room for the next launch's to start early, so a product's long left side doesn't
// count.
int threads_for_tiles(const GpuKernel& plan) {
  const bool has_product = weights_of(plan) > 0;
  int64_t widest = 1;
  for (const ir::Step& stage : plan.stages) {
    if (!has_product || stage.as<ir::MatMul>() != nullptr)
      widest = std::max(widest, *row_width(stage).as_int());
  }
  return widest * plan.tile_rows > tuned::small_work || widest >= tuned::usual_threads ? tuned::wide_threads
                                                                                       : tuned::usual_threads;
}

int64_t choose_tile_rows(const GpuKernel& plan, int64_t usual, const Chooser& chooser) {
  const int64_t most = weights_of(plan) > 0 ? 4 * tuned::product_tile_rows : tuned::usual_threads;
  return chooser.choose(plan.subject, Knob::tile_rows, usual,
                        doublings(1, std::min(most, 2 * std::min(plan.rows->high, most) - 1)));
}

int choose_threads(const GpuKernel& plan, int usual, const Chooser& chooser) {
  return static_cast<int>(
      chooser.choose(plan.subject, Knob::threads, usual, doublings(64, tuned::wide_threads)));
}

// With the most rows, up to a limit, that shared memory has room for.
std::optional<GpuKernel> with_tiles(GpuKernel plan, int64_t most_rows) {
  plan.form = Form::tiles;
  for (plan.tile_rows = most_rows; plan.tile_rows > 0; plan.tile_rows /= 2) {
    choose_strides(plan);
    plan.shared_bytes = place_locals(plan);
    plan.threads = threads_for_tiles(plan);
    if (plan.shared_bytes <= tuned::most_shared_bytes) return plan;
  }
  return std::nullopt;
}

// Stages of one row are too small for a block, so those that don't depend on each other run side by side.
GpuKernel in_levels(GpuKernel plan) {
  std::vector<std::size_t> levels(plan.stages.size());
  for (std::size_t stage = 0; stage < levels.size(); ++stage) {
    const ir::Step& later = plan.stages[stage];
    for (std::size_t other = 0; other < stage; ++other) {
      const ir::Step& earlier = plan.stages[other];
      if (reads(later, output_of(earlier)) || reads(earlier, output_of(later)) ||
          output_of(earlier) == output_of(later))
        levels[stage] = std::max(levels[stage], levels[other] + 1);
    }
  }
  std::vector<ir::Step> stages;
  for (std::size_t level = 0; stages.size() < levels.size(); ++level) {
    const std::size_t start = stages.size();
    for (std::size_t stage = 0; stage < levels.size(); ++stage) {
      if (levels[stage] == level) stages.push_back(std::move(plan.stages[stage]));
    }
    plan.level_starts.resize(stages.size(), start);
  }
  plan.stages = std::move(stages);
  return plan;
}

// While a call's rows are few, small tiles of the chain spread them over the whole GPU.
void add_small_variant(GpuKernel& plan, const GpuKernel& chain, int64_t tile_rows, int64_t most_rows,
                       const Chooser& chooser) {
  if (plan.tile_rows <= tile_rows || likely(plan.rows) || !plan.rows.is_entry_size() ||
      typical(plan.rows, 1) > static_cast<double>(most_rows) ||
      !chooser.decide(plan.subject, Knob::small_variant, true))
    return;
  GpuKernel small = with_tiles(chain, tile_rows).value();
  small.threads = plan.threads;
  plan.small = std::make_shared<GpuKernel>(std::move(small));
  plan.is_small = plan.rows <= most_rows;
}

// Where a batch is free and an image is not, the batch is most often 1.
void add_variant_for_few_rows(GpuKernel& plan, const GpuKernel& chain, int64_t blocks,
                              const Chooser& chooser) {
  const auto fewest = static_cast<int64_t>(std::min(typical(plan.rows, 1), 0x1p40));
  const int64_t rows = fewest >= tuned::fewest_image_rows ? power_of_two_within((2 * fewest - 1) / blocks)
                                                          : tuned::small_tile_rows;
  const int64_t tiles = std::min(plan.tile_rows / 2 / rows, tuned::most_small_tiles);
  add_small_variant(plan, chain, rows, tiles * rows * blocks, chooser);
}

// A thread's row takes as long as its instructions do, however few the rows.
std::optional<GpuKernel> with_thread_rows(const GpuKernel& chain, int64_t blocks, const Chooser& chooser,
                                          int region_threads) {
  const std::optional<int64_t> instructions = row_instructions(chain);
  if (!instructions || exchange_bytes(chain) * region_threads > tuned::most_shared_bytes) return std::nullopt;
  const bool is_long =
      region_threads == 0 && !chain.allows_half && *instructions > tuned::long_row_instructions;
  const int64_t fewest_rows = is_long ? tuned::fewest_thread_rows * blocks : tuned::fewest_thread_rows;
  if (!chooser.decide(chain.subject, Knob::thread_rows,
                      likely(chain.rows).value_or(INT64_MAX) >= fewest_rows))
    return std::nullopt;
  GpuKernel plan = chain;
  plan.form = Form::rows;
  plan.exchange_bytes = exchange_bytes(plan);
  plan.holds_weights = fragment_registers(plan) <= tuned::most_fragment_registers;
  const int usual = threads_for_rows(plan, is_long ? tuned::usual_threads : tuned::row_threads);
  plan.tile_rows = plan.threads =
      region_threads != 0
          ? region_threads
          : static_cast<int>(chooser.choose(plan.subject, Knob::threads, usual,
                                            doublings(32, threads_for_rows(plan, tuned::usual_threads))));
  if (is_long) add_small_variant(plan, chain, tuned::product_tile_rows / 2, fewest_rows, chooser);
  return plan;
}

// The state stays in the tile from before the first iteration until after the last.
GpuKernel with_local_state(ir::Kernel body, const ir::Loop& loop) {
  Renaming state;
  std::vector<ir::Step> before;
  std::vector<ir::Step> after;
  for (const ir::Step& stage : body.stages) {
    const ir::Buffer* output = output_of(stage);
    if (stage.as<ir::Scatter>() != nullptr || output->role == ir::Role::temporary || state.contains(output))
      continue;
    const ir::Shape shape{body.rows, row_width(stage)};
    const ir::Buffer* local = state[output] =
        ir::new_buffer(ir::Role::variable, output->type, shape, output->name);
    body.locals.push_back(local);
    before.push_back(copy_of(local, output, shape));
    after.push_back(copy_of(output, local, shape));
  }
  for (ir::Step& stage : body.stages) rename_buffers(stage, state);
  body.stages.insert(body.stages.begin(), before.begin(), before.end());
  body.stages.insert(body.stages.end(), after.begin(), after.end());
  GpuKernel plan = with_local_operands(body);
  plan.recurrence = {loop.counter, loop.trips, before.size(), plan.stages.size() - after.size()};
  return plan;
}

bool can_chain(const ir::Kernel& kernel, const Scheduling& scheduling) {
  return std::all_of(kernel.stages.begin(), kernel.stages.end(),
                     [&](const ir::Step& stage) { return can_chain(stage, kernel.rows, scheduling); });
}

}  // namespace

int threads_for_rows(const GpuKernel& plan, int wanted) {
  const int64_t room = tuned::most_shared_bytes / std::max<int64_t>(plan.exchange_bytes, 1);
  return static_cast<int>(power_of_two_within(std::min<int64_t>(room, wanted)));
}

std::optional<GpuKernel> plan_chain(const ir::Kernel& kernel, const Scheduling& scheduling,
                                    int region_threads) {
  const bool is_in_region = region_threads != 0;
  if (!can_chain(kernel, scheduling) || kernel.stages.front().as<ir::Scatter>() != nullptr)
    return std::nullopt;
  GpuKernel chain = with_local_operands(kernel);
  chain.subject = subject_of(kernel);
  chain.allows_half = scheduling.options.precision == Precision::fp16;
  const Chooser& chooser = scheduling.chooser;
  const int64_t blocks = scheduling.target.gpu.blocks();
  if (auto rows = with_thread_rows(chain, blocks, chooser, region_threads)) return rows;
  std::optional<GpuKernel> plan = chain.rows.is(1) ? with_tiles(in_levels(chain), 1) : std::nullopt;
  if (!plan)
    plan =
        with_tiles(chain, choose_tile_rows(chain, preferred_tile_rows(chain, is_in_region, blocks), chooser));
  if (!plan) return std::nullopt;
  plan->threads = is_in_region ? region_threads : choose_threads(*plan, plan->threads, chooser);
  // The tensor cores take no fewer than 16 rows.
  if (!is_in_region && !plan->allows_half && weights_of(*plan) >= tuned::small_work)
    add_variant_for_few_rows(*plan, chain, blocks, chooser);
  return plan;
}

// Each iteration waits for the one before, so a block takes as few rows as it can.
std::optional<GpuKernel> plan_recurrence(const ir::Loop& loop, const Scheduling& scheduling) {
  const std::optional<ir::Kernel> body = body_by_rows(loop);
  if (!body || !can_chain(*body, scheduling)) return std::nullopt;
  GpuKernel chain = with_local_state(*body, loop);
  chain.subject = subject_of(*body);
  chain.allows_half = scheduling.options.precision == Precision::fp16;
  const Chooser& chooser = scheduling.chooser;
  const int64_t blocks = scheduling.target.gpu.blocks();
  const int64_t rows = likely(body->rows).value_or(tuned::product_tile_rows / 2 * blocks);
  const int64_t usual_rows = power_of_two_within(std::min((2 * rows - 1) / blocks, tuned::product_tile_rows));
  std::optional<GpuKernel> plan = with_tiles(chain, choose_tile_rows(chain, usual_rows, chooser));
  if (!plan || !chooser.decide(chain.subject, Knob::recurrent, true)) return std::nullopt;
  plan->threads = choose_threads(
      *plan, weights_of(*plan) >= tuned::heavy_cell_weights ? tuned::wide_threads : plan->threads, chooser);
  add_small_variant(*plan, chain, 1, tuned::small_tile_rows * blocks, chooser);
  return plan;
}

}  // namespace onnx2cpp::codegen::cuda
