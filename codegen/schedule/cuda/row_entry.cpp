#include <algorithm>
#include <numeric>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/schedule/cuda/kernel_plan.hpp"
#include "codegen/schedule/cuda/scheduler.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"
#include "runtime/cuda/mailbox.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using std::int64_t;

// All rows are in range. So a load that moves by the width from one row to the next, under the same mask,
// stays in its own row.
bool stays_in_row(ir::Expr load, ir::Expr row, int64_t width) {
  if (row.is_constant()) return true;
  if (load->operands.size() != 2) return false;
  const ir::Expr in_row = load.operand(1) - row * width;
  return (!in_row.uses_index(0) && !load.operand(0).uses_index(0)) ||
         (in_row->low >= 0 && in_row->high < width);
}

// 0 unless each row of the kernel uses its own row of the buffer alone.
int64_t row_bytes_of(const ir::Buffer* buffer, const GpuKernel& plan) {
  const int64_t width =
      ir::exact_quotient(ir::product(buffer->shape), plan.rows).value_or(0).as_int().value_or(0);
  if (width > tuned::most_span_bytes) return 0;
  for (const ir::Step& stage : plan.stages) {
    for (const ir::Expr node : ir::post_order(ir::expressions_of(stage))) {
      if (node.op() == ir::Op::load && node->buffer == buffer &&
          !stays_in_row(node, ir::index(0, plan.rows), width))
        return 0;
    }
  }
  return width * static_cast<int64_t>(byte_size(buffer->type));
}

int64_t total_of(const std::vector<int64_t>& bytes) {
  return std::accumulate(bytes.begin(), bytes.end(), int64_t{0});
}

// Empty if the outputs don't fit in shared memory. Inputs that don't are read where they are, unless they are
// so large that fetching them should overlap their staging.
std::vector<int64_t> row_bytes_of(const std::vector<const ir::Buffer*>& ports, std::size_t inputs,
                                  const GpuKernel& plan) {
  std::vector<int64_t> bytes;
  bytes.reserve(ports.size());
  for (const ir::Buffer* port : ports) bytes.push_back(row_bytes_of(port, plan));
  const auto outputs = bytes.begin() + static_cast<std::ptrdiff_t>(inputs);
  if (std::count(outputs, bytes.end(), 0) != 0 || total_of({outputs, bytes.end()}) > tuned::most_span_bytes)
    return {};
  while (total_of(bytes) > tuned::most_span_bytes) *std::max_element(bytes.begin(), outputs) = 0;
  for (std::size_t port = 0; port < inputs; ++port) {
    const auto element = static_cast<int64_t>(byte_size(ports[port]->type));
    if (bytes[port] == 0 && estimate(ir::product(ports[port]->shape)) > tuned::most_unfetched_bytes / element)
      return {};
  }
  return bytes;
}

// A lone Map or Reduce may take any of its leading axes for the rows. The most rows come first.
std::vector<ir::Kernel> row_forms(const ir::Kernel& kernel) {
  const ir::Step& stage = kernel.stages.front();
  if (kernel.stages.size() > 1 || shape_of(stage) == nullptr) return {kernel};
  std::vector<ir::Kernel> forms;
  for (ir::Shape leading = *shape_of(stage); !leading.empty(); leading.pop_back()) {
    const ir::Expr rows = ir::product(leading);
    if (std::optional<ir::Step> regrouped = with_rows(stage, rows))
      forms.push_back({rows, {*std::move(regrouped)}});
  }
  return forms;
}

std::optional<RowEntry> best_form(const ir::Kernel& kernel, const ir::Program& program,
                                  const Scheduling& scheduling) {
  const std::vector<const ir::Buffer*> ports = port_buffers(program);
  if (ports.size() + program.free_dims.size() > onnx2cpp_runtime::cuda::max_request_fields)
    return std::nullopt;
  std::optional<RowEntry> best;
  for (const ir::Kernel& form : row_forms(kernel)) {
    std::optional<GpuKernel> plan = form.rows.is(0) ? std::nullopt : plan_chain(form, scheduling, 0, true);
    if (!plan) continue;
    if (likely(form.rows) == 1) {
      GpuKernel held = with_teams(*plan, form, scheduling);
      if (held.team && (held.team->blocks == 1 || (held.team->is_cluster && held.team->words > 0)))
        plan = std::move(held);
    }
    std::vector<int64_t> bytes = row_bytes_of(ports, ports.size() - program.outputs.size(), *plan);
    if (!bytes.empty() && (!best || std::ranges::count(bytes, 0) < std::ranges::count(best->row_bytes, 0)))
      best = {*std::move(plan), std::move(bytes)};
  }
  return best;
}

}  // namespace

std::optional<RowEntry> plan_row_entry(const Schedule& schedule, const Scheduling& scheduling) {
  const ir::Program& program = schedule.program;
  const ir::Kernel* kernel =
      program.body.steps.size() == 1 ? program.body.steps[0].as<ir::Kernel>() : nullptr;
  if (kernel == nullptr || attention_of(*kernel, scheduling) != nullptr || has_halos(*kernel) ||
      !schedule.memory.slot_of.empty() || !program.counts.empty() || program.random_state != nullptr ||
      stated_dim_count(program) != program.free_dims.size())
    return std::nullopt;
  std::optional<RowEntry> entry = best_form(*kernel, program, scheduling);
  if (!entry) return entry;
  GpuKernel& plan = entry->plan;
  const int64_t fitting_rows = tuned::most_span_bytes / total_of(entry->row_bytes);
  entry->share_rows = std::min(plan.smallest().tile_rows, fitting_rows);
  // A share of one warp for each scheduler is the quickest, but a longer one needs more warps to hide
  // latencies.
  if (plan.form == Form::rows) plan.tile_rows = plan.threads = threads_for_rows(plan, tuned::usual_threads);
  const int64_t step = std::min(plan.tile_rows, fitting_rows);
  entry->span_rows = std::min(fitting_rows / step, tuned::most_span_tiles) * step;
  plan.is_for_host_call = true;
  plan_stages(plan, scheduling);
  return entry;
}

}  // namespace onnx2cpp::codegen::cuda
