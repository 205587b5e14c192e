// The CPU's entry points, which call the kernels in order, and its Session.
#include "codegen/cpu/emit.hpp"

#include <algorithm>
#include <utility>

#include "codegen/cpu/kernel.hpp"
#include "codegen/custom/emit.hpp"
#include "codegen/emit/reservation.hpp"
#include "codegen/emit/signature.hpp"
#include "codegen/emit/sizes.hpp"
#include "codegen/text/templates.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/support/overloaded.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

template <class Ports>
std::size_t position_of(const Ports& ports, const Buffer* buffer) {
  return static_cast<std::size_t>(
      std::find_if(ports.begin(), ports.end(), [&](const auto& port) { return port.buffer == buffer; }) -
      ports.begin());
}

constexpr std::ptrdiff_t most_inlined_products = 300;

std::ptrdiff_t count_products(const Program& program) {
  std::ptrdiff_t count = 0;
  for_each_step(program.body, [&](const Step& step) {
    if (const auto* kernel = step.as<Kernel>())
      count += std::ranges::count_if(kernel->stages,
                                     [](const Step& stage) { return stage.as<MatMul>() != nullptr; });
  });
  return count;
}

class EntryWriter {
 public:
  EntryWriter(const Schedule& schedule, const Target& target, WeightTable& weights, DeviceText& text)
      : schedule_(schedule),
        program_(schedule.program),
        target_(target),
        text_(text),
        names_(program_),
        unit_{names_, weights, text.runtime_headers, count_products(program_) <= most_inlined_products},
        printer_(call_, names_) {
    printer_.spell_elements([this](Expr load, const std::string& offset) {
      return pointer_to(load->buffer) + "[" + offset + "]";
    });
  }

  std::string write(const char* name) {
    write_call();
    CodeWriter out;
    write_sizes(schedule_, names_, out);
    out.open("inline Frame frame_for(Workspace& workspace, const Sizes& sizes)");
    write_allocation(scratch_bytes_, "", out);
    const Parameters dims = dimension_parameters(program_, names_);
    out.open("inline Frame reserve({})",
             join(Parameters().add("Workspace&", "workspace").add(dims).declarations));
    out.line("const Sizes sizes = sizes_up_to({});", join(dims.names));
    write_allocation(Reservation(program_).most_of(scratch_bytes_), ", SIZE_MAX", out);
    return fmt::format("namespace {0} {{\n\n{1}{2}{3}\n}}  // namespace {0}\n\n", name, out.text(),
                       kernels_.text(), call_.text());
  }

 private:
  void write_allocation(Expr scratch_bytes, const char* elastic_limit, CodeWriter& out) {
    if (const std::size_t count = schedule_.memory.elastic_bytes.size(); count != 0)
      out.line("workspace.open_elastic(sizes.elastic, {}{});", count, elastic_limit);
    if (!scratch_bytes.is_constant()) unpack_sizes(program_, names_, out);
    out.line("return workspace.frame(sizes.arena_bytes, size::extent({}));",
             ExprPrinter(out, names_, ExprPrinter::Mode::size).print(scratch_bytes));
    out.close("\n");
  }

  void stretch_slots(const Step& step) {
    const auto& slots = schedule_.memory.elastic_slot_of;
    if (slots.empty()) return;
    for (const Buffer* buffer : writes_of(step)) {
      const auto slot = slots.find(buffer);
      if (slot == slots.end()) continue;
      const std::string bytes = printer_.print(product(buffer->shape) * byte_size(buffer->type));
      call_.line("workspace.stretch({}, {});", slot->second, bytes);
    }
  }

  std::string pointer_to(const Buffer* buffer) {
    const auto& elastic = schedule_.memory.elastic_slot_of;
    if (const auto slot = elastic.find(buffer); slot != elastic.end())
      return fmt::format("at<{}>(workspace.elastic({}), 0)", cpp_type(buffer->type), slot->second);
    if (const auto slot = schedule_.memory.slot_of.find(buffer); slot != schedule_.memory.slot_of.end()) {
      return fmt::format("at<{}>(frame.arena, sizes.slot[{}])", cpp_type(buffer->type), slot->second);
    }
    if (buffer->data)
      return fmt::format("at<{}>(frame.weights, {})", cpp_type(buffer->type),
                         unit_.weights.offset_of(buffer));
    const std::size_t count = position_of(program_.counts, buffer);
    return count < program_.counts.size() ? fmt::format("(counts + {})", count) : names_.of(buffer);
  }

  void write_call() {
    Parameters parameters = Parameters().add("Workspace&", "workspace").add(run_parameters(program_, names_));
    for (std::string& declaration : parameters.declarations) declaration.insert(0, "[[maybe_unused]] ");
    call_.open("inline void call({})", join(parameters.declarations));
    call_.line("const Sizes sizes = sizes_for({});",
               join(size_arguments(program_, names_, Presence::by_pointer)));
    call_.line("[[maybe_unused]] const Frame frame = frame_for(workspace, sizes);");
    unpack_sizes(program_, names_, call_);
    if (program_.random_state != nullptr)
      call_.line("[[maybe_unused]] const uint64_t* const {} = workspace.begin_draws();",
                 names_.of(program_.random_state));
    if (!program_.counts.empty()) call_.line("int64_t counts[{}] = {{}};", program_.counts.size());
    if (!schedule_.memory.alias_guards.empty()) declare_output_addresses(schedule_, names_, call_);
    for (const AliasGuard& guard : schedule_.memory.alias_guards) write_guard(guard);
    for (const Step& step : program_.body.steps) write_step(step);
    for (const Count& count : program_.counts)
      call_.line("{} = static_cast<std::size_t>(*{});", names_.of(count.buffer), pointer_to(count.buffer));
    call_.close();
  }

