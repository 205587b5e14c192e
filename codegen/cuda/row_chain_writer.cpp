#include <algorithm>

#include "codegen/cuda/chain_writer.hpp"
#include "codegen/cuda/stage_writer.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using ir::Expr;
using std::int64_t;

constexpr int64_t most_early_registers = 32;
// So few are loaded a whole row ahead, which takes twice the registers.
constexpr int64_t most_leading_registers = 8;

// A division by a size has branches, and the compiler would repeat those for each element of a row.
constexpr std::uint64_t beyond_row = ~std::uint64_t{1};

class RowChainWriter {
 public:
  RowChainWriter(DeviceFunction& function, const KernelPlan& plan)
      : function_(function),
        out_(function.out),
        printer_(function.printer),
        names_(function.entry.names),
        plan_(plan),
        writer_(function, plan) {}

  void write(const RowRange& range) {
    const int64_t exchange_bytes = plan_.exchange_bytes;
    declare_warp_layers();
    const int64_t registers = range.is_in_global_memory ? find_early_loads() : 0;
    const bool leads = registers > 0 && registers <= most_leading_registers;
    function_.await_earlier_kernels();
    if (leads) {
      declare_arrays("_next");
      write_next_loads(range.begin, range);
    }
    out_.open("for (unsigned first = {}; first < {}; first += {})", range.begin, range.end, range.step);
    if (exchange_bytes == 0) {
      out_.line("const int64_t i0 = first + threadIdx.x;");
      out_.line("if (i0 >= {}) break;", range.end);
    } else {
      out_.line("// All lanes of a warp take part in a product, so those beyond the last row repeat it.");
      out_.line("const bool is_live = first + threadIdx.x < {};", range.end);
      out_.line("const int64_t i0 = cuda::lesser<unsigned>(first + threadIdx.x, {} - 1);", range.end);
    }
    if (leads) {
      for (const Early& early : early_) out_.line("const auto {0} = {0}_next;", early.array);
      write_next_loads(fmt::format("first + {}", range.step), range);
    } else {
      declare_arrays("");
      write_early_loads("");
    }
    write_stages();
    out_.close();
    function_.shared_bytes = std::max(function_.shared_bytes, exchange_bytes * plan_.threads);
  }

 private:
  /// What one load of a stage reads for a row. Its shape has 1 for the axes that it doesn't use.
  struct Early {
    std::size_t stage;
    Expr load;
    ir::Shape shape;
    std::string array;

    Expr position() const { return ir::linearize(ir::indices(shape), shape); }
  };

  /// The loads that the row's number alone leads to all come first, so that they overlap. Returns the
  /// registers that they take.
  int64_t find_early_loads() {
    int64_t registers = 0;
    for (std::size_t stage = 0; stage < plan_.stages.size(); ++stage) {
      const auto* map = plan_.stages[stage].as<ir::Map>();
      if (map == nullptr) continue;
      for (const Expr load : ir::find_all(map->value, ir::Op::load)) {
        const auto writes = [&](const ir::Step& step) { return output_of(step) == load->buffer; };
        const auto reads_memory = [](Expr operand) { return operand->reads_memory; };
        if (!load.uses_index(0) || std::any_of(plan_.stages.begin(), plan_.stages.end(), writes) ||
            std::any_of(load->operands.begin(), load->operands.end(), reads_memory))
          continue;
        ir::Shape shape(map->shape.size(), 1);
        for (std::size_t axis = 1; axis < shape.size(); ++axis) {
          if (load.uses_index(axis)) shape[axis] = map->shape[axis];
        }
        const int64_t count = *ir::product(shape).as_int();
        if (registers + count > most_early_registers) continue;
        registers += count;
        early_.push_back({stage, load, shape, printer_.fresh_name('f')});
      }
    }
    return registers;
  }

  void declare_arrays(const char* suffix) {
    for (const Early& early : early_) {
      out_.line("cuda::Registers<{}, {}> {}{}{{}};", cpp_type(early.load.type()),
                *ir::product(early.shape).as_int(), early.array, suffix);
    }
  }

  void write_early_loads(const char* suffix) {
    for (const Early& early : early_) {
      const ExprPrinter::Scope scope(printer_);
      printer_.hoist({early.load}, beyond_row, false);
      const int loops = writer_.open_loops(early.shape, 0, 1, "#pragma unroll");
      const std::string load = printer_.print(early.load);
      out_.line("{}{}.at[{}] = {};", early.array, suffix, printer_.print(early.position()), load);
      writer_.close_loops(loops);
    }
  }

