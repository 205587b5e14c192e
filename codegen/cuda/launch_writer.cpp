#include "codegen/cuda/launch_writer.hpp"

#include <algorithm>
#include <unordered_set>

#include "codegen/custom/emit.hpp"
#include "codegen/passes/analysis.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/ir/custom_call.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using Steps = std::vector<const ir::Step*>;

// Declares the dimensions that the steps use and don't define.
void declare_outer_dims(DeviceFunction& function, const Steps& steps) {
  std::unordered_set<ir::Expr> known;
  const auto note_definition = [&](const ir::Step& step) {
    if (const auto* size = step.as<ir::Size>()) known.insert(size->dim);
    if (const auto* loop = step.as<ir::Loop>()) known.insert(loop->counter);
  };
  for (const ir::Step* step : steps) {
    note_definition(*step);
    for (const ir::Block* block : ir::blocks_of(*step)) ir::for_each_step(*block, note_definition);
  }
  for (const ir::Step* step : steps) {
    for (const ir::Expr dim : dims_of(*step)) {
      if (known.insert(dim).second) function.use(dim);
    }
  }
}

bool any_within(const std::vector<GpuLaunch>& launches, const std::function<bool(const GpuLaunch&)>& holds) {
  return std::ranges::any_of(launches, [&](const GpuLaunch& launch) {
    return holds(launch) ||
           std::ranges::any_of(launch.inner, [&](const auto& side) { return any_within(side, holds); });
  });
}

const Team* team_of(const GpuLaunch& launch) {
  return launch.strands[0].plan ? launch.strands[0].plan->shared_team() : nullptr;
}

const Band* band_of(const GpuLaunch& launch) {
  const std::optional<GpuKernel>& plan = launch.strands[0].plan;
  return plan && plan->band ? &*plan->band : nullptr;
}

class LaunchWriter {
 public:
  LaunchWriter(Entry& entry, std::string space, WrittenLaunches& result)
      : entry_(entry), module_(entry.module), space_(std::move(space)), result_(result), host_(result.host) {}

  void write() {
    const std::vector<GpuLaunch>& launches = entry_.schedule.launches;
    if (any_within(launches, [&](const GpuLaunch& launch) { return may_halt_later_kernels(launch); })) {
      module_.load("cuda::Halt");
      host_.line("launcher.launch(cuda::Halt{{frame.control, 0}}, 1);");
    }
    if (any_within(launches, [](const GpuLaunch& launch) { return launch.is_fork; })) {
      module_.text.runtime_headers.insert("runtime/cuda/branches.cuh");
      host_.line("cuda::Branches branches(launcher, frame.control);");
    }
    write(entry_.schedule.program.body, launches);
  }

 private:
  /// After a check of its own that fails, the host launches no more, unless it is in a loop.
  bool may_halt_later_kernels(const GpuLaunch& launch) const {
    return std::ranges::any_of(launch.steps(), [&](const ir::Step* step) {
      return (!launch.is_for_host || step->as<ir::Loop>() != nullptr) && may_halt(*step);
    });
  }

  bool may_halt(const ir::Step& step) const {
    const auto is_late = [&](const ir::Check& check) { return !entry_.checked_on_entry.contains(&check); };
    if (const auto* check = step.as<ir::Check>()) return is_late(*check);
    return std::ranges::any_of(ir::blocks_of(step), [&](const ir::Block* block) {
      return std::ranges::any_of(block->checks, is_late) ||
             std::ranges::any_of(block->steps, [&](const ir::Step& inner) { return may_halt(inner); });
    });
  }

  void write(const ir::Block& block, const std::vector<GpuLaunch>& launches) {
    for (const ir::Check& check : block.checks) write(check);
    for (const GpuLaunch& launch : launches) {
      const ir::Step& step = *launch.strands[0].steps[0];
      if (module_.text.is_marked && launch.has_kernel())
        host_.line("if (onnx2cpp_mark({})) return;", marks_++);
      if (launch.is_fork) {
        write_fork(step, launch);
      } else if (launch.is_for_host) {
        write_control(step, launch);
      } else if (!write_custom(step) && !write_product(step, launch.strands[0])) {
        write(launch);
      }
    }
  }

