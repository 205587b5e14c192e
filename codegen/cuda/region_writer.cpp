#include "codegen/cuda/region_writer.hpp"

#include <algorithm>

#include "codegen/cuda/kernel_writer.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

/// A barrier follows each step. One also follows each read of a condition or a size, since the next step may
/// overwrite it while slower threads have yet to look.
class RegionWriter {
 public:
  RegionWriter(DeviceFunction& function, int threads, bool has_one_block)
      : function_(function),
        out_(function.out),
        names_(function.entry.names),
        threads_(threads),
        has_one_block_(has_one_block) {}

  void write(const ir::Step& step) {
    if (const auto* kernel = step.as<ir::Kernel>()) {
      out_.line("// {}", nodes_comment(step));
      out_.open("");
      write_kernel(function_, plan_kernel(*kernel, function_.entry.module.options, threads_));
      out_.close();
      write_barrier();
    }
    if (const auto* branch = step.as<ir::If>()) write(*branch, step);
    if (const auto* loop = step.as<ir::Loop>()) write(*loop);
    if (const auto* size = step.as<ir::Size>()) write(*size);
    if (const auto* check = step.as<ir::Check>()) write(*check);
  }

 private:
  void write_barrier() {
    if (!has_one_block_) function_.use_control();
    out_.verbatim(has_one_block_ ? "__syncthreads();" : "cuda::synchronize_grid(place, control);");
  }

  void write(const ir::Block& block) {
    const ExprPrinter::Scope scope(function_.printer);
    for (const ir::Check& check : block.checks) write(check);
    for (const ir::Step& step : block.steps) write(step);
  }

  void write(const ir::Check& check) {
    if (function_.entry.checked_on_entry.contains(&check)) return;
    function_.use_control();
    const std::string fails = function_.printer.print(!check.condition);
    out_.line("if (cuda::halts({}, control, {})) return;", fails,
              function_.entry.module.failure_code(check.message));
  }

  void write(const ir::Size& size) {
    const std::string& name = names_.of(size.dim);
    function_.use_control();
    out_.line("int64_t {};", name);
    out_.open("");
    function_.declare(size.source);
    out_.line("{} = {}[0];", name, names_.of(size.source));
    out_.close();
    out_.line("if (place.thread(threads) == 0) cuda::Control::measured(control)[{}] = {};",
              function_.entry.measured.at(size.dim), name);
    write_barrier();
  }

  void write(const ir::If& branch, const ir::Step& step) {
    const std::string taken = function_.printer.fresh_name('c');
    out_.open("");
    for (const ir::Buffer* buffer : ir::reads_of(step)) function_.declare(buffer);
    {
      // What is read here may change inside the branches, so they must not reuse it.
      const ExprPrinter::Scope scope(function_.printer);
      const std::string condition = function_.printer.print(branch.condition);
      out_.line("const bool {} = {};", taken, condition);
    }
    if (!branch.condition.is_size()) write_barrier();
    out_.open("if ({})", taken);
    write(branch.then_block);
    out_.reopen("else");
    write(branch.else_block);
    out_.close();
    out_.close();
  }

  void write(const ir::Loop& loop) {
    const std::string trips = function_.printer.declare(loop.trips);
    out_.verbatim("#pragma unroll 1");
    out_.open("for (int64_t {0} = 0; {0} < {1}; ++{0})", names_.of(loop.counter), trips);
    if (loop.resume != nullptr) {
      function_.declare(loop.resume);
      out_.line("const bool resumes = {}[0];", names_.of(loop.resume));
      write_barrier();
      out_.line("if (!resumes) break;");
    }
    write(loop.body);
    out_.close();
  }

  DeviceFunction& function_;
  CodeWriter& out_;
  Names& names_;
  int threads_;
  bool has_one_block_;
};

}  // namespace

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
      if (known.insert(dim).second) function.declare(dim);
    }
  }
}

void write_region(DeviceFunction& function, const Steps& steps, int threads, bool has_one_block) {
  RegionWriter writer(function, threads, has_one_block);
  for (const ir::Step* step : steps) writer.write(*step);
}

}  // namespace onnx2cpp::codegen::cuda