  void write_next_loads(const std::string& first, const RowRange& range) {
    out_.open("if ({} < {})", first, range.end);
    out_.line("const int64_t i0 = cuda::lesser<unsigned>({} + threadIdx.x, {} - 1);", first, range.end);
    write_early_loads("_next");
    out_.close();
  }

  void write_stages() {
    for (std::size_t stage = 0; stage < plan_.stages.size(); ++stage) {
      const std::size_t first = stage;
      if (product_at(stage) != nullptr) stage = plan_.end_of_run(stage);
      for (std::size_t part = first; part <= stage; ++part)
        out_.line("// {}", nodes_comment(plan_.stages[part]));
      // A row for global memory is also finished first, since its stores would hold back later loads.
      const ir::Buffer* output = output_of(plan_.stages[stage]);
      const int64_t width = *row_width(plan_.stages[stage]).as_int();
      const std::string row = is_local(output) ? names_.of(output) : printer_.fresh_name('r');
      out_.line("{} {}[{}];", cpp_type(output->type), row, width);
      if (product_at(stage) != nullptr) {
        write_row_products(first, stage, row);
      } else {
        write_elements(stage, row);
      }
      if (is_local(output)) continue;
      out_.line("{}cuda::store_row({} + i0 * {}, {});", plan_.exchange_bytes == 0 ? "" : "if (is_live) ",
                names_.of(output), width, row);
    }
  }

  void write_elements(std::size_t stage, const std::string& row) {
    const ExprPrinter::Scope scope(printer_);
    const Elements elements(plan_.stages[stage], plan_);
    ir::Index index = ir::indices(elements.shape);
    index[0] = 0;
    out_.open("");
    if (elements.reduce == nullptr) printer_.hoist(elements.values, beyond_row, false);
    const int loops = writer_.open_loops(elements.shape, 0, 1, "#pragma unroll");
    for (const Early& early : early_) {
      if (early.stage == stage)
        printer_.bind(early.load, fmt::format("{}.at[{}]", early.array, printer_.print(early.position())));
    }
    const std::string value = writer_.write_values(elements, {}, 1).front();
    out_.line("{}[{}] = {};", row, printer_.print(ir::linearize(index, elements.shape)), value);
    writer_.close_loops(loops + 1);
  }

  bool is_local(const ir::Buffer* buffer) const { return plan_.locals.contains(buffer); }

  const ir::MatMul* product_at(std::size_t stage) const {
    return stage < plan_.stages.size() ? plan_.stages[stage].as<ir::MatMul>() : nullptr;
  }

  void declare_warp_layers() {
    for (std::size_t stage = 0; plan_.allows_half && stage < plan_.stages.size(); ++stage) {
      const ir::MatMul* product = product_at(stage);
      if (product == nullptr) continue;
      const std::string right = function_.weights().fragments(*product, false);
      out_.line("const cuda::WarpLayer<{}, {}, {}> layer{}({}, {}, {});", *product->depth.as_int(),
                *product->columns.as_int(), plan_.holds_weights, stage, right,
                function_.weights().bias(*product), clamp_of(*product));
    }
  }

  void write_row_products(std::size_t first, std::size_t last, const std::string& row) {
    const ir::MatMul& product = *product_at(first);
    const int64_t columns = *product_at(last)->columns.as_int();
    std::vector<std::string> layers;
    for (std::size_t layer = first; layer <= last; ++layer) layers.push_back(fmt::format("layer{}", layer));
    function_.include(plan_.allows_half ? "runtime/cuda/warp_chain.cuh" : "runtime/cuda/product.cuh");
    if (plan_.allows_half) {
      out_.line("cuda::WarpChain<{}, {}>::run<{}>({}, {}, {});", *product.depth.as_int(), columns,
                plan_.exchange_bytes, row, names_.of(product.left), join(layers));
    } else {
      out_.line("cuda::multiply_row({}, {}, {}, {});", row, names_.of(product.left),
                function_.entry.module.weights.immediates(product), clamp_of(product));
    }
  }

  DeviceFunction& function_;
  CodeWriter& out_;
  ExprPrinter& printer_;
  Names& names_;
  const KernelPlan& plan_;
  StageWriter writer_;
  std::vector<Early> early_;
};

}  // namespace

void write_row_chain(DeviceFunction& function, const KernelPlan& plan, const RowRange& range) {
  RowChainWriter(function, plan).write(range);
}

}  // namespace onnx2cpp::codegen::cuda
