#include <algorithm>

#include "codegen/cuda/stage_writer.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using ir::Expr;

// A report is a store, which would keep loads from overlapping. The update's own offset makes it. An index
// that fails the call needs no particular owner, so it is bounded only where something is loaded by it.
Expr unreported(Expr key) {
  const bool loads_by_data = std::ranges::any_of(ir::find_all(key, ir::Op::load), [](Expr load) {
    return std::ranges::any_of(load->operands, [](Expr operand) { return operand->reads_memory; });
  });
  return ir::rewrite(key, [&](Expr node) {
    if (node.op() != ir::Op::checked) return node;
    const Expr index = node.operand(1);
    if (node.operand(0).is(1) && index->reads_memory && !loads_by_data) return index;
    return ir::select(ir::in_range(index, node.operand(2)), index, 0);
  });
}

class ScatterWriter {
 public:
  ScatterWriter(DeviceFunction& function, const GpuKernel& kernel)
      : code_(function),
        scatter_(*kernel.stages.front().as<ir::Scatter>()),
        plan_(*kernel.scatter),
        threads_(kernel.threads) {}

  void write() {
    code_.name_axes(scatter_.shape, {}, false);
    for_each_item(code_, plan_.items(), plan_.lanes, [&] {
      const Expr item = ir::index(item_position, plan_.items());
      if (plan_.moves_rows) return write_for_block(item);
      declare_indices(code_, ir::floor_mod(item, ir::product(plan_.parallel)), plan_.parallel, 0);
      plan_.lanes == 1 ? write_for_thread()
                       : write_for_warp(ir::floor_div(item, ir::product(plan_.parallel)));
    });
  }

 private:
  void write_for_thread() {
    for (const Expr extent : plan_.walked) code_.require_countable(extent);
    code_.loops(loops_over(code_, plan_.walked, 0, 0, "#pragma unroll 2", false), [&] {
      code_.branch(code_.declare(scatter_.mask), [&] {
        const std::string offset = code_.declare(scatter_.offset);
        write_update(offset, code_.declare(scatter_.value));
      });
    });
  }

  void write_for_warp(Expr owner) {
    code_.include("runtime/cuda/scatter.cuh");
    code_.shared_bytes = std::max(code_.shared_bytes, std::int64_t{layout::scatter_queue_bytes} * threads_);
    const std::string count = code_.loop_end(ir::product(plan_.walked));
    const std::string own = plan_.owners == 1 ? "" : code_.declare(owner);
    write_function_of_position("is_own", [&] {
      const std::string mask = code_.declare(scatter_.mask);
      return own.empty() ? mask
                         : fmt::format("({} & {}) == {} && {}", code_.declare(unreported(plan_.key)),
                                       plan_.owners - 1, own, mask);
    });
    const std::string update = fmt::format("cuda::Update<{}>", cpp_type(scatter_.value.type()));
    write_function_of_position("update_at", [&] {
      const std::string offset = code_.declare(scatter_.offset);
      return fmt::format("{}{{{}, {}}}", update, offset, code_.declare(scatter_.value));
    });
    code_.block(
        fmt::format("cuda::scatter_by_warp({}, is_own, update_at, [&](const {}& update)", count, update),
        [&] { write_update("update.offset", "update.value"); }, ");");
  }

  void write_for_block(Expr owner) {
    code_.include("runtime/cuda/row_scatter.cuh");
    code_.shared_bytes = std::max(code_.shared_bytes, std::int64_t{layout::row_queue_bytes} * threads_);
    const std::string count = code_.loop_end(ir::product(plan_.walked));
    const std::string columns = code_.loop_end(ir::product(plan_.parallel));
    write_function_of_position("key_at", [&] {
      return code_.format("cuda::RowKey{{{}, {}}}", unreported(plan_.key), scatter_.mask);
    });
    write_function_of_position(
        "offset_at", [&] { return code_.format("int64_t{{{}}}", scatter_.offset); }, true);
    write_function_of_position(
        "value_at", [&] { return code_.format("{}{{{}}}", cpp_type(scatter_.value.type()), scatter_.value); },
        true);
    code_.block(
        code_.format("cuda::scatter_rows<threads, {}>({}, {}, {}, {}, key_at, offset_at, value_at, "
                     "[&]([[maybe_unused]] {} present, {} update)",
                     plan_.owners, scatter_.output, owner, count, columns, cpp_type(scatter_.output->type),
                     cpp_type(scatter_.value.type())),
        [&] { code_.line("return {};", joined("present", "update")); }, ");");
  }

  void write_function_of_position(const char* name, const std::function<std::string()>& result,
                                  bool has_column = false) {
    const auto body = [&] {
      if (has_column)
        declare_indices(code_, named(tile_row_position, plan_.parallel, "column"), plan_.parallel, 0);
      declare_indices(code_, named(term_position, plan_.walked, "position"), plan_.walked, 0);
      code_.line("return {};", result());
    };
    code_.block(fmt::format("const auto {} = [&]([[maybe_unused]] const int64_t position{})", name,
                            has_column ? ", [[maybe_unused]] const int64_t column" : ""),
                body, ";");
  }

  Expr named(std::size_t position, const ir::Shape& shape, const char* name) {
    const Expr index = ir::index(position, ir::product(shape));
    if (!index.is_constant()) code_.bind(index, name);
    return index;
  }

  void write_update(const std::string& offset, const std::string& value) {
    const std::string element = code_.format("{}[{}]", scatter_.output, offset);
    code_.line("{} = {};", element, joined(element, value));
  }

  std::string joined(const std::string& element, const std::string& value) {
    const DType type = scatter_.output->type;
    if (scatter_.combine == ir::Combine::replace && scatter_.value.type() == type) return value;
    const Expr update = ir::cast(compute_type(type), code_.stand_in(scatter_.value.type(), value));
    const Expr present = ir::cast(compute_type(type), code_.stand_in(type, element));
    return code_.print(ir::cast(type, ir::combined(scatter_.combine, present, update)));
  }

  DeviceFunction& code_;
  const ir::Scatter& scatter_;
  const ScatterPlan& plan_;
  int threads_;
};

}  // namespace

void write_scatter(DeviceFunction& function, const GpuKernel& plan) { ScatterWriter(function, plan).write(); }

}  // namespace onnx2cpp::codegen::cuda
