// Chains in which a thread takes a row.

#include <algorithm>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/schedule/cuda/chains.hpp"
#include "codegen/schedule/cuda/kernel_plan.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"
#include "runtime/cuda/system_memory.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using onnx2cpp_runtime::cuda::pieces;
using std::int64_t;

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
  if (plan.stages.size() < 2 || std::ranges::any_of(plan.stages, takes_bytes)) return std::nullopt;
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

// Each thread would read its own cache lines.
bool loads_wide_rows(const GpuKernel& plan) {
  return std::ranges::any_of(plan.stages, [&](const ir::Step& stage) {
    return stage.as<ir::Map>() != nullptr && row_width(stage)->high >= tuned::widest_thread_row / 2 &&
           std::ranges::any_of(ir::reads_of(stage), [&](const ir::Buffer* buffer) {
             return !buffer->data && !plan.locals.contains(buffer);
           });
  });
}

}  // namespace

int threads_for_rows(const GpuKernel& plan, int wanted) {
  const int64_t room = tuned::most_shared_bytes / std::max<int64_t>(plan.exchange_bytes, 1);
  return static_cast<int>(power_of_two_within(std::min<int64_t>(room, wanted)));
}

// A thread's row takes as long as its instructions do, however few the rows.
std::optional<GpuKernel> with_thread_rows(const GpuKernel& chain, const Scheduling& scheduling,
                                          int region_threads) {
  const Chooser& chooser = scheduling.chooser;
  const int64_t blocks = scheduling.target.gpu.blocks();
  const std::optional<int64_t> instructions = row_instructions(chain);
  if (!instructions || exchange_bytes(chain) * region_threads > tuned::most_shared_bytes) return std::nullopt;
  const bool is_long = region_threads == 0 && !chain.allows_half &&
                       (*instructions > tuned::long_row_instructions || loads_wide_rows(chain));
  const int64_t fewest_rows = is_long ? tuned::fewest_thread_rows * blocks : tuned::fewest_thread_rows;
  if (!chooser.decide(chain.subject, Knob::thread_rows,
                      likely(chain.rows).value_or(INT64_MAX) >= fewest_rows))
    return std::nullopt;
  GpuKernel plan = chain;
  plan.form = Form::rows;
  plan.exchange_bytes = exchange_bytes(plan);
  plan.holds_weights = fragment_registers(plan) <= tuned::most_fragment_registers;
  const int usual = threads_for_rows(plan, tuned::row_threads);
  plan.tile_rows = plan.threads =
      region_threads != 0
          ? region_threads
          : static_cast<int>(chooser.choose(plan.subject, Knob::threads, usual,
                                            doublings(32, threads_for_rows(plan, tuned::usual_threads))));
  if (is_long) add_small_tiles(plan, chain, tuned::product_tile_rows / 2, fewest_rows, chooser);
  return plan;
}

}  // namespace onnx2cpp::codegen::cuda
