#include "codegen/cuda/kernel_writer.hpp"

#include <algorithm>

#include "codegen/cuda/stage_writer.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/text/text.hpp"
#include "runtime/cuda/system_memory.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using onnx2cpp_runtime::cuda::pieces;
using std::int64_t;

// What cuda::Gemm needs, which the generated code asserts.
constexpr int64_t gemm_shared_bytes = 8704;

std::string clamp_of(const ir::MatMul& product) {
  return fmt::format("cuda::Clamp{{{}, {}}}", literal(ir::constant(DType::float32, product.low)),
                     literal(ir::constant(DType::float32, product.high)));
}

void declare_operands(DeviceFunction& function, const KernelPlan& plan) {
  for (const ir::Buffer* buffer : named_buffers(plan)) function.declare(buffer);
  if (std::any_of(plan.stages.begin(), plan.stages.end(), has_checked_index)) {
    function.use_control();
    function.out.line("[[maybe_unused]] int* const status = cuda::status_of(control);");
  }
}

class ChainWriter {
 public:
  ChainWriter(DeviceFunction& function, const KernelPlan& plan)
      : function_(function),
        out_(function.out),
        names_(function.entry.names),
        plan_(plan),
        stages_(function, plan) {}

  void write_tiles(const RowRange& range) {
    for (const ir::Step& stage : plan_.stages) {
      if (!is_local(output_of(stage))) continue;
      out_.line("{0}* const {1} = cuda::shared_at<{0}>({2});", element_type(output_of(stage)),
                names_.of(output_of(stage)), plan_.locals.at(output_of(stage)).offset);
    }
    open_row_loop(range);
    out_.line("const unsigned count = cuda::lesser<unsigned>({} - first, {});", range.end, plan_.tile_rows);
    std::size_t unsynchronized = 0;
    for (std::size_t stage = 0; stage < plan_.stages.size(); ++stage) {
      // A product's weights are on their way while the stage before it runs.
      if (product_at(stage + 1) != nullptr) declare_tile_product(stage + 1);
      comment(stage);
      if (const ir::MatMul* product = product_at(stage)) {
        out_.line("product{}.run({}, {}, count, {});", stage, tile_of(product->output, product->columns),
                  tile_of(product->left, product->depth), clamp_of(*product));
      } else {
        stages_.write_over_tile(plan_.stages[stage]);
      }
      if (stage + 1 == plan_.stages.size() || must_wait(stage + 1, unsynchronized)) {
        out_.line("__syncthreads();");
        unsynchronized = stage + 1;
      }
    }
    out_.close();
    function_.shared_bytes = std::max(function_.shared_bytes, plan_.shared_bytes);
  }

  void write_rows(const RowRange& range) {
    const int64_t exchange_bytes = declare_warp_layers();
    open_row_loop(range);
    if (exchange_bytes == 0) {
      out_.line("const int64_t i0 = first + threadIdx.x;");
      out_.line("if (i0 >= {}) break;", range.end);
    } else {
      out_.line("// All lanes of a warp take part in a product, so those beyond the last row repeat it.");
      out_.line("const bool is_live = first + threadIdx.x < {};", range.end);
      out_.line("const int64_t i0 = cuda::lesser<unsigned>(first + threadIdx.x, {} - 1);", range.end);
    }
    for (std::size_t stage = 0; stage < plan_.stages.size(); ++stage) {
      const std::size_t first = stage;
      if (product_at(stage) != nullptr) stage = end_of_run(stage);
      for (std::size_t part = first; part <= stage; ++part) comment(part);
      // A row for global memory is also finished first, since its stores would hold back later loads.
      const ir::Buffer* output = output_of(plan_.stages[stage]);
      const int64_t width = *row_width(plan_.stages[stage]).as_int();
      const std::string row = is_local(output) ? names_.of(output) : function_.printer.fresh_name('r');
      out_.line("{} {}[{}];", cpp_type(output->type), row, width);
      if (product_at(stage) != nullptr) {
        write_row_products(first, stage, row, exchange_bytes);
      } else {
        stages_.write_for_row(plan_.stages[stage], row);
      }
      if (is_local(output)) continue;
      out_.line("{}cuda::store_row({} + i0 * {}, {});", exchange_bytes == 0 ? "" : "if (is_live) ",
                names_.of(output), width, row);
    }
    out_.close();
    function_.shared_bytes = std::max(function_.shared_bytes, exchange_bytes * plan_.threads);
  }

