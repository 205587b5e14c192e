#include "codegen/cuda/kernel_plan.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "codegen/cuda/scatter_plan.hpp"
#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/passes/limits.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"
#include "rmodel/support/fail.hpp"
#include "runtime/cuda/system_memory.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using onnx2cpp_runtime::cuda::padded;
using std::int64_t;

constexpr int64_t typical_dimension = 256;
constexpr int64_t typical_blocks = 128;
// With a row server's scratch space this stays within the 64 KB that every GPU gives a block.
constexpr int64_t most_shared_bytes = 44 << 10;
constexpr int64_t most_chained_weights = 1 << 18;
constexpr int64_t widest_thread_row = 64;
constexpr int64_t most_row_instructions = 6000;
// What one block does in about the time of a launch.
constexpr int64_t small_work = 2048;

int64_t power_of_two_within(int64_t limit) {
  return static_cast<int64_t>(std::bit_floor(static_cast<std::uint64_t>(std::max<int64_t>(limit, 1))));
}

int64_t weights_of(const ir::MatMul& product) { return estimate(product.depth * product.columns); }

bool can_chain(const ir::Step& stage, ir::Expr rows, const Options& options) {
  if (const auto* product = stage.as<ir::MatMul>()) {
    return !is_for_library(*product, options) && has_packed_right(*product) && product->rows == rows &&
           product->rows_per_matrix == rows && weights_of(*product) <= most_chained_weights;
  }
  if (stage.as<ir::Map>() == nullptr && stage.as<ir::Reduce>() == nullptr) return false;
  const int64_t width = row_width(stage).as_int().value_or(0);
  return width > 0 && width < (1 << 24);
}

ir::Step copy_of(const ir::Buffer* target, const ir::Buffer* source, const ir::Shape& shape) {
  return {ir::Map{target, shape, ir::load(source, {ir::linearize(ir::indices(shape), shape)})}, {}};
}

