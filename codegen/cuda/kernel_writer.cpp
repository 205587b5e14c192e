#include "codegen/cuda/kernel_writer.hpp"

#include <algorithm>

#include "codegen/cuda/scatter_writer.hpp"
#include "codegen/cuda/stage_writer.hpp"
#include "codegen/text/text.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

// What cuda::GemmKernel needs, which the generated code asserts.
constexpr std::int64_t gemm_shared_bytes = 36864;

void declare_operands(DeviceFunction& function, const KernelPlan& plan) {
  for (const ir::Buffer* buffer : named_buffers(plan)) function.declare(buffer);
  if (std::any_of(plan.stages.begin(), plan.stages.end(), has_checked_index)) {
    function.use_control();
    function.out.line("[[maybe_unused]] int* const status = cuda::status_of(control);");
  }
}

void write_gemm(DeviceFunction& function, const ir::MatMul& product) {
  const std::string kernel = gemm_kernel(product, function.entry.module);
  std::vector<std::string> sizes;
  for (const ir::Expr size : gemm_sizes(product)) sizes.push_back(function.printer.print(size));
  function.out.line("static_assert(threads == {0}::threads && shared_bytes >= {0}::shared_bytes);", kernel);
  function.out.line("cuda::run_gemm({}{{{}}}, place);", kernel,
                    gemm_value(product, sizes, function.entry.names, function.weights()));
  function.shared_bytes = std::max(function.shared_bytes, gemm_shared_bytes);
}

void write_over_grid(DeviceFunction& function, const KernelPlan& plan) {
  const ir::Step& stage = plan.stages.front();
  function.await_earlier_kernels();
  declare_operands(function, plan);
  if (plan.form == Form::gemm) return write_gemm(function, *stage.as<ir::MatMul>());
  if (stage.as<ir::Scatter>() != nullptr) return write_scatter(function, plan);
  StageWriter(function, plan).write_over_grid(stage);
}

}  // namespace

std::vector<const ir::Buffer*> named_buffers(const KernelPlan& plan) {
  std::vector<const ir::Buffer*> buffers;
  const auto add = [&](const ir::Buffer* buffer) {
    if (!plan.locals.contains(buffer) && std::find(buffers.begin(), buffers.end(), buffer) == buffers.end())
      buffers.push_back(buffer);
  };
  for (const ir::Step& stage : plan.stages) {
    if (const auto* product = stage.as<ir::MatMul>()) {
      add(product->left);
      if (!has_packed_right(*product)) add(product->right);
    } else {
      for (const ir::Buffer* buffer : ir::reads_of(stage)) add(buffer);
    }
    for (const ir::Buffer* buffer : ir::writes_of(stage)) add(buffer);
  }
  return buffers;
}

ir::Shape gemm_sizes(const ir::MatMul& product) {
  const ir::Expr matrices = product.rows == product.rows_per_matrix
                                ? ir::Expr(1)
                                : ir::floor_div(product.rows, product.rows_per_matrix);
  return {matrices, product.rows_per_matrix, product.depth, product.columns};
}

std::string gemm_value(const ir::MatMul& product, const std::vector<std::string>& sizes, Names& names,
                       DeviceWeights& weights) {
  const bool is_packed = has_packed_right(product);
  const std::string right = is_packed ? weights.panels(product) : names.of(product.right);
  return fmt::format("cuda::Gemm{{{}, {}, {}, {}, {}, {}, {}}}", names.of(product.output),
                     names.of(product.left), right, weights.bias(product), join(sizes), is_packed,
                     clamp_of(product));
}

std::string gemm_kernel(const ir::MatMul& product, Module& module) {
  const bool is_half = module.options.precision == Precision::fp16 && has_packed_right(product);
  module.headers.insert(is_half ? "runtime/cuda/half_gemm.cuh" : "runtime/cuda/gemm.cuh");
  return is_half ? "cuda::HalfGemm" : "cuda::FloatGemm";
}

void write_variants(DeviceFunction& function, const KernelPlan& plan,
                    const std::function<void(const KernelPlan&)>& write) {
  const bool had_waited = function.has_waited;
  const auto write_one = [&](const KernelPlan& variant) {
    const ExprPrinter::Scope scope(function.printer);
    write(variant);
    function.has_waited = had_waited;
  };
  if (plan.small == nullptr) return write_one(plan);
  function.out.open("if ({})", function.printer.print(plan.is_small));
  write_one(*plan.small);
  function.out.reopen("else");
  write_one(plan);
  function.out.close();
}

void write_chain(DeviceFunction& function, const KernelPlan& plan, const RowRange& range) {
  declare_operands(function, plan);
  (plan.form == Form::rows ? write_row_chain : write_tile_chain)(function, plan, range);
}

void write_kernel(DeviceFunction& function, const KernelPlan& plan) {
  write_variants(function, plan, [&](const KernelPlan& variant) {
    if (!variant.is_chain()) return write_over_grid(function, variant);
    write_chain(function, variant,
                {fmt::format("place.block * {}", variant.tile_rows), function.loop_end(variant.rows),
                 fmt::format("place.blocks * {}", variant.tile_rows)});
  });
}

}  // namespace onnx2cpp::codegen::cuda
