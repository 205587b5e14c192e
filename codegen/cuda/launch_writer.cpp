#include "codegen/cuda/launch_writer.hpp"

#include <algorithm>

#include "codegen/cuda/kernel_writer.hpp"
#include "codegen/cuda/launches.hpp"
#include "codegen/cuda/region_writer.hpp"
#include "codegen/custom/emit.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/ir/custom_call.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

// Tiles load their weights before they wait, so they gain by an early start. Other blocks would only crowd
// onto the multiprocessors that are idle at the time.
bool has_tiles(const Launch& launch) {
  const std::optional<KernelPlan>& plan = launch.strands.back().plan;
  return plan && plan->form == Form::tiles;
}

// Left to itself, the compiler saves registers: it gives up a tile's loads in flight, and remakes what a
// warp's layers could keep. This allows 128 for each thread.
int least_blocks(const Launch& launch) {
  const std::optional<KernelPlan>& plan = launch.strands.back().plan;
  return has_tiles(launch) || (plan && plan->exchange_bytes != 0 && plan->holds_weights)
             ? 512 / launch.threads
             : 0;
}

class LaunchWriter {
 public:
  LaunchWriter(Entry& entry, std::string space)
      : entry_(entry),
        module_(entry.module),
        space_(std::move(space)),
        printer_(host_, entry.names, ExprPrinter::Mode::size) {}

  WrittenLaunches write() {
    const ir::Block& body = entry_.schedule.program.body;
    if (std::any_of(body.steps.begin(), body.steps.end(),
                    [&](const ir::Step& step) { return may_halt(step); })) {
      module_.load("cuda::Halt");
      host_.line("launcher.launch(cuda::Halt{{frame.control, 0}}, 1);");
    }
    write(body);
    result_.kernels = kernels_.text();
    result_.host_code = host_.text();
    return result_;
  }

 private:
  bool may_halt(const ir::Step& step) const {
    const auto is_late = [&](const ir::Check& check) { return !entry_.checked_on_entry.contains(&check); };
    if (const auto* check = step.as<ir::Check>()) return is_late(*check);
    for (const ir::Block* block : ir::blocks_of(step)) {
      if (std::any_of(block->checks.begin(), block->checks.end(), is_late)) return true;
      if (std::any_of(block->steps.begin(), block->steps.end(),
                      [&](const ir::Step& inner) { return may_halt(inner); }))
        return true;
    }
    return false;
  }

  void write(const ir::Block& block) {
    const ExprPrinter::Scope scope(printer_);
    for (const ir::Check& check : block.checks) write(check);
    const std::vector<Launch> launches = launches_of(block, module_.options);
    for (const Launch& launch : launches) {
      const ir::Step& step = *launch.strands[0].steps[0];
      if (!launch.is_for_host) {
        if (!write_custom(step) && !write_product(step, launch.strands[0]))
          write(launch, &launch != &launches.back() && has_tiles(*(&launch + 1)));
        continue;
      }
      if (const auto* check = step.as<ir::Check>()) write(*check);
      if (const auto* branch = step.as<ir::If>()) write(*branch);
      if (const auto* loop = step.as<ir::Loop>()) {
        may_be_halted_ = may_be_halted_ || may_halt(step);
        write(*loop);
      }
    }
  }

  void write(const ir::Check& check) {
    if (entry_.checked_on_entry.contains(&check)) return;
    const std::string fails = printer_.print(!check.condition);
    host_.line("if (cuda::halts({}, launcher, frame.control, {})) return;", fails,
               module_.failure_code(check.message));
  }

  void write(const ir::If& branch) {
    host_.open("if ({})", fetched(branch.condition));
    write(branch.then_block);
    host_.reopen("else");
    write(branch.else_block);
    host_.close();
  }

  void write(const ir::Loop& loop) {
    const std::string& counter = entry_.names.of(loop.counter);
    std::string condition = fmt::format("{} < {}", counter, fetched(loop.trips));
    if (loop.resume != nullptr) condition += " && " + read(pointer_to(loop.resume));
    host_.open("for (int64_t {0} = 0; {1}; ++{0})", counter, condition);
    write(loop.body);
    host_.close();
  }

  std::string read(const std::string& pointer) {
    result_.reads_back = true;
    return fmt::format("launcher.read({})", pointer);
  }

