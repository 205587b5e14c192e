#include "codegen/cuda/row_entry.hpp"

#include <algorithm>
#include <numeric>

#include "codegen/cuda/chain_plan.hpp"
#include "codegen/cuda/kernel_writer.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"
#include "runtime/cuda/mailbox.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using std::int64_t;

constexpr int64_t most_span_bytes = 16 << 10;
constexpr int64_t most_span_tiles = 4;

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
int64_t row_bytes_of(const ir::Buffer* buffer, const KernelPlan& plan) {
  const int64_t width =
      ir::exact_quotient(ir::product(buffer->shape), plan.rows).value_or(0).as_int().value_or(0);
  if (width > most_span_bytes) return 0;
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

// Empty if the outputs don't fit in shared memory. Inputs that don't are read where they are.
std::vector<int64_t> row_bytes_of(const std::vector<const ir::Buffer*>& ports, std::size_t inputs,
                                  const KernelPlan& plan) {
  std::vector<int64_t> bytes;
  bytes.reserve(ports.size());
  for (const ir::Buffer* port : ports) bytes.push_back(row_bytes_of(port, plan));
  const auto outputs = bytes.begin() + static_cast<std::ptrdiff_t>(inputs);
  if (std::count(outputs, bytes.end(), 0) != 0 || total_of({outputs, bytes.end()}) > most_span_bytes)
    return {};
  while (total_of(bytes) > most_span_bytes) *std::max_element(bytes.begin(), outputs) = 0;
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

struct RowEntry {
  KernelPlan plan;
  std::vector<int64_t> row_bytes;

  std::ptrdiff_t whole_inputs() const { return std::count(row_bytes.begin(), row_bytes.end(), 0); }
};

std::optional<RowEntry> plan_row_entry(const Entry& entry, const std::vector<const ir::Buffer*>& ports) {
  const ir::Program& program = entry.schedule.program;
  const ir::Kernel* kernel =
      program.body.steps.size() == 1 ? program.body.steps[0].as<ir::Kernel>() : nullptr;
  if (kernel == nullptr || !entry.schedule.memory.slot_of.empty() || !program.counts.empty() ||
      program.random_state != nullptr || stated_dim_count(program) != program.free_dims.size() ||
      ports.size() + program.free_dims.size() > onnx2cpp_runtime::cuda::max_request_fields) {
    return std::nullopt;
  }
  std::optional<RowEntry> best;
  for (const ir::Kernel& form : row_forms(*kernel)) {
    std::optional<KernelPlan> plan =
        form.rows.is(0) ? std::nullopt : plan_chain(form, entry.module.options, 0);
    if (!plan) continue;
    std::vector<int64_t> row_bytes = row_bytes_of(ports, ports.size() - program.outputs.size(), *plan);
    RowEntry next{*std::move(plan), std::move(row_bytes)};
    if (!next.row_bytes.empty() && (!best || next.whole_inputs() < best->whole_inputs()))
      best = std::move(next);
  }
  return best;
}

void declare_arguments(DeviceFunction& function, const std::vector<const ir::Buffer*>& ports) {
  const ir::Program& program = function.entry.schedule.program;
  Names& names = function.entry.names;
  CodeWriter& out = function.out;
  for (std::size_t dim = 0; dim < program.free_dims.size(); ++dim)
    out.line("[[maybe_unused]] const int64_t {} = job.dims[{}];", names.of(program.free_dims[dim].dim), dim);
  for (const ir::DerivedDim& derived : program.derived_dims) {
    const std::string value = function.printer.print(derived.value);
    out.line("[[maybe_unused]] const int64_t {} = {};", names.of(derived.dim), value);
  }
  for (std::size_t port = 0; port < ports.size(); ++port) {
    out.line("[[maybe_unused]] auto* const {} = static_cast<{}{}*>(job.ports[{}]);", names.of(ports[port]),
             ports[port]->role == ir::Role::input ? "const " : "", cpp_type(ports[port]->type), port);
  }
  out.line("[[maybe_unused]] const cuda::Scalar argument{{job.scalar}};");
}

}  // namespace

ir::Expr write_row_entry(Entry& entry, CodeWriter& out) {
  const ir::Program& program = entry.schedule.program;
  const std::vector<const ir::Buffer*> ports = port_buffers(program);
  std::optional<RowEntry> planned = plan_row_entry(entry, ports);
  if (!planned) return {};
  auto& [plan, row_bytes] = *planned;
  const std::size_t inputs = ports.size() - program.outputs.size();
  const int64_t fitting_rows = most_span_bytes / total_of(row_bytes);
  const int64_t tile_rows = std::min(plan.small ? plan.small->tile_rows : plan.tile_rows, fitting_rows);

  // A share of one warp for each scheduler is the quickest, but a longer one needs more warps to hide
  // latencies.
  if (plan.form == Form::rows) plan.tile_rows = plan.threads = threads_for_rows(plan, usual_threads);
  const int64_t step = std::min(plan.tile_rows, fitting_rows);

  DeviceFunction function(entry);
  function.include("runtime/cuda/row_path.cuh");
  declare_arguments(function, ports);
  entry.counts.push_back(plan.rows);
  function.has_waited = true;
  write_variants(function, plan, [&](KernelPlan variant) {
    variant.has_whole_tiles = false;
    write_chain(function, variant, {"job.first", "job.end", std::to_string(variant.tile_rows), false});
  });
  // A reply inside the mailbox's words is ordered after nothing else.
  if (has_checked_index(program.body.steps[0])) function.out.line("__threadfence_system();");

  std::vector<std::string> layout{std::to_string(std::min(fitting_rows / step, most_span_tiles) * step),
                                  std::to_string(program.free_dims.size()), std::to_string(inputs)};
  for (const int64_t bytes : row_bytes) layout.push_back(std::to_string(bytes));
  out.line("// The same kernel for calls with host pointers.");
  out.open("struct rows : cuda::RowPorts<{}>", join(layout));
  out.line("static constexpr int threads = {}, shared_bytes = {}, tile_rows = {};\n", plan.threads,
           function.shared_bytes, tile_rows);
  out.line("__device__ __forceinline__ static void compute(const cuda::RowJob& job,");
  out.open("    [[maybe_unused]] const unsigned char* weights, [[maybe_unused]] cuda::Control* control)");
  function.copy_body_to(out);
  out.close();
  out.close(";\n");
  return plan.rows;
}

}  // namespace onnx2cpp::codegen::cuda