  void write(const ir::Check& check) {
    if (entry_.checked_on_entry.contains(&check)) return;
    module_.load("cuda::Halt");
    if (open_forks_ > 0)
      return host_.line("if (branches.halts({}, {})) break;", !check.condition,
                        module_.failure_code(check.message));
    host_.line("if (cuda::halts({}, launcher, frame.control, {})) return;", !check.condition,
               module_.failure_code(check.message));
  }

  void write_decision(const ir::Step& step) {
    const ir::Expr condition = step.as<ir::If>()->condition;
    DeviceFunction function(entry_);
    function.add_field("cuda::Fork", "fork", "branches.fork()");
    function.await_earlier_kernels();
    if (may_be_halted_) return_if_halted(function);
    for (const ir::Expr dim : ir::find_all(condition, ir::Op::dim)) function.use(dim);
    for (const ir::Buffer* buffer : ir::reads_of(step)) function.use(buffer);
    function.block(
        "fork.decide([&]", [&] { function.line("return {};", condition); }, ");");
    host_.line("launcher.launch({}, 1);", define(function, step, {.strands = {{}}, .threads = 32}));
  }

  void write_fork(const ir::Step& step, const GpuLaunch& launch) {
    write_decision(step);
    ++open_forks_;
    for (std::size_t side = 0; side < launch.inner.size(); ++side) {
      host_.line("branches.take({});", side == 0);
      host_.block(
          "do", [&] { write(*ir::blocks_of(step)[side], launch.inner[side]); }, " while (false);");
    }
    --open_forks_;
    host_.line("branches.join();");
  }

  void write_control(const ir::Step& step, const GpuLaunch& launch) {
    const std::vector<std::vector<GpuLaunch>>& inner = launch.inner;
    if (const auto* check = step.as<ir::Check>()) write(*check);
    if (const auto* branch = step.as<ir::If>()) {
      host_.branch(
          launch.is_by_size ? host_.format("!launcher.takes_small_way({})", !branch->condition)
                            : fetched(branch->condition),
          [&] { write(branch->then_block, inner[0]); }, [&] { write(branch->else_block, inner[1]); });
    }
    if (const auto* loop = step.as<ir::Loop>()) {
      may_be_halted_ = may_be_halted_ || may_halt(step);
      For head{host_.print(loop->counter), fetched(loop->trips)};
      if (loop->resume != nullptr) head.end += " && " + read(pointer_to(loop->resume));
      host_.loop(head, [&] { write(loop->body, inner[0]); });
    }
  }

  std::string read(const std::string& pointer) {
    result_.reads_back = true;
    return fmt::format("launcher.read({})", pointer);
  }

  /// A value that may need the GPU's results. Those may change later, so nothing printed here is reused.
  std::string fetched(ir::Expr value) {
    std::string text;
    host_.scoped([&] {
      for (const ir::Expr node : ir::post_order({value})) {
        std::string pointer;
        if (node.op() == ir::Op::load) {
          pointer = pointer_to(node->buffer) +
                    (node->operands.size() == 2 ? " + " + host_.declare(node.operand(1)) : "");
        } else if (node.op() == ir::Op::dim && node->dim_kind == ir::DimKind::measured) {
          pointer = fmt::format("cuda::Control::measured(frame.control) + {}", entry_.measured.at(node));
        }
        if (pointer.empty()) continue;
        const std::string name = host_.fresh_name('r');
        host_.let("const auto", name, read(pointer));
        host_.bind(node, name);
      }
      text = host_.declare(value);
    });
    return text;
  }

