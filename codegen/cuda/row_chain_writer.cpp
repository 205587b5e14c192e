#include <algorithm>

#include "codegen/cuda/stage_writer.hpp"
#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/ir/index_math.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using ir::Expr;

// A division by a size has branches, and the compiler would repeat those for each element of a row.
constexpr std::uint64_t beyond_row = ~std::uint64_t{1};

Expr position_in(const RowLoad& early) { return ir::linearize(ir::indices(early.shape), early.shape); }

bool is_trained(const ir::MatMul& product) {
  return product.right->is_trained() || (product.bias != nullptr && product.bias->is_trained());
}

class RowChainWriter {
 public:
  RowChainWriter(DeviceFunction& function, const GpuKernel& plan, const RowRange& range)
      : code_(function), plan_(plan), range_(range) {}

  void write() {
    code_.name_axes({plan_.rows}, {}, true);
    declare_warp_layers();
    const std::int64_t weight_bytes = share_trained_weights();
    while (arrays_.size() < plan_.row_loads.size()) arrays_.push_back(code_.fresh_name('f'));
    code_.await_earlier_kernels();
    if (plan_.loads_row_ahead) {
      declare_arrays("_next");
      write_next_loads(range_.begin);
    }
    if (weight_bytes != 0) code_.line("__syncthreads();");
    code_.loop(range_.loop(), [&] {
      declare_row();
      if (plan_.loads_row_ahead) {
        for (const std::string& array : arrays_) code_.let("const auto", array, array + "_next");
        write_next_loads("first + " + range_.step);
      } else {
        declare_arrays("");
        write_row_loads("");
      }
      write_stages();
    });
    code_.shared_bytes = std::max({code_.shared_bytes, plan_.exchange_bytes * plan_.threads, weight_bytes});
  }

 private:
  const ir::MatMul* product_at(std::size_t stage) const { return plan_.stages[stage].as<ir::MatMul>(); }

  void declare_clamped_row(const std::string& first) {
    code_.let("const int64_t", code_.index_name(0),
              fmt::format("cuda::lesser<unsigned>({} + threadIdx.x, {} - 1)", first, range_.end));
  }

  void declare_row() {
    if (plan_.exchange_bytes == 0) {
      code_.let("const int64_t", code_.index_name(0), "first + threadIdx.x");
      return code_.line("if ({} >= {}) break;", code_.index_name(0), range_.end);
    }
    code_.comment("All lanes of a warp take part in a product, so those beyond the last row repeat it.");
    code_.let("const bool", "is_live", "first + threadIdx.x < " + range_.end);
    declare_clamped_row("first");
  }

  void declare_arrays(const char* suffix) {
    for (std::size_t next = 0; next < arrays_.size(); ++next) {
      const RowLoad& early = plan_.row_loads[next];
      code_.line("cuda::Registers<{}, {}> {}{}{{}};", cpp_type(early.load.type()), ir::product(early.shape),
                 arrays_[next], suffix);
    }
  }

  /// Loops over a row's elements, all unrolled.
  void for_each_element(const ir::Shape& shape, const Code::Body& body) {
    code_.loops(loops_over(code_, shape, 0, 1, "#pragma unroll", true), body);
  }

  void write_row_loads(const char* suffix) {
    for (std::size_t next = 0; next < arrays_.size(); ++next) {
      const RowLoad& early = plan_.row_loads[next];
      code_.name_axes(early.shape, {}, true);
      code_.scoped([&] {
        code_.hoist({early.load}, beyond_row, false);
        for_each_element(early.shape, [&] {
          code_.line("{1}{2}.at[{3}] = {0};", early.load, arrays_[next], suffix, position_in(early));
        });
      });
    }
  }

  void write_next_loads(const std::string& first) {
    code_.branch(first + " < " + range_.end, [&] {
      declare_clamped_row(first);
      write_row_loads("_next");
    });
  }