  /// A value that may need the GPU's results. Those may change later, so nothing printed here is reused.
  std::string fetched(ir::Expr value) {
    const ExprPrinter::Scope scope(printer_);
    for (const ir::Expr node : ir::post_order({value})) {
      std::string pointer;
      if (node.op() == ir::Op::load) {
        pointer = pointer_to(node->buffer) +
                  (node->operands.size() == 2 ? " + " + printer_.declare(node.operand(1)) : "");
      } else if (node.op() == ir::Op::dim && node->dim_kind == ir::DimKind::measured) {
        pointer = fmt::format("cuda::Control::measured(frame.control) + {}", entry_.measured.at(node));
      }
      if (pointer.empty()) continue;
      const std::string name = printer_.fresh_name('r');
      host_.line("const auto {} = {};", name, read(pointer));
      printer_.bind(node, name);
    }
    return printer_.declare(value);
  }

  std::string pointer_to(const ir::Buffer* buffer) {
    if (is_port(buffer)) return entry_.names.of(buffer);
    if (buffer->role == ir::Role::constant) return module_.weights.constant(buffer);
    return fmt::format("at<{}>(frame.arena, sizes.slot[{}])", cpp_type(buffer->type),
                       entry_.schedule.memory.slot_of.at(buffer));
  }

  std::string bound_of(ir::Expr size) {
    return printer_.print(ir::upper_bound(size).value_or(ir::Expr(ir::max_dimension)));
  }

  /// Returns the blocks that it can use.
  ir::Expr write(DeviceFunction& function, const Strand& strand, int threads) const {
    if (strand.plan) write_kernel(function, *strand.plan);
    if (strand.plan && strand.plan->form != Form::gemm) return blocks_for(*strand.plan);
    const ir::Expr blocks = region_blocks(strand.steps);
    if (strand.plan) return blocks;
    function.await_earlier_kernels();
    write_region(function, strand.steps, threads, blocks->high <= 1);
    return blocks;
  }

  /// Each strand has a range of the blocks. Returns the host's name for their number.
  std::string write_side_by_side(DeviceFunction& function, const Launch& launch) {
    const bool had_waited = function.has_waited;
    std::string first = "0";
    for (const Strand& strand : launch.strands) {
      const ExprPrinter::Scope scope(function.printer);
      const std::string end = printer_.fresh_name('e');
      function.add_field("int64_t " + end, end);
      function.out.open("if (grid.block < {})", end);
      function.out.line("[[maybe_unused]] const cuda::Place place = grid.among({}, {});", first, end);
      function.has_waited = had_waited;
      const std::string blocks = bound_of(write(function, strand, launch.threads));
      function.out.line("return;");
      function.out.close();
      host_.line("const int64_t {} = {} + launcher.granted({});", end, first, blocks);
      first = end;
    }
    return first;
  }

  void write(const Launch& launch, bool admits_next) {
    Steps steps;
    for (const Strand& strand : launch.strands)
      steps.insert(steps.end(), strand.steps.begin(), strand.steps.end());
    DeviceFunction function(entry_);
    function.admits_next = admits_next;
    if (may_be_halted_) {
      function.use_control();
      function.await_earlier_kernels();
      function.out.line("if (control->is_running == 0) return;");
    }
    declare_outer_dims(function, steps);
    const char* call = "launch_parts";
    std::string blocks;
    if (launch.strands.size() > 1) {
      blocks = write_side_by_side(function, launch);
    } else {
      const ir::Expr count = write(function, launch.strands[0], launch.threads);
      call = launch.strands[0].plan || count->high <= 1 ? "launch" : "launch_together";
      blocks = bound_of(count);
    }
    ir::Step whole;
    for (const ir::Step* step : steps) {
      whole.nodes.insert(whole.nodes.end(), step->nodes.begin(), step->nodes.end());
      may_be_halted_ = may_be_halted_ || may_halt(*step);
    }
    host_.line("launcher.{}({}, {});", call, define(function, whole, launch), blocks);
  }

