#include "codegen/cuda/entry.hpp"

#include <algorithm>

#include "codegen/cuda/launch_writer.hpp"
#include "codegen/loops/sizes.hpp"
#include "codegen/passes/analysis.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

std::string sizes_call(const char* function, const std::string& dims, std::size_t count) {
  std::vector<std::string> arguments;
  for (std::size_t dim = 0; dim < count; ++dim)
    arguments.push_back(fmt::format("static_cast<std::size_t>({}[{}])", dims, dim));
  return fmt::format("{}({})", function, join(arguments));
}

class EntryWriter {
 public:
  EntryWriter(Module& module, const Schedule& schedule)
      : entry_{module, schedule, Names(schedule.program)},
        program_(schedule.program),
        ports_(port_buffers(program_)) {
    for (const ir::Check& check : program_.body.checks) entry_.checked_on_entry.insert(&check);
    ir::for_each_step(program_.body, [&](const ir::Step& step) {
      if (const auto* size = step.as<ir::Size>()) entry_.measured.emplace(size->dim, entry_.measured.size());
    });
    module.measured_dims = std::max(module.measured_dims, entry_.measured.size());
  }

  std::string write(const std::string& space) {
    Code checks(entry_.names, Code::Mode::size);
    write_early_checks(program_.body, checks);
    write_launches(entry_, space, launches_);
    out_.line("namespace {} {{\n", space);
    write_sizes(entry_.schedule, entry_.names, out_);
    out_.append(launches_.kernels);
    if (const auto& rows = entry_.schedule.row_entry) write_row_entry(*rows);
    host_function(
        "cuda::Needs measure([[maybe_unused]] const int64_t* dims, [[maybe_unused]] std::size_t* bytes, bool "
        "up_to)",
        fmt::format("up_to ? {} : {}", sizes_call("sizes_up_to", "dims", stated_dim_count(program_)),
                    sizes_for("dims")),
        [&](Code& code) {
          code.append(checks);
          write_measure(code);
        });
    host_function("void describe([[maybe_unused]] cuda::Launcher& launcher, const cuda::Frame& frame)",
                  sizes_for("frame.dims"), [&](Code& code) { write_describe(code); });
    if (!program_.counts.empty()) {
      host_function("void trim([[maybe_unused]] const int64_t* dims, void* const* ports, std::size_t* bytes)",
                    sizes_for("dims"), [&](Code& code) { write_trim(code); });
    }
    out_.function("inline cuda::EntryPoint entry_point()", [&] { write_entry_point(); });
    out_.line("}}  // namespace {}\n", space);
    return out_.printed();
  }

 private:
  std::size_t port_of(const ir::Buffer* buffer) const {
    return static_cast<std::size_t>(std::ranges::find(ports_, buffer) - ports_.begin());
  }
  std::string sizes_for(const std::string& dims) const {
    return sizes_call("sizes_for", dims, program_.free_dims.size());
  }

  bool is_one_kernel() const {
    const std::vector<GpuLaunch>& launches = entry_.schedule.launches;
    return program_.random_state == nullptr &&
           (launches.empty() || (launches.size() == 1 && !launches[0].is_for_host));
  }

  void host_function(const std::string& head, const std::string& sizes,
                     const std::function<void(Code&)>& body) {
    Code code(entry_.names, Code::Mode::size);
    code.function("inline " + head, [&] {
      code.offer("const Sizes", "sizes", sizes);
      unpack_sizes(program_, code);
      body(code);
    });
    out_.append(code);
  }

  void declare_ports(Code& code, const char* type, const char* owner) {
    for (const ir::Buffer* port : ports_) {
      code.offer(
          type, code.name(port),
          fmt::format("static_cast<{}{}*>({}.ports[{}])", port->role == ir::Role::input ? "const " : "",
                      cpp_type(port->type), owner, port_of(port)));
    }
  }

  /// The checks that the sizes alone lead to are made before anything is launched.
  void write_early_checks(const ir::Block& block, Code& code) {
    const auto write_once = [&](const ir::Check& check) {
      if (check.condition.is_entry_size() && entry_.checked_on_entry.insert(&check).second)
        write_check(check, code);
    };
    for (const ir::Check& check : block.checks) write_once(check);
    for (const ir::Step& step : block.steps) {
      if (const auto* check = step.as<ir::Check>()) write_once(*check);
      const auto* branch = step.as<ir::If>();
      if (branch == nullptr || !branch->condition.is_entry_size()) continue;
      code.branch(
          code.print(branch->condition), [&] { write_early_checks(branch->then_block, code); },
          [&] { write_early_checks(branch->else_block, code); });
    }
  }

  void write_job(DeviceFunction& function, const GpuKernel& plan) {
    for (std::size_t dim = 0; dim < program_.free_dims.size(); ++dim)
      function.offer("const int64_t", function.print(program_.free_dims[dim].dim),
                     fmt::format("job.dims[{}]", dim));
    for (const ir::DerivedDim& derived : program_.derived_dims)
      function.offer("const int64_t", entry_.names.of(derived.dim), function.print(derived.value));
    declare_ports(function, "auto* const", "job");
    function.line("[[maybe_unused]] const cuda::Scalar argument{{job.scalar}};");
    entry_.counts.push_back(plan.rows);
    write_kernel(function, plan);
    // A reply inside the mailbox's words is ordered after nothing else.
    if (has_checked_index(program_.body.steps[0])) function.line("__threadfence_system();");
  }