 private:
  bool is_local(const ir::Buffer* buffer) const { return plan_.locals.contains(buffer); }

  const ir::MatMul* product_at(std::size_t stage) const {
    return stage < plan_.stages.size() ? plan_.stages[stage].as<ir::MatMul>() : nullptr;
  }

  std::string element_type(const ir::Buffer* buffer) const {
    return is_local(buffer) && plan_.locals.at(buffer).is_half ? "float16" : cpp_type(buffer->type);
  }

  bool overlap(const ir::Buffer* first, const ir::Buffer* second) const {
    if (!is_local(first) || !is_local(second)) return first == second;
    const Local& one = plan_.locals.at(first);
    const Local& other = plan_.locals.at(second);
    return one.offset < other.offset + other.bytes && other.offset < one.offset + one.bytes;
  }

  /// Whether a stage reads or overwrites what the stages since the last barrier use.
  bool must_wait(std::size_t stage, std::size_t unsynchronized) const {
    const ir::Step& next = plan_.stages[stage];
    for (; unsynchronized < stage; ++unsynchronized) {
      const ir::Step& earlier = plan_.stages[unsynchronized];
      std::vector<const ir::Buffer*> used = ir::reads_of(earlier);
      used.push_back(output_of(earlier));
      const auto is_overwritten = [&](const ir::Buffer* buffer) { return overlap(buffer, output_of(next)); };
      if (reads(next, output_of(earlier)) || std::any_of(used.begin(), used.end(), is_overwritten))
        return true;
    }
    return false;
  }

  void comment(std::size_t stage) { out_.line("// {}", nodes_comment(plan_.stages[stage])); }

  void open_row_loop(const RowRange& range) {
    out_.open("for (unsigned first = {}; first < {}; first += {})", range.begin, range.end, range.step);
  }

  std::string tile_of(const ir::Buffer* buffer, ir::Expr width) {
    const int64_t stride = is_local(buffer) ? plan_.locals.at(buffer).stride : *width.as_int();
    return fmt::format("cuda::TileRows<{}, {}, {}>{{{}{}}}", element_type(buffer), stride, !is_port(buffer),
                       names_.of(buffer),
                       is_local(buffer) ? "" : fmt::format(" + int64_t{{first}} * {}", stride));
  }

  void declare_tile_product(std::size_t stage) {
    const ir::MatMul& product = *product_at(stage);
    const bool is_half = plan_.uses_half(product);
    function_.include(is_half ? "runtime/cuda/half_product.cuh" : "runtime/cuda/product.cuh");
    DeviceWeights& weights = function_.weights();
    const std::string right = is_half ? weights.fragments(product) : weights.panels(product);
    out_.line("cuda::{}TileProduct<threads, {}, {}, {}> product{}({}, {});", is_half ? "Half" : "",
              plan_.tile_rows, *product.depth.as_int(), *product.columns.as_int(), stage, right,
              weights.bias(product));
  }

  /// The last of the products from a stage on that only feed each other, and so can stay in fragments.
  std::size_t end_of_run(std::size_t stage) const {
    for (; plan_.allows_half && product_at(stage + 1) != nullptr; ++stage) {
      const ir::Buffer* between = product_at(stage)->output;
      const auto readers = std::count_if(plan_.stages.begin(), plan_.stages.end(),
                                         [&](const ir::Step& step) { return reads(step, between); });
      if (product_at(stage + 1)->left != between || !is_local(between) || readers != 1) break;
    }
    return stage;
  }