  std::string pointer_to(const ir::Buffer* buffer) {
    if (is_port(buffer)) return entry_.names.of(buffer);
    if (buffer->role == ir::Role::constant) return module_.weights.constant(buffer);
    return fmt::format("at<{}>(frame.arena, sizes.slot[{}])", cpp_type(buffer->type),
                       entry_.schedule.memory.slot_of.at(buffer));
  }

  std::string bound_of(ir::Expr size) {
    return host_.print(ir::upper_bound(size).value_or(ir::Expr(ir::max_dimension)));
  }

  static void write(DeviceFunction& function, const Strand& strand) {
    if (strand.plan) return write_kernel(function, *strand.plan);
    function.await_earlier_kernels();
    write_region(function, strand);
  }

  /// Each strand has a range of the blocks. Returns the host's name for their number.
  std::string write_side_by_side(DeviceFunction& function, const GpuLaunch& launch) {
    const bool had_waited = function.has_waited;
    std::string first = "0";
    for (const Strand& strand : launch.strands) {
      const std::string end = host_.fresh_name('e');
      function.add_field("int64_t", end, end);
      function.has_waited = had_waited;
      function.branch("grid.block < " + end, [&] {
        function.offer("const cuda::Place", "place", fmt::format("grid.among({}, {})", first, end));
        write(function, strand);
        function.line("return;");
      });
      host_.let("const int64_t", end,
                fmt::format("{} + launcher.granted({})", first, bound_of(strand.blocks)));
      first = end;
    }
    return first;
  }

  void write(const GpuLaunch& launch) {
    const Steps steps = launch.steps();
    DeviceFunction function(entry_);
    if (!launch.admits_next.is_constant())
      function.add_field("int64_t", "admits_next", host_.print(launch.admits_next));
    if (!launch.admits_next.is(0))
      function.admission = fmt::format("{}cuda::admit_next_kernel();",
                                       launch.admits_next.is(1) ? "" : "if (admits_next != 0) ");
    if (may_be_halted_) return_if_halted(function);
    declare_outer_dims(function, steps);
    const Strand& first = launch.strands[0];
    const bool has_parts = launch.strands.size() > 1;
    if (!has_parts) write(function, first);
    const std::string blocks = has_parts ? write_side_by_side(function, launch) : bound_of(first.blocks);
    ir::Step whole;
    for (const ir::Step* step : steps) {
      whole.nodes.insert(whole.nodes.end(), step->nodes.begin(), step->nodes.end());
      may_be_halted_ = may_be_halted_ || may_halt(*step);
    }
    if (band_of(launch) != nullptr)
      return host_.line("launcher.launch_bands({}, {});", define(function, whole, launch), first.plan->rows);
    if (const Team* team = team_of(launch))
      return host_.line("launcher.launch_teams({}, {}, {}, {});", define(function, whole, launch), blocks,
                        team->is_cluster, first.plan->needs_teams());
    host_.line("launcher.launch{}({}, {});",
               has_parts                               ? "_parts"
               : first.plan || first.blocks->high <= 1 ? ""
                                                       : "_together",
               define(function, whole, launch), blocks);
  }

  static void return_if_halted(DeviceFunction& function) {
    function.use_control();
    function.await_earlier_kernels();
    function.line("if (control->is_running == 0) return;");
  }

  void return_if_halted() {
    if (may_be_halted_) host_.line("if ({} == 0) return;", read("&frame.control->is_running"));
  }