  /// Writes `struct rows`, which cuda::row_kernel takes.
  void write_row_entry(const RowEntry& rows) {
    DeviceFunction function(entry_);
    function.include("runtime/cuda/row_path.cuh");
    function.has_waited = true;
    if (rows.plan.team) {
      function.line("const cuda::Place place{{static_cast<int>(blockIdx.x), static_cast<int>(gridDim.x)}};");
      form_team(function, rows.plan);
    }
    function.block(
        "serve([&](const cuda::RowJob& job) ONNX2CPP_INLINED", [&] { write_job(function, rows.plan); }, ");");

    std::string layout = fmt::format("{}, {}, {}", rows.span_rows, program_.free_dims.size(),
                                     ports_.size() - program_.outputs.size());
    for (const std::int64_t bytes : rows.row_bytes) layout += fmt::format(", {}", bytes);
    out_.comment("The same kernel for calls with host pointers.");
    out_.structure("rows : cuda::RowPorts<" + layout + ">", [&] {
      out_.line(
          "static constexpr int threads = {}, shared_bytes = {}, tile_rows = {}, cluster_blocks = {};\n",
          rows.plan.threads, function.shared_bytes, rows.share_rows,
          rows.plan.team ? rows.plan.team->blocks : 1);
      out_.line("template <class Serve>");
      out_.line(
          "__device__ __forceinline__ static void start([[maybe_unused]] const unsigned char* weights,");
      out_.block("    [[maybe_unused]] cuda::Control* control, Serve serve)", [&] { out_.append(function); });
    });
  }

  void write_measure(Code& code) {
    for (const auto& [kind, ports] :
         {std::pair{"input", &program_.inputs}, std::pair{"output", &program_.outputs}}) {
      for (std::size_t port = 0; port < ports->size(); ++port) {
        const ir::Buffer* buffer = (*ports)[port].buffer;
        if (is_port(buffer)) code.line("bytes[{}] = sizes.{}_bytes[{}];", port_of(buffer), kind, port);
      }
    }
    for (const ir::Count& count : program_.counts)
      code.line("bytes[{}] = sizeof(int64_t);", port_of(count.buffer));
    for (const ir::Expr count : entry_.counts) code.line("cuda::require_countable({});", count);
    const std::optional<RowEntry>& rows = entry_.schedule.row_entry;
    code.line("return {{sizes.arena_bytes, {}}};", rows ? rows->plan.rows : ir::Expr(0));
  }

  /// In a graph the copy is launched even when it is empty, so that the graph keeps its shape.
  void write_alias_guards(Code& code) {
    code.line("cuda::AliasGuard guard(launcher, {});", is_one_kernel() ? "false" : "frame.may_alias");
    declare_output_addresses(entry_.schedule, code);
    for (const AliasGuard& guard : entry_.schedule.memory.alias_guards) {
      code.line(
          "guard.protect({0}, outputs.among_first({1}, {0}), frame.arena + sizes.slot[{2}], "
          "sizes.input_bytes[{3}]);",
          guard.input, guard.early_outputs, guard.slot, position_of(program_.inputs, guard.input));
    }
    code.line("guard.finish();");
  }

  void write_describe(Code& code) {
    code.offer("const unsigned char* const", "weights", "frame.weights");
    declare_ports(code, "auto*", "frame");
    if (program_.random_state != nullptr) {
      entry_.module.text.runtime_headers.insert("runtime/cuda/random.cuh");
      entry_.module.load("cuda::CountCall");
      code.offer("const uint64_t* const", code.name(program_.random_state),
                 "cuda::begin_draws(launcher, frame)");
    }
    if (!entry_.schedule.memory.alias_guards.empty()) write_alias_guards(code);
    code.append(launches_.host);
  }

  void write_trim(Code& code) {
    for (const ir::Count& count : program_.counts)
      code.bind(count.extent,
                fmt::format("(*static_cast<const int64_t*>(ports[{}]))", port_of(count.buffer)));
    for (const ir::Port& port : program_.outputs) {
      std::vector<std::string> factors{fmt::format("int64_t{{{}}}", bit_width(port.type))};
      for (const ir::Expr extent : port.shape) factors.push_back(code.declare(extent));
      code.line("bytes[{}] = size::extent(({} + 7) / 8);", port_of(port.buffer), join(factors, " * "));
    }
  }

  void write_entry_point() {
    const std::size_t inputs = ports_.size() - program_.outputs.size() - program_.counts.size();
    out_.line("cuda::Flow flow = cuda::Flow::{};", launches_.reads_back ? "branches"
                                                   : is_one_kernel()    ? "one_kernel"
                                                                        : "kernels");
    const std::string& obstacle = entry_.schedule.obstacle_to_residence;
    ensure(!launches_.reads_back || !obstacle.empty(), "a call that the host must follow isn't resident");
    out_.line("const char* obstacle = {};", obstacle.empty() ? "nullptr" : '"' + obstacle + '"');
    if (launches_.calls_library && !launches_.reads_back) {
      entry_.module.where_library_is(out_, [&] {
        out_.line("flow = cuda::Flow::library;");
        if (obstacle.empty()) out_.line("obstacle = \"it calls cuBLAS, whose kernels can't be called off\";");
      });
    }
    out_.line("return {{{}, {}, {}, flow, measure, describe, {}, {}, obstacle, {}, {}}};",
              program_.free_dims.size(), inputs, ports_.size(), program_.counts.empty() ? "nullptr" : "trim",
              entry_.schedule.row_entry ? "cuda::row_kernel<rows>()" : "{}",
              entry_.module.options.states.size(), program_.counts.size());
  }

  Entry entry_;
  const ir::Program& program_;
  std::vector<const ir::Buffer*> ports_;
  WrittenLaunches launches_{entry_.names};
  Statements out_;
};

}  // namespace

void write_entry(const Schedule& schedule, const std::string& space, Module& module) {
  module.text.code += EntryWriter(module, schedule).write(space);
}

}  // namespace onnx2cpp::codegen::cuda
