#include <algorithm>

#include "codegen/cuda/stage_writer.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/ir/index_math.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

void write_gemm(DeviceFunction& function, const GpuKernel& plan) {
  const std::string kernel = gemm_kernel(plan, function.entry.module);
  const std::string value = gemm_value(
      *plan.stages.front().as<ir::MatMul>(), [&](ir::Expr size) { return function.print(size); },
      function.names(), function.weights());
  function.line("cuda::run_gemm({}{{{}}}, place);", kernel, value);
  function.shared_bytes = std::max<std::int64_t>(function.shared_bytes, layout::gemm_shared_bytes);
}

void write_routine(DeviceFunction& function, const ir::Call& call, int lanes) {
  function.include(lanes == 1 ? call.routine.header : "runtime/cuda/sort.cuh");
  if (lanes > 1)
    function.shared_bytes = std::max<std::int64_t>(function.shared_bytes, layout::selection_bytes);
  const std::string name =
      lanes == 1 ? call.routine.function : "cuda::" + call.routine.function + "<threads>";
  std::vector<std::string> arguments{"item"};
  for (const ir::Buffer* input : call.inputs)
    arguments.push_back(function.format("static_cast<const {}*>({})", cpp_type(input->type), input));
  for (const ir::Buffer* output : call.outputs) arguments.push_back(function.name(output));
  for (const ir::Expr size : call.sizes) arguments.push_back(function.format("int64_t{{{}}}", size));
  for_each_item(function, call.tasks, lanes, [&] { function.line("{}({});", name, join(arguments)); });
}

void write_over_grid(DeviceFunction& function, const Piece& piece) {
  const Elements& elements = piece.elements;
  const ir::Expr count = ir::product(elements.shape);
  name_axes(function, elements, false);
  for_each_item(function, count, piece.lanes, [&] {
    declare_indices(function, ir::index(item_position, count), elements.shape, 0);
    // Dense offsets then need none of those divisions.
    if (!elements.offsets[0].is_constant() && elements.lanes() == 1)
      function.bind(elements.offsets[0], "item");
    write_item(function, piece, Form::grid, "");
  });
}

RowRange rows_of_block(DeviceFunction& function, const GpuKernel& plan) {
  if (plan.is_for_host_call) return {"job.first", "job.end", std::to_string(plan.tile_rows)};
  const char* place = plan.team ? "team.place" : "place";
  return {fmt::format("{}.block * {}", place, plan.tile_rows), function.loop_end(plan.rows),
          fmt::format("{}.blocks * {}", place, plan.tile_rows)};
}

// Where they are used, each would cost a trip to memory.
void load_lone_weights(DeviceFunction& function, const GpuKernel& plan) {
  for (const ir::Buffer* buffer : named_buffers(plan)) {
    if (!buffer->is_trained() || buffer->data->size() != 1) continue;
    const ir::Expr weight = ir::load(buffer, {0});
    const std::string name = function.fresh_name('c');
    function.offer("const auto", name, function.print(weight));
    function.bind(weight, name);
  }
}

void write_variant(DeviceFunction& function, const GpuKernel& plan) {
  const RowRange range = plan.is_chain() && !plan.band ? rows_of_block(function, plan) : RowRange{};
  for (const ir::Buffer* buffer : named_buffers(plan)) function.use(buffer);
  load_lone_weights(function, plan);
  if (!plan.is_chain() && plan.pieces.front().empty()) function.await_earlier_kernels();
  if (std::ranges::any_of(plan.stages, has_checked_index)) {
    function.use_control();
    function.offer("int* const", "status", "cuda::status_of(control)");
  }
  if (plan.form == Form::rows) return write_row_chain(function, plan, range);
  if (plan.band) return write_band_chain(function, plan);
  if (plan.form == Form::tiles) return write_tile_chain(function, plan, range);
  if (plan.form == Form::gemm) return write_gemm(function, plan);
  if (plan.attention) return write_attention(function, plan);
  if (plan.scatter) return write_scatter(function, plan);
  if (const auto* call = plan.stages.front().as<ir::Call>())
    return write_routine(function, *call, plan.lanes);
  write_over_grid(function, plan.pieces.front().front());
}

}  // namespace

std::vector<const ir::Buffer*> named_buffers(const GpuKernel& plan) {
  std::vector<const ir::Buffer*> buffers;
  const auto add = [&](const ir::Buffer* buffer) {
    if (!plan.locals.contains(buffer) && std::find(buffers.begin(), buffers.end(), buffer) == buffers.end())
      buffers.push_back(buffer);
  };
  for (const ir::Step& stage : plan.stages) {
    if (const auto* product = stage.as<ir::MatMul>()) {
      add(product->left);
      if (product->zero_point != nullptr) add(product->zero_point);
      if (!has_packed_right(*product)) add(product->right);
    } else {
      for (const ir::Buffer* buffer : ir::reads_of(stage)) add(buffer);
    }
    for (const ir::Buffer* buffer : ir::writes_of(stage)) add(buffer);
  }
  return buffers;
}

std::string clamp_of(const ir::MatMul& product) {
  return fmt::format("cuda::Clamp{{{}, {}}}", literal(ir::constant(DType::float32, product.low)),
                     literal(ir::constant(DType::float32, product.high)));
}

std::string gemm_value(const ir::MatMul& product, const std::function<std::string(ir::Expr)>& spell,
                       Names& names, DeviceWeights& weights) {
  const ir::Expr matrices = product.rows == product.rows_per_matrix
                                ? ir::Expr(1)
                                : ir::floor_div(product.rows, product.rows_per_matrix);
  const std::vector sizes{spell(matrices), spell(product.rows_per_matrix), spell(product.depth),
                          spell(product.columns)};
  const bool is_packed = has_packed_right(product);
  const std::string right = is_packed ? weights.panels(product) : names.of(product.right);
  return fmt::format("cuda::Gemm{{{}, {}, {}, {}, {}, {}, {}}}", names.of(product.output),
                     names.of(product.left), right, weights.bias(product), join(sizes), is_packed,
                     clamp_of(product));
}

std::string gemm_kernel(const GpuKernel& plan, Module& module) {
  module.text.runtime_headers.insert(plan.allows_half     ? "runtime/cuda/half_gemm.cuh"
                                     : plan.takes_triples ? "runtime/cuda/tf32_gemm.cuh"
                                                          : "runtime/cuda/gemm.cuh");
  return plan.allows_half ? "cuda::HalfGemm" : plan.takes_triples ? "cuda::Tf32Gemm" : "cuda::FloatGemm";
}

void write_kernel(DeviceFunction& function, const GpuKernel& plan) {
  const auto body_of = [&, had_waited = function.has_waited](const GpuKernel& variant) {
    return [&function, &plan, &variant, had_waited] {
      &variant == &plan ? write_variant(function, variant) : write_kernel(function, variant);
      function.has_waited = had_waited;
    };
  };
  if (plan.small == nullptr) return function.scoped(body_of(plan));
  function.branch(function.print(plan.is_small), body_of(*plan.small), body_of(plan));
}

}  // namespace onnx2cpp::codegen::cuda
