#include "codegen/cuda/scatter_writer.hpp"

#include <algorithm>

#include "codegen/cuda/scatter_plan.hpp"
#include "codegen/cuda/stage_writer.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using ir::Expr;

// For each thread, as the generated code asserts.
constexpr std::int64_t queue_bytes = 40;

// A report is a store, which would keep loads from overlapping. The update's own offset makes it.
Expr unreported(Expr key) {
  return ir::rewrite(key, [](Expr node) {
    if (node.op() != ir::Op::checked) return node;
    return ir::select(ir::in_range(node.operand(1), node.operand(2)), node.operand(1), 0);
  });
}

class ScatterWriter {
 public:
  ScatterWriter(DeviceFunction& function, const KernelPlan& kernel)
      : function_(function),
        out_(function.out),
        printer_(function.printer),
        writer_(function, kernel),
        scatter_(*kernel.stages.front().as<ir::Scatter>()),
        plan_(plan_scatter(scatter_)),
        type_(scatter_.output->type),
        threads_(kernel.threads) {}

  void write() {
    const ExprPrinter::Scope scope(printer_);
    const Expr item = ir::index(item_position, plan_.items());
    writer_.open_grid_loop(plan_.items(), plan_.lanes);
    if (!item.is_constant()) printer_.bind(item, "item");
    writer_.declare_indices(ir::floor_mod(item, ir::product(plan_.parallel)), plan_.parallel, 0);
    if (plan_.lanes == 1) {
      write_for_thread();
    } else {
      write_for_warp(ir::floor_div(item, ir::product(plan_.parallel)));
    }
    out_.close();
  }

 private:
  void write_for_thread() {
    const int loops = writer_.open_loops(plan_.walked, 0, 0, "#pragma unroll 2");
    out_.open("if ({})", printer_.declare(scatter_.mask));
    const std::string offset = printer_.declare(scatter_.offset);
    write_update(offset, printer_.declare(scatter_.value));
    writer_.close_loops(loops + 1);
  }

  void write_for_warp(Expr owner) {
    function_.include("runtime/cuda/scatter.cuh");
    function_.shared_bytes = std::max(function_.shared_bytes, queue_bytes * threads_);
    out_.line("static_assert(shared_bytes >= threads * cuda::scatter_queue_bytes);");
    const std::string count = function_.loop_end(ir::product(plan_.walked));
    const std::string own = plan_.owners == 1 ? "" : printer_.declare(owner);
    write_function_of_position("is_own", [&] {
      const std::string mask = printer_.declare(scatter_.mask);
      return own.empty() ? mask
                         : fmt::format("({} & {}) == {} && {}", printer_.declare(unreported(plan_.key)),
                                       plan_.owners - 1, own, mask);
    });
    const std::string update = fmt::format("cuda::Update<{}>", cpp_type(scatter_.value.type()));
    write_function_of_position("update_at", [&] {
      const std::string offset = printer_.declare(scatter_.offset);
      return fmt::format("{}{{{}, {}}}", update, offset, printer_.declare(scatter_.value));
    });
    out_.open("cuda::scatter_by_warp({}, is_own, update_at, [&](const {}& update)", count, update);
    write_update("update.offset", "update.value");
    out_.close(");");
  }

  template <class Result>
  void write_function_of_position(const char* name, Result result) {
    const ExprPrinter::Scope scope(printer_);
    const Expr position = ir::index(term_position, ir::product(plan_.walked));
    out_.open("const auto {} = [&]([[maybe_unused]] const int64_t position)", name);
    printer_.bind(position, "position");
    writer_.declare_indices(position, plan_.walked, 0);
    const std::string text = result();
    out_.line("return {};", text);
    out_.close(";");
  }

  /// The element and the value are stood in for by loads, whose names are bound.
  void write_update(const std::string& offset, const std::string& value) {
    const std::string element = fmt::format("{}[{}]", function_.entry.names.of(scatter_.output), offset);
    const auto named = [&](DType type, const std::string& text) {
      const Expr stand_in = ir::load(ir::new_buffer(ir::Role::variable, type, {1}, ""), {0});
      printer_.bind(stand_in, text);
      return ir::cast(compute_type(type_), stand_in);
    };
    const Expr update = named(scatter_.value.type(), value);
    const bool replaces = scatter_.combine == ir::Combine::replace;
    const std::string joined =
        replaces && scatter_.value.type() == type_
            ? value
            : printer_.print(ir::cast(
                  type_, replaces ? update : ir::combined(scatter_.combine, named(type_, element), update)));
    out_.line("{} = {};", element, joined);
  }

  DeviceFunction& function_;
  CodeWriter& out_;
  ExprPrinter& printer_;
  StageWriter writer_;
  const ir::Scatter& scatter_;
  ScatterPlan plan_;
  DType type_;
  int threads_;
};

}  // namespace

void write_scatter(DeviceFunction& function, const KernelPlan& plan) {
  ScatterWriter(function, plan).write();
}

}  // namespace onnx2cpp::codegen::cuda