  /// Returns the shared memory that each thread needs to exchange rows, as cuda::WarpChain asserts.
  int64_t declare_warp_layers() {
    int64_t bytes = 0;
    for (std::size_t stage = 0; plan_.allows_half && stage < plan_.stages.size(); ++stage) {
      if (product_at(stage) == nullptr) continue;
      const std::size_t last = end_of_run(stage);
      const int64_t depth = *product_at(stage)->depth.as_int();
      bytes = std::max(bytes,
                       16 * ((pieces(depth, 8) | 1) + (pieces(*product_at(last)->columns.as_int(), 4) | 1)));
      for (std::size_t layer = stage; layer <= last; ++layer) {
        const ir::MatMul& product = *product_at(layer);
        const std::string right = function_.weights().fragments(product);
        out_.line("const cuda::WarpLayer<{}, {}> layer{}({}, {}, {});", *product.depth.as_int(),
                  *product.columns.as_int(), layer, right, function_.weights().bias(product),
                  clamp_of(product));
      }
      stage = last;
    }
    return bytes;
  }

  void write_row_products(std::size_t first, std::size_t last, const std::string& row,
                          int64_t exchange_bytes) {
    const ir::MatMul& product = *product_at(first);
    const int64_t columns = *product_at(last)->columns.as_int();
    std::vector<std::string> layers;
    for (std::size_t layer = first; layer <= last; ++layer) layers.push_back(fmt::format("layer{}", layer));
    function_.include(plan_.allows_half ? "runtime/cuda/half_product.cuh" : "runtime/cuda/product.cuh");
    if (plan_.allows_half) {
      out_.line("cuda::WarpChain<{}, {}>::run<{}>({}, {}, {});", *product.depth.as_int(), columns,
                exchange_bytes, row, names_.of(product.left), join(layers));
    } else {
      out_.line("cuda::multiply_row({}, {}, {}, {});", row, names_.of(product.left),
                function_.entry.module.weights.immediates(product), clamp_of(product));
    }
  }

  DeviceFunction& function_;
  CodeWriter& out_;
  Names& names_;
  const KernelPlan& plan_;
  StageWriter stages_;
};

void write_gemm(DeviceFunction& function, const ir::MatMul& product) {
  function.include("runtime/cuda/gemm.cuh");
  std::vector<std::string> sizes;
  for (const ir::Expr size : gemm_sizes(product)) sizes.push_back(function.printer.print(size));
  function.out.line(
      "static_assert(threads == cuda::Gemm::threads && shared_bytes >= cuda::Gemm::shared_bytes);");
  function.out.line("cuda::run_gemm({}, place);",
                    gemm_value(product, sizes, function.entry.names, function.weights()));
  function.shared_bytes = std::max(function.shared_bytes, gemm_shared_bytes);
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

void write_chain(DeviceFunction& function, const KernelPlan& plan, const RowRange& range) {
  declare_operands(function, plan);
  ChainWriter writer(function, plan);
  if (plan.form == Form::rows) {
    writer.write_rows(range);
  } else {
    writer.write_tiles(range);
  }
}

void write_kernel(DeviceFunction& function, const KernelPlan& plan) {
  const ExprPrinter::Scope scope(function.printer);
  if (plan.form == Form::tiles || plan.form == Form::rows) {
    return write_chain(function, plan,
                       {fmt::format("place.block * {}", plan.tile_rows), function.loop_end(plan.rows),
                        fmt::format("place.blocks * {}", plan.tile_rows)});
  }
  declare_operands(function, plan);
  if (plan.form == Form::gemm) return write_gemm(function, *plan.stages.front().as<ir::MatMul>());
  StageWriter(function, plan).write_over_grid(plan.stages.front());
}

}  // namespace onnx2cpp::codegen::cuda