  /// By the runtime's own kernel or by cuBLAS. False where the product needs a kernel that looks at the GPU's
  /// state.
  bool write_product(const ir::Step& step, const Strand& strand) {
    if (!strand.plan || strand.plan->form != Form::gemm) return false;
    const KernelPlan& plan = *strand.plan;
    const ir::MatMul& product = *plan.stages.front().as<ir::MatMul>();
    const ir::Shape sizes = gemm_sizes(product);
    const bool is_forced = module_.options.gemm == Gemm::library;
    if (!is_forced && (may_be_halted_ || !std::all_of(sizes.begin(), sizes.end(), is_known_to_host)))
      return false;

    const std::string kernel = gemm_kernel(product, module_);
    const ExprPrinter::Scope scope(printer_);
    host_.line("// {}", nodes_comment(step));
    host_.open("");
    if (may_be_halted_) host_.line("if ({} == 0) return;", read("&frame.control->is_running"));
    for (const ir::Buffer* buffer : named_buffers(plan)) {
      if (!is_port(buffer)) host_.line("auto* const {} = {};", entry_.names.of(buffer), pointer_to(buffer));
    }
    std::vector<std::string> texts;
    for (const ir::Expr size : sizes) texts.push_back(fetched(size));
    host_.line("const auto gemm = {};", gemm_value(product, texts, entry_.names, module_.weights));
    const bool may_call = is_for_library(product, module_.options);
    if (may_call && !is_forced) host_.verbatim("#if defined(ONNX2CPP_USE_CUBLAS)");
    if (may_call) write_library_call(product);
    if (may_call && !is_forced) host_.verbatim("#else");
    if (!is_forced) {
      module_.load(kernel);
      host_.line("launcher.launch({}{{gemm}}, gemm.tiles());", kernel);
    }
    if (may_call && !is_forced) host_.verbatim("#endif");
    host_.close();
    return true;
  }

  /// False unless the step is a custom operator. Its kernel can't look at the GPU's state, so the host does.
  bool write_custom(const ir::Step& step) {
    const ir::Call* call = ir::custom_call_of(step);
    if (call == nullptr) return false;
    host_.line("// {}", nodes_comment(step));
    if (may_be_halted_) host_.line("if ({} == 0) return;", read("&frame.control->is_running"));
    host_.verbatim(custom::gpu_launch(*call, {[&](const ir::Buffer* buffer) { return pointer_to(buffer); },
                                              [&](ir::Expr scalar) { return fetched(scalar); }}));
    return true;
  }

  void write_library_call(const ir::MatMul& product) {
    result_.calls_library = module_.calls_library = true;
    module_.headers.insert("runtime/cuda/library_kernels.cuh");
    module_.load("cuda::FinishProduct");
    host_.line("cuda::multiply_by_library(launcher, gemm, {}, {});",
               has_packed_right(product) ? module_.weights.plain(product) : "gemm.right",
               module_.options.precision == Precision::fp16);
  }

  /// Writes a kernel's struct, and returns the host's expression for it.
  std::string define(const DeviceFunction& function, const ir::Step& step, const Launch& launch) {
    const std::string name = entry_.names.kernel(step);
    module_.load(space_ + "::" + name);
    kernels_.line("// {}", nodes_comment(step));
    kernels_.open("struct {}", name);
    kernels_.line("static constexpr int threads = {}, shared_bytes = {}, least_blocks = {};", launch.threads,
                  function.shared_bytes, least_blocks(launch));
    std::vector<std::string> values;
    for (const DeviceFunction::Field& field : function.fields()) {
      kernels_.line("{};", field.declaration);
      values.push_back(field.value);
    }
    kernels_.verbatim("");
    kernels_.open("__device__ __forceinline__ void operator()([[maybe_unused]] const cuda::Place& {}) const",
                  launch.strands.size() > 1 ? "grid" : "place");
    function.copy_body_to(kernels_);
    kernels_.close();
    kernels_.close(";\n");
    return fmt::format("{}{{{}}}", name, join(values));
  }

  Entry& entry_;
  Module& module_;
  std::string space_;
  CodeWriter kernels_;
  CodeWriter host_;
  ExprPrinter printer_;
  WrittenLaunches result_;
  bool may_be_halted_ = false;  ///< An earlier kernel tests a check.
};

}  // namespace

WrittenLaunches write_launches(Entry& entry, const std::string& space) {
  return LaunchWriter(entry, space).write();
}

}  // namespace onnx2cpp::codegen::cuda