  void write_stages() {
    for (std::size_t stage = 0; stage < plan_.stages.size(); ++stage) {
      const std::size_t first = stage;
      if (product_at(stage) != nullptr) stage = plan_.end_of_run(stage);
      for (std::size_t part = first; part <= stage; ++part) code_.comment(nodes_comment(plan_.stages[part]));
      // A row for global memory is also finished first, since its stores would hold back later loads.
      const ir::Buffer* output = output_of(plan_.stages[stage]);
      const Expr width = row_width(plan_.stages[stage]);
      const bool is_local = plan_.locals.contains(output);
      const std::string row = is_local ? code_.name(output) : code_.fresh_name('r');
      code_.line("{} {}[{}];", cpp_type(output->type), row, width);
      product_at(stage) != nullptr ? write_products(first, stage, row)
                                   : code_.block("", [&] { write_elements(stage, row); });
      if (is_local) continue;
      code_.line("{}cuda::store_row({} + {} * {}, {});", plan_.exchange_bytes == 0 ? "" : "if (is_live) ",
                 output, code_.index_name(0), width, row);
    }
  }

  void write_elements(std::size_t stage, const std::string& row) {
    const Piece& piece = plan_.pieces[stage].front();
    const Elements& elements = piece.elements;
    ir::Index index = ir::indices(elements.shape);
    index[0] = 0;
    name_axes(code_, elements, true);
    if (!elements.reduce) code_.hoist(elements.values, beyond_row, false);
    for_each_element(elements.shape, [&] {
      for (std::size_t next = 0; next < arrays_.size(); ++next) {
        const RowLoad& early = plan_.row_loads[next];
        if (early.stage == stage)
          code_.bind(early.load, code_.format("{}.at[{}]", arrays_[next], position_in(early)));
      }
      code_.line("{}[{}] = {};", row, ir::linearize(index, elements.shape),
                 write_values(code_, piece, Form::rows).front());
    });
  }

  void declare_warp_layers() {
    for (std::size_t stage = 0; plan_.allows_half && stage < plan_.stages.size(); ++stage) {
      const ir::MatMul* product = product_at(stage);
      if (product == nullptr) continue;
      const std::string right = code_.weights().fragments(*product, false);
      code_.line("const cuda::WarpLayer<{}, {}, {}> layer{}({}, {}, {});", product->depth, product->columns,
                 plan_.holds_weights, stage, right, code_.weights().bias(*product), clamp_of(*product));
    }
  }

  /// Returns their bytes.
  std::int64_t share_trained_weights() {
    std::int64_t bytes = 0;
    for (std::size_t stage = 0; !plan_.allows_half && stage < plan_.stages.size(); ++stage) {
      const ir::MatMul* product = product_at(stage);
      if (product == nullptr || !is_trained(*product)) continue;
      code_.line("const cuda::SharedRowWeights<{}, {}> layer{}({}, {}, threads);", product->depth,
                 product->columns, stage, code_.weights().row_weights(*product), bytes);
      bytes += (*((product->depth + 1) * product->columns).as_int() + 3) / 4 * 16;
    }
    return bytes;
  }

  void write_products(std::size_t first, std::size_t last, const std::string& row) {
    const ir::MatMul& product = *product_at(first);
    code_.include(plan_.allows_half ? "runtime/cuda/warp_chain.cuh" : "runtime/cuda/product.cuh");
    if (!plan_.allows_half) {
      // Literals spare the kernel the weights' address.
      const std::string weights = is_trained(product) ? fmt::format("layer{}", first)
                                                      : code_.entry.module.weights.row_weights(product);
      return code_.line("cuda::multiply_row({}, {}, {}, {});", row, product.left, weights, clamp_of(product));
    }
    std::vector<std::string> layers;
    for (std::size_t layer = first; layer <= last; ++layer) layers.push_back(fmt::format("layer{}", layer));
    code_.line("cuda::WarpChain<{}, {}>::run<{}>({}, {}, {});", product.depth, product_at(last)->columns,
               plan_.exchange_bytes, row, product.left, join(layers));
  }

  DeviceFunction& code_;
  const GpuKernel& plan_;
  const RowRange& range_;
  std::vector<std::string> arrays_;  ///< One for each of the plan's row loads.
};

}  // namespace

void write_row_chain(DeviceFunction& function, const GpuKernel& plan, const RowRange& range) {
  RowChainWriter(function, plan, range).write();
}

}  // namespace onnx2cpp::codegen::cuda
