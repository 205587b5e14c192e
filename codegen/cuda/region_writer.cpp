#include "codegen/cuda/device_function.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

/// A barrier follows each step. One also follows each read of a condition or a size, since the next step may
/// overwrite it while slower threads have yet to look.
class RegionWriter {
 public:
  RegionWriter(DeviceFunction& function, const Strand& strand) : code_(function), strand_(strand) {}

  void write(const ir::Step& step) {
    if (step.as<ir::Kernel>() != nullptr) {
      code_.comment(nodes_comment(step));
      code_.block("", [&] { write_kernel(code_, strand_.region_plans.at(&step)); });
      write_barrier();
    }
    if (const auto* branch = step.as<ir::If>()) code_.block("", [&] { write(*branch, step); });
    if (const auto* loop = step.as<ir::Loop>()) write(*loop);
    if (const auto* size = step.as<ir::Size>()) write(*size);
    if (const auto* check = step.as<ir::Check>()) write(*check);
  }

 private:
  void write_barrier() {
    if (strand_.blocks->high <= 1) return code_.line("__syncthreads();");
    code_.use_control();
    code_.line("cuda::synchronize_grid(place, control);");
  }

  void write(const ir::Block& block) {
    for (const ir::Check& check : block.checks) write(check);
    for (const ir::Step& step : block.steps) write(step);
  }

  void write(const ir::Check& check) {
    if (code_.entry.checked_on_entry.contains(&check)) return;
    code_.use_control();
    code_.line("if (cuda::halts({}, control, {})) return;", !check.condition,
               code_.entry.module.failure_code(check.message));
  }

  void write(const ir::Size& size) {
    code_.use_control();
    code_.line("int64_t {};", size.dim);
    code_.block("", [&] {
      code_.use(size.source);
      code_.line("{} = {}[0];", size.dim, size.source);
    });
    code_.line("if (place.thread(threads) == 0) cuda::Control::measured(control)[{}] = {};",
               code_.entry.measured.at(size.dim), size.dim);
    write_barrier();
  }

  void write(const ir::If& branch, const ir::Step& step) {
    const std::string taken = code_.fresh_name('c');
    for (const ir::Buffer* buffer : ir::reads_of(step)) code_.use(buffer);
    // What is read here may change inside the branches, so they must not reuse it.
    code_.scoped([&] { code_.let("const bool", taken, code_.print(branch.condition)); });
    if (!branch.condition.is_size()) write_barrier();
    code_.branch(
        taken, [&] { write(branch.then_block); }, [&] { write(branch.else_block); });
  }

  void write(const ir::Loop& loop) {
    const std::string trips = code_.declare(loop.trips);
    code_.loop({code_.print(loop.counter), trips, "#pragma unroll 1"}, [&] {
      if (loop.resume != nullptr) {
        code_.use(loop.resume);
        code_.let("const bool", "resumes", code_.name(loop.resume) + "[0]");
        write_barrier();
        code_.line("if (!resumes) break;");
      }
      write(loop.body);
    });
  }

  DeviceFunction& code_;
  const Strand& strand_;
};

}  // namespace

void write_region(DeviceFunction& function, const Strand& strand) {
  RegionWriter writer(function, strand);
  for (const ir::Step* step : strand.steps) writer.write(*step);
}

}  // namespace onnx2cpp::codegen::cuda
