#include "codegen/cuda/entry_writer.hpp"

#include <algorithm>

#include "codegen/cuda/launch_writer.hpp"
#include "codegen/cuda/launches.hpp"
#include "codegen/cuda/row_entry.hpp"
#include "codegen/emit/sizes.hpp"
#include "codegen/text/text.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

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
    CodeWriter checks;
    ExprPrinter printer(checks, entry_.names, ExprPrinter::Mode::size);
    write_early_checks(program_.body, printer, checks);
    const WrittenLaunches launches = write_launches(entry_, space);

    out_.line("namespace {} {{\n", space);
    write_sizes(entry_.schedule, entry_.names, out_);
    append(launches.kernels);
    const ir::Expr rows = write_row_entry(entry_, out_);
    write_measure(checks.text(), rows);
    write_describe(launches);
    if (!program_.counts.empty()) write_trim();
    write_entry_point(launches, rows.defined());
    out_.line("}}  // namespace {}\n", space);
    return out_.text();
  }

 private:
  void append(const std::string& text) {
    for (const std::string_view line : lines_of(text)) out_.verbatim(line);
  }

  std::size_t port_of(const ir::Buffer* buffer) const {
    return static_cast<std::size_t>(std::find(ports_.begin(), ports_.end(), buffer) - ports_.begin());
  }

  bool is_one_kernel() const {
    if (program_.random_state != nullptr) return false;
    const std::vector<Launch> launches = launches_of(program_.body, entry_.module.options);
    return launches.empty() || (launches.size() == 1 && !launches[0].is_for_host);
  }

  /// The checks that the sizes alone lead to are made before anything is launched.
  void write_early_checks(const ir::Block& block, ExprPrinter& printer, CodeWriter& out) {
    const ExprPrinter::Scope scope(printer);
    const auto write_once = [&](const ir::Check& check) {
      if (check.condition.is_entry_size() && entry_.checked_on_entry.insert(&check).second)
        write_check(check, printer, out);
    };
    for (const ir::Check& check : block.checks) write_once(check);
    for (const ir::Step& step : block.steps) {
      if (const auto* check = step.as<ir::Check>()) write_once(*check);
      const auto* branch = step.as<ir::If>();
      if (branch == nullptr || !branch->condition.is_entry_size()) continue;
      out.open("if ({})", printer.print(branch->condition));
      write_early_checks(branch->then_block, printer, out);
      out.reopen("else");
      write_early_checks(branch->else_block, printer, out);
      out.close();
    }
  }

  static std::string sizes_call(const char* function, const std::string& dims, std::size_t count) {
    std::vector<std::string> arguments;
    for (std::size_t dim = 0; dim < count; ++dim)
      arguments.push_back(fmt::format("static_cast<std::size_t>({}[{}])", dims, dim));
    return fmt::format("{}({})", function, join(arguments));
  }

  std::string sizes_for(const std::string& dims) const {
    return sizes_call("sizes_for", dims, program_.free_dims.size());
  }

  void declare_sizes(const std::string& value) {
    out_.line("[[maybe_unused]] const Sizes sizes = {};", value);
    unpack_sizes(program_, entry_.names, out_);
  }

  void write_measure(const std::string& checks, ir::Expr rows) {
    out_.open(
        "inline cuda::Needs measure([[maybe_unused]] const int64_t* dims, [[maybe_unused]] std::size_t* "
        "bytes, bool up_to)");
    declare_sizes(fmt::format(
        "up_to ? {} : {}", sizes_call("sizes_up_to", "dims", stated_dim_count(program_)), sizes_for("dims")));
    append(checks);
    for (const auto& [kind, ports] :
         {std::pair{"input", &program_.inputs}, std::pair{"output", &program_.outputs}}) {
      for (std::size_t port = 0; port < ports->size(); ++port) {
        const ir::Buffer* buffer = (*ports)[port].buffer;
        if (is_port(buffer)) out_.line("bytes[{}] = sizes.{}_bytes[{}];", port_of(buffer), kind, port);
      }
    }
    for (const ir::Count& count : program_.counts)
      out_.line("bytes[{}] = sizeof(int64_t);", port_of(count.buffer));
    ExprPrinter printer(out_, entry_.names, ExprPrinter::Mode::size);
    for (const ir::Expr count : entry_.counts)
      out_.line("cuda::require_countable({});", printer.print(count));
    const std::string row_count = printer.print(rows.defined() ? rows : ir::Expr(0));
    out_.line("return {{sizes.arena_bytes, {}}};", row_count);
    out_.close("\n");
  }

  /// In a graph the copy is launched even when it is empty, so that the graph keeps its shape.
  void write_alias_guards() {
    if (entry_.schedule.memory.alias_guards.empty()) return;
    out_.line("cuda::AliasGuard guard(launcher, {});", !is_one_kernel());
    declare_output_addresses(entry_.schedule, entry_.names, out_);
    for (const AliasGuard& guard : entry_.schedule.memory.alias_guards) {
      const std::string& input = entry_.names.of(guard.input);
      const auto position = std::find_if(program_.inputs.begin(), program_.inputs.end(),
                                         [&](const ir::Port& port) { return port.buffer == guard.input; });
      out_.line(
          "guard.protect({0}, outputs.among_first({1}, {0}), frame.arena + sizes.slot[{2}], "
          "sizes.input_bytes[{3}]);",
          input, guard.early_outputs, guard.slot, position - program_.inputs.begin());
    }
    out_.line("guard.finish();");
  }

  void write_begin_draws() {
    if (program_.random_state == nullptr) return;
    entry_.module.headers.insert("runtime/cuda/random.cuh");
    entry_.module.load("cuda::CountCall");
    out_.line("[[maybe_unused]] const uint64_t* const {} = cuda::begin_draws(launcher, frame);",
              entry_.names.of(program_.random_state));
  }

  void write_describe(const WrittenLaunches& launches) {
    out_.open("inline void describe([[maybe_unused]] cuda::Launcher& launcher, const cuda::Frame& frame)");
    declare_sizes(sizes_for("frame.dims"));
    out_.line("[[maybe_unused]] const unsigned char* const weights = frame.weights;");
    for (std::size_t port = 0; port < ports_.size(); ++port) {
      out_.line("[[maybe_unused]] auto* {} = static_cast<{}{}*>(frame.ports[{}]);",
                entry_.names.of(ports_[port]), ports_[port]->role == ir::Role::input ? "const " : "",
                cpp_type(ports_[port]->type), port);
    }
    write_begin_draws();
    write_alias_guards();
    append(launches.host_code);
    out_.close("\n");
  }

  void write_trim() {
    out_.open(
        "inline void trim([[maybe_unused]] const int64_t* dims, void* const* ports, std::size_t* bytes)");
    declare_sizes(sizes_for("dims"));
    ExprPrinter printer(out_, entry_.names, ExprPrinter::Mode::size);
    for (const ir::Count& count : program_.counts)
      printer.bind(count.extent,
                   fmt::format("(*static_cast<const int64_t*>(ports[{}]))", port_of(count.buffer)));
    for (const ir::Port& port : program_.outputs) {
      std::vector<std::string> factors{fmt::format("int64_t{{{}}}", bit_width(port.type))};
      for (const ir::Expr extent : port.shape) factors.push_back(printer.declare(extent));
      out_.line("bytes[{}] = size::extent(({} + 7) / 8);", port_of(port.buffer), join(factors, " * "));
    }
    out_.close("\n");
  }

  void write_entry_point(const WrittenLaunches& launches, bool has_rows) {
    const std::size_t inputs = ports_.size() - program_.outputs.size() - program_.counts.size();
    const char* flow = launches.reads_back ? "branches" : is_one_kernel() ? "one_kernel" : "kernels";
    out_.open("inline cuda::EntryPoint entry_point()");
    out_.line("cuda::Flow flow = cuda::Flow::{};", flow);
    if (launches.calls_library && !launches.reads_back)
      append(where_library_is(entry_.module, {"flow = cuda::Flow::library;"}));
    out_.line("return {{{}, {}, {}, flow, measure, describe, {}, {}}};", program_.free_dims.size(), inputs,
              ports_.size(), program_.counts.empty() ? "nullptr" : "trim",
              has_rows ? "cuda::row_kernel<rows>()" : "{}");
    out_.close("\n");
  }

  Entry entry_;
  const ir::Program& program_;
  std::vector<const ir::Buffer*> ports_;
  CodeWriter out_;
};

}  // namespace

std::string write_entry(Module& module, const Schedule& schedule, const std::string& space) {
  return EntryWriter(module, schedule).write(space);
}

}  // namespace onnx2cpp::codegen::cuda