  /// By the runtime's own kernel or by cuBLAS. False where the product needs a kernel that looks at the GPU's
  /// state.
  bool write_product(const ir::Step& step, const Strand& strand) {
    if (!strand.plan || strand.plan->form != Form::gemm) return false;
    const GpuKernel& plan = *strand.plan;
    const ir::MatMul& product = *plan.stages.front().as<ir::MatMul>();
    const bool is_forced = module_.options.gemm == Gemm::library;
    if (!is_forced &&
        (may_be_halted_ || !std::ranges::all_of(ir::expressions_of(plan.stages.front()), is_known_to_host)))
      return false;
    const std::string kernel = gemm_kernel(plan, module_);
    const auto call_library = [&] { write_library_call(product); };
    const auto launch = [&] {
      module_.load(kernel);
      host_.line("launcher.launch({0}{{gemm}}, {0}{{gemm}}.tiles());", kernel);
    };
    host_.comment(nodes_comment(step));
    host_.block("", [&] {
      return_if_halted();
      for (const ir::Buffer* buffer : named_buffers(plan)) {
        if (!is_port(buffer)) host_.let("auto* const", host_.name(buffer), pointer_to(buffer));
      }
      host_.let("const auto", "gemm",
                gemm_value(
                    product, [&](ir::Expr size) { return fetched(size); }, entry_.names, module_.weights));
      if (is_forced) return call_library();
      const bool may_call_library = plan.is_for_library && open_forks_ == 0;
      may_call_library ? host_.where_defined("ONNX2CPP_USE_CUBLAS", call_library, launch) : launch();
    });
    return true;
  }

  /// False unless the step is a custom operator. Its kernel can't look at the GPU's state, so the host does.
  bool write_custom(const ir::Step& step) {
    const ir::Call* call = ir::custom_call_of(step);
    if (call == nullptr) return false;
    host_.comment(nodes_comment(step));
    return_if_halted();
    host_.verbatim(custom::gpu_launch(*call, {[&](const ir::Buffer* buffer) { return pointer_to(buffer); },
                                              [&](ir::Expr scalar) { return fetched(scalar); }}));
    return true;
  }

  void write_library_call(const ir::MatMul& product) {
    result_.calls_library = module_.text.may_call_blas = true;
    module_.text.runtime_headers.insert("runtime/cuda/library_kernels.cuh");
    module_.load("cuda::FinishProduct");
    host_.line("cuda::multiply_by_library(launcher, gemm, {}, {});",
               has_packed_right(product) ? module_.weights.plain(product) : "gemm.right",
               module_.options.precision == Precision::fp16);
  }

  /// Writes a kernel's struct, and returns the host's expression for it.
  std::string define(DeviceFunction& function, const ir::Step& step, const GpuLaunch& launch) {
    const std::string name = entry_.names.kernel(step);
    const Team* team = team_of(launch);
    const Band* band = band_of(launch);
    module_.load(space_ + "::" + name, band != nullptr                       ? "_for_bands"
                                       : team != nullptr && team->is_cluster ? "_for_clusters"
                                                                             : "");
    Statements& out = result_.kernels;
    out.comment(nodes_comment(step));
    out.structure(name, [&] {
      out.line("static constexpr int threads = {}, shared_bytes = {}, least_blocks = {};", launch.threads,
               function.shared_bytes, launch.least_blocks);
      if (team != nullptr) out.line("static constexpr int team_blocks = {};", team->blocks);
      if (band != nullptr)
        out.line("static constexpr layout::Bands bands{{{}, {}, {}, {}, {}}};", band->shape.step,
                 band->shape.halo_rows, band->shape.row_bytes, band->shape.halo_bytes,
                 band->shape.sharing_blocks);
      for (const std::string& field : function.fields.declarations) out.line("{};", field);
      out.verbatim("");
      out.block(
          fmt::format(
              "__device__ __forceinline__ void operator()([[maybe_unused]] const cuda::Place& {}) const",
              launch.strands.size() > 1 ? "grid" : "place"),
          [&] { out.append(function); });
    });
    return fmt::format("{}{{{}}}", name, join(function.fields.names));
  }

  Entry& entry_;
  Module& module_;
  std::string space_;
  WrittenLaunches& result_;
  Code& host_;
  int marks_ = 0;
  int open_forks_ = 0;
  bool may_be_halted_ = false;  ///< An earlier kernel tests a check.
};

}  // namespace

void write_launches(Entry& entry, const std::string& space, WrittenLaunches& result) {
  LaunchWriter(entry, space, result).write();
}

}  // namespace onnx2cpp::codegen::cuda