  void write_guard(const AliasGuard& guard) {
    const std::string& input = names_.of(guard.input);
    call_.line("if (outputs.among_first({}, {}))", guard.early_outputs, input);
    call_.line("  {0} = set_aside({0}, sizes.input_bytes[{1}], frame.arena + sizes.slot[{2}]);", input,
               position_of(program_.inputs, guard.input), guard.slot);
  }

  void write_block(const Block& block) {
    const ExprPrinter::Scope scope(printer_);
    for (const Check& check : block.checks) write_check(check, printer_, call_);
    for (const Step& step : block.steps) write_step(step);
  }

  void write_step(const Step& step) {
    if (const auto* branch = step.as<If>()) {
      call_.open("if ({})", printer_.print(branch->condition));
      write_block(branch->then_block);
      call_.reopen("else");
      write_block(branch->else_block);
      call_.close();
    } else if (const auto* loop = step.as<Loop>()) {
      call_.open("for (int64_t {0} = 0; {0} < ({1}){2}; ++{0})", names_.of(loop->counter),
                 printer_.print(loop->trips),
                 loop->resume != nullptr ? " && *" + pointer_to(loop->resume) : "");
      const Expr outer = std::exchange(unit_.counter, loop->counter);
      write_block(loop->body);
      unit_.counter = outer;
      call_.close();
    } else if (const auto* size = step.as<Size>()) {
      call_.line("[[maybe_unused]] const int64_t {} = *{};", names_.of(size->dim), pointer_to(size->source));
    } else if (const auto* check = step.as<Check>()) {
      write_check(*check, printer_, call_);
    } else {
      write_kernel_call(step);
    }
  }

  void write_kernel_call(const Step& step) {
    const KernelFunction function = write_kernel(step, unit_, target_, kernels_);
    scratch_bytes_ = max(scratch_bytes_, function.scratch_bytes);
    text_.may_call_blas |= function.may_call_blas;
    stretch_slots(step);
    std::vector<std::string> arguments{"frame"};
    for (const Expr dim : function.dims) arguments.push_back(names_.of(dim));
    for (const Buffer* buffer : function.buffers) arguments.push_back(pointer_to(buffer));
    if (!function.checks_indices) return call_.line("{}({});", function.name, join(arguments));
    call_.open("");
    call_.line("int status = 0;");
    call_.line("{}({}, &status);", function.name, join(arguments));
    call_.line(
        "if (status != 0) fail({});",
        string_literal("an index or a size from the data is out of range in: " + nodes_in_message(step)));
    call_.close();
  }

  const Schedule& schedule_;
  const Program& program_;
  Target target_;
  DeviceText& text_;
  Names names_;
  Unit unit_;
  CodeWriter kernels_;
  CodeWriter call_;
  ExprPrinter printer_;
  Expr scratch_bytes_ = 0;
};

}  // namespace

DeviceText emit(const Compilation& compilation, WeightTable& weights) {
  const DeviceCode& code = compilation.cpu.value();
  const Target target = target_of(Device::cpu, compilation.options);
  DeviceText text{.runtime_headers = {"runtime/cpu/workspace.hpp"}};
  Names names(code.run.program);
  const Parameters dims = dimension_parameters(code.run.program, names);
  const Parameters run = run_parameters(code.run.program, names);

  std::string entry_points = custom::cpu_support(code).definitions;
  std::string reserve;
  std::string construction;
  const auto add_entry = [&](const Schedule& schedule, const char* name) {
    entry_points += EntryWriter(schedule, target, weights, text).write(name);
    reserve += fmt::format("detail::{}::reserve({});\n", name,
                           join(Parameters().add("", "workspace_").add(dims).names));
    if (dims.names.empty())
      construction += fmt::format("detail::{0}::frame_for(workspace_, detail::{0}::sizes_up_to());\n", name);
  };
  add_entry(code.run, "cpu_run");
  if (code.demap) add_entry(*code.demap, "cpu_demap");

  text.needs_blas = text.may_call_blas && target.gemm == Gemm::library;
  text.code = fill_template(
      "cpu_session.hxx.in",
      {{"entry_points", entry_points},
       {"dimension_parameters", join(dims.declarations)},
       {"reserve", reserve},
       {"reserve_at_once", construction},
       {"run_parameters", join(run.declarations)},
       {"run_arguments", join(Parameters().add("", "workspace_").add(run).names)},
       {"demap", code.demap
                     ? fill_template("cpu_demap.hxx.in", {{"scale_check", demap_scale_check(compilation)}})
                     : ""},
       {"forwarding_members", forwarding_members(code.run.program)}});
  return text;
}

}  // namespace onnx2cpp::codegen::cpu