// Products read locals alone. And what one stage hands to another stays in the tile, even if it also leaves
// it.
KernelPlan with_local_operands(const ir::Kernel& kernel) {
  KernelPlan plan{.rows = kernel.rows};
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

bool fits_a_thread(const KernelPlan& plan) {
  if (plan.stages.size() < 2 || plan.rows.as_int().value_or(INT64_MAX) < 64) return false;
  int64_t instructions = 0;
  for (const ir::Step& stage : plan.stages) {
    const int64_t width = *row_width(stage).as_int();
    // A wide row in global memory is better read and written by neighbouring threads.
    if (width > (plan.locals.contains(output_of(stage)) ? widest_thread_row : widest_thread_row / 4))
      return false;
    if (const auto* product = stage.as<ir::MatMul>()) {
      instructions += weights_of(*product);
      continue;
    }
    const auto* reduce = stage.as<ir::Reduce>();
    const auto terms = reduce == nullptr ? 1 : ir::product(reduce->reduced).as_int();
    if (!terms || *terms > widest_thread_row) return false;
    instructions += width * *terms * std::ssize(ir::post_order(ir::expressions_of(stage))) / 2;
  }
  return instructions <= most_row_instructions;
}

// Strides are odd multiples of 16 bytes, which spreads the rows of a product's operand over the banks.
void choose_strides(KernelPlan& plan) {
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
int64_t place_locals(KernelPlan& plan) {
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
  int64_t total = 0;
  for (std::size_t stage = 0; stage < plan.stages.size(); ++stage) {
    const ir::Buffer* output = output_of(plan.stages[stage]);
    if (!plan.locals.contains(output)) continue;
    Local& local = plan.locals.at(output);
    const auto element_bytes = static_cast<int64_t>(local.is_half ? 2 : byte_size(output->type));
    const int64_t bytes = local.bytes = padded(plan.tile_rows * local.stride * element_bytes, 16);
    std::erase_if(held, [&](const Held& other) { return other.last_reader < stage; });
    local.offset = 0;
    auto next = held.begin();
    for (; next != held.end() && next->begin < local.offset + bytes; ++next) local.offset = next->end;
    held.insert(next, {local.offset, local.offset + bytes, last_readers[output]});
    total = std::max(total, local.offset + bytes);
  }
  return total;
}

// A larger tile reads the weights less often, and a smaller one gives more blocks.
int64_t preferred_tile_rows(const KernelPlan& plan, bool is_in_region) {
  int64_t weights = 0;
  int64_t widest = 1;
  for (const ir::Step& stage : plan.stages) {
    if (const auto* product = stage.as<ir::MatMul>()) weights += weights_of(*product);
    const auto* reduce = stage.as<ir::Reduce>();
    const int64_t terms = reduce == nullptr ? 1 : estimate(ir::product(reduce->reduced));
    widest = std::max(widest, *row_width(stage).as_int() * std::min<int64_t>(terms, 1 << 20));
  }
  int64_t rows = weights > (1 << 16) && !plan.allows_half ? 8
                 : weights > 0                            ? 32
                               : power_of_two_within(std::min<int64_t>(1024 / widest, 256));
  if (const auto known = plan.rows.as_int()) {
    const int64_t fewest = plan.allows_half && weights > 0 && *known >= 16 ? 16 : 1;
    const int64_t share = is_in_region || *known * (widest + weights / 64) <= small_work
                              ? 2 * *known - 1
                              : 2 * *known / typical_blocks;
    rows = std::min(rows, std::max(fewest, power_of_two_within(share)));
  }
  return rows;
}

int threads_for_tiles(const KernelPlan& plan) {
  int64_t widest = 1;
  for (const ir::Step& stage : plan.stages) widest = std::max(widest, *row_width(stage).as_int());
  return widest * plan.tile_rows >= 2048 || widest >= 256 ? 512 : 256;
}

ir::Expr work_of(const ir::Step& stage) {
  if (const auto* map = stage.as<ir::Map>()) return ir::product(map->shape);
  if (const auto* reduce = stage.as<ir::Reduce>())
    return ir::product(reduce->shape) * ir::ceil_div(ir::product(reduce->reduced), 4);
  if (const auto* product = stage.as<ir::MatMul>())
    return product->rows * product->columns * ir::ceil_div(product->depth, 32);
  if (const auto* scatter = stage.as<ir::Scatter>()) return ir::product(scatter->shape);
  return stage.as<ir::Call>()->tasks * (small_work / usual_threads);
}

bool prefers_gemm(const ir::MatMul& product, const Options& options) {
  const bool has_few_rows = product.rows.as_int().value_or(INT64_MAX) < 256;
  const int64_t limit =
      options.precision == Precision::fp16 && !has_few_rows ? most_chained_weights : 1 << 15;
  return weights_of(product) > limit;
}

}  // namespace

bool KernelPlan::uses_half(const ir::MatMul& product) const {
  return allows_half && (form == Form::rows || (tile_rows >= 16 && *product.depth.as_int() >= 16));
}

int64_t estimate(ir::Expr size) {
  ir::Substitution typical;
  for (const ir::Expr dim : ir::find_all(size, ir::Op::dim))
    typical[dim] = std::min(dim->high, typical_dimension);
  return std::max<int64_t>(ir::substitute(size, typical).as_int().value_or(typical_dimension), 1);
}

const ir::Buffer* output_of(const ir::Step& stage) { return ir::writes_of(stage).front(); }

bool reads(const ir::Step& stage, const ir::Buffer* buffer) {
  const std::vector<const ir::Buffer*> buffers = ir::reads_of(stage);
  return std::find(buffers.begin(), buffers.end(), buffer) != buffers.end();
}

bool has_packed_right(const ir::MatMul& product) {
  return product.right->data && product.depth.as_int().value_or(0) > 0 &&
         product.columns.as_int().value_or(0) > 0;
}

bool is_for_library(const ir::MatMul& product, const Options& options) {
  return suits_library(product, {Device::cuda, options.gemm, options.precision});
}

std::optional<KernelPlan> plan_chain(const ir::Kernel& kernel, const Options& options, int region_threads) {
  const bool is_in_region = region_threads != 0;
  for (const ir::Step& stage : kernel.stages) {
    if (!can_chain(stage, kernel.rows, options)) return std::nullopt;
  }
  KernelPlan plan = with_local_operands(kernel);
  plan.allows_half = options.precision == Precision::fp16;
  if (fits_a_thread(plan)) {
    plan.form = Form::rows;
    plan.tile_rows = plan.threads = is_in_region ? region_threads : 128;
    return plan;
  }
  plan.form = Form::tiles;
  for (plan.tile_rows = preferred_tile_rows(plan, is_in_region); plan.tile_rows > 0; plan.tile_rows /= 2) {
    choose_strides(plan);
    plan.shared_bytes = place_locals(plan);
    plan.threads = is_in_region ? region_threads : threads_for_tiles(plan);
    if (plan.shared_bytes <= most_shared_bytes) return plan;
  }
  return std::nullopt;
}

KernelPlan plan_kernel(const ir::Kernel& kernel, const Options& options, int region_threads) {
  const ir::Step& first = kernel.stages.front();
  const auto* product = first.as<ir::MatMul>();
  if (kernel.stages.size() > 1 || (product != nullptr && !prefers_gemm(*product, options))) {
    if (std::optional<KernelPlan> chain = plan_chain(kernel, options, region_threads))
      return *std::move(chain);
    ensure(kernel.stages.size() == 1, "chains that don't fit were split");
  }
  KernelPlan plan{
      product != nullptr ? Form::gemm : Form::grid, kernel.rows, kernel.stages, {}, region_threads};
  if (region_threads != 0) return plan;
  plan.threads = usual_threads;
  const auto* reduce = first.as<ir::Reduce>();
  if (reduce != nullptr && lanes_over_grid(*reduce, most_threads) == most_threads &&
      estimate(ir::product(reduce->shape)) <= 64)
    plan.threads = most_threads;
  // Routines are long and diverge, so they are spread over many processors.
  if (first.as<ir::Call>() != nullptr) plan.threads = 32;
  return plan;
}

void split_unfit_chains(ir::Program& program, const Options& options) {
  ir::for_each_block(program.body, [&](ir::Block& block) {
    std::vector<ir::Step> steps;
    for (ir::Step& step : block.steps) {
      const auto* kernel = step.as<ir::Kernel>();
      if (kernel == nullptr || kernel->stages.size() == 1 || plan_chain(*kernel, options, 0)) {
        steps.push_back(std::move(step));
        continue;
      }
      for (const ir::Step& stage : kernel->stages) {
        steps.push_back({ir::Kernel{kernel->rows, {stage}, {}, "the chain doesn't suit one block of the GPU"},
                         stage.nodes});
      }
    }
    block.steps = std::move(steps);
  });
}

int lanes_for(const ir::Reduce& reduce, int64_t elements, int64_t available_threads, int block_threads) {
  const int64_t terms = estimate(ir::product(reduce.reduced));
  const bool may_be_long = terms >= 1024 || !ir::product(reduce.reduced).is_constant();
  if (may_be_long && elements * 256 <= available_threads) return block_threads;
  int64_t lanes = std::min(available_threads / elements, terms / 2);
  // Where terms lie side by side in memory, neighbouring threads should read them.
  if (!reduce.reduced.empty() && terms >= 32) {
    const ir::Expr last = ir::indices(reduce.reduced, reduce.shape.size()).back();
    for (const ir::Expr load : ir::find_all(reduce.value, ir::Op::load)) {
      const bool is_dense = load->operands.size() == 2 && !last.is_constant() &&
                            ir::stride_of(load.operand(1), last) == ir::Expr(1);
      if (is_dense && load->buffer->role != ir::Role::constant) lanes = std::max(lanes, terms / 8);
    }
  }
  return static_cast<int>(power_of_two_within(std::min<int64_t>(lanes, 32)));
}

int lanes_over_grid(const ir::Reduce& reduce, int block_threads) {
  const ir::Expr elements = ir::product(reduce.shape);
  // A number of elements that isn't known may be large.
  const int64_t assumed =
      elements.is_constant() ? estimate(elements) : std::max<int64_t>(estimate(elements), 1024);
  return lanes_for(reduce, assumed, typical_blocks * 256, block_threads);
}

ir::Expr blocks_for(const KernelPlan& plan) {
  if (plan.form != Form::grid) return ir::ceil_div(plan.rows, plan.tile_rows);
  const ir::Step& stage = plan.stages.front();
  if (const auto* reduce = stage.as<ir::Reduce>())
    return ir::ceil_div(ir::product(reduce->shape), plan.threads / lanes_over_grid(*reduce, plan.threads));
  if (const auto* scatter = stage.as<ir::Scatter>())
    return ir::ceil_div(plan_scatter(*scatter).threads(), plan.threads);
  if (const auto* call = stage.as<ir::Call>()) return ir::ceil_div(call->tasks, plan.threads);
  return ir::ceil_div(work_of(stage), plan.threads);
}

bool is_total(const ir::Kernel& kernel) {
  const auto* reduce = kernel.stages.size() == 1 ? kernel.stages[0].as<ir::Reduce>() : nullptr;
  return reduce != nullptr && ir::product(reduce->shape).is(1) &&
         lanes_over_grid(*reduce, most_threads) == most_threads;
}

ir::Expr blocks_in_region(const ir::Kernel& kernel) {
  if (is_total(kernel)) return 1;
  ir::Expr most = 1;
  for (const ir::Step& stage : kernel.stages) most = ir::max(most, work_of(stage));
  return ir::ceil_div(most, small_work);
}

}  // namespace onnx2cpp::codegen::cuda
