#include "codegen/cpu/entry.hpp"

#include <algorithm>
#include <utility>

#include "codegen/cpu/vector_printer.hpp"
#include "codegen/loops/parameters.hpp"
#include "codegen/loops/reservation.hpp"
#include "codegen/loops/sizes.hpp"
#include "codegen/passes/analysis.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/ir/index_math.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

class EntryWriter {
 public:
  EntryWriter(const Schedule& schedule, WeightTable& weights, DeviceText& text)
      : schedule_(schedule),
        program_(schedule.program),
        memory_(schedule.memory),
        weights_(weights),
        text_(text) {
    call_.spell_elements([this](Expr load, const std::string& offset) {
      return pointer_to(load->buffer) + "[" + offset + "]";
    });
  }

  void write(const std::string& space) {
    Parameters parameters = Parameters().add("Workspace&", "workspace").add(run_parameters(program_, names_));
    for (std::string& declaration : parameters.declarations) declaration.insert(0, "[[maybe_unused]] ");
    call_.function("inline void call(" + join(parameters.declarations) + ")", [&] { write_call(); });

    Statements out;
    out.line("namespace {} {{\n", space);
    write_sizes(schedule_, names_, out);
    out.function("inline Frame frame_for(Workspace& workspace, const Sizes& sizes)",
                 [&] { write_allocation(scratch_bytes_, "", out); });
    const Parameters dims = dimension_parameters(program_, names_);
    out.function(fmt::format("inline Frame reserve({})",
                             join(Parameters().add("Workspace&", "workspace").add(dims).declarations)),
                 [&] {
                   out.let("const Sizes", "sizes", fmt::format("sizes_up_to({})", join(dims.names)));
                   write_allocation(Reservation(program_).most_of(scratch_bytes_), ", SIZE_MAX", out);
                 });
    out.append(kernels_);
    out.append(call_);
    out.line("}}  // namespace {}\n", space);
    text_.code += out.printed();
  }

 private:
  void write_allocation(Expr scratch_bytes, const char* elastic_limit, Statements& out) {
    Code code(names_, Code::Mode::size);
    if (const std::size_t count = memory_.elastic_bytes.size(); count != 0)
      code.line("workspace.open_elastic(sizes.elastic, {}{});", count, elastic_limit);
    if (!scratch_bytes.is_constant()) unpack_sizes(program_, code);
    code.line("return workspace.frame(sizes.arena_bytes, size::extent({}));", scratch_bytes);
    out.append(code);
  }

  std::string pointer_to(const Buffer* buffer) {
    const std::string type = cpp_type(buffer->type);
    if (const auto window = windows_.find(buffer); window != windows_.end())
      return window->second + ".origin()";
    if (const auto part = memory_.output_parts.find(buffer); part != memory_.output_parts.end())
      return "(" + names_.of(part->second.output) +
             (part->second.offset.is(0) ? ")" : call_.format(" + ({}))", part->second.offset));
    if (const auto slot = memory_.elastic_slot_of.find(buffer); slot != memory_.elastic_slot_of.end())
      return fmt::format("at<{}>(workspace.elastic({}), 0)", type, slot->second);
    if (const auto slot = memory_.slot_of.find(buffer); slot != memory_.slot_of.end())
      return fmt::format("at<{}>(frame.arena, sizes.slot[{}])", type, slot->second);
    if (buffer->data) return fmt::format("at<{}>(frame.weights, {})", type, weights_.offset_of(buffer));
    const std::size_t count = position_of(program_.counts, buffer);
    return count < program_.counts.size() ? fmt::format("(counts + {})", count) : names_.of(buffer);
  }

  void write_call() {
    call_.let("const Sizes", "sizes",
              fmt::format("sizes_for({})", join(size_arguments(program_, names_, Presence::by_pointer))));
    call_.offer("const Frame", "frame", "frame_for(workspace, sizes)");
    unpack_sizes(program_, call_);
    if (program_.random_state != nullptr)
      call_.offer("const uint64_t* const", names_.of(program_.random_state), "workspace.begin_draws()");
    if (!program_.counts.empty()) call_.line("int64_t counts[{}] = {{}};", program_.counts.size());
    if (!memory_.alias_guards.empty()) declare_output_addresses(schedule_, call_);
    for (const AliasGuard& guard : memory_.alias_guards) {
      call_.line("if (outputs.among_first({}, {}))", guard.early_outputs, guard.input);
      call_.line("  {0} = set_aside({0}, sizes.input_bytes[{1}], frame.arena + sizes.slot[{2}]);",
                 guard.input, position_of(program_.inputs, guard.input), guard.slot);
    }
    if (std::ranges::any_of(schedule_.cpu_kernels,
                            [](const auto& entry) { return entry.second.flushes_subnormals; })) {
      text_.runtime_headers.insert("runtime/cpu/subnormals.hpp");
      call_.line("Subnormals subnormals;");
      may_flush_ = true;
    }
    write_steps(program_.body.steps);
    for (const Count& count : program_.counts)
      call_.line("{} = static_cast<std::size_t>(*{});", count.buffer, pointer_to(count.buffer));
  }

  Code::Body body_of(const Block& block) {
    return [&] {
      for (const Check& check : block.checks) write_check(check, call_);
      is_flushing_.reset();
      write_steps(block.steps);
      is_flushing_.reset();
    };
  }

  void write_steps(const std::vector<Step>& steps) {
    for (std::size_t next = 0; next < steps.size();) {
      const auto branches = schedule_.branches.find(&steps[next]);
      if (const auto sweep = schedule_.sweeps.find(&steps[next]); sweep != schedule_.sweeps.end()) {
        write_sweep(sweep->second);
        next += sweep->second.members.size();
      } else if (branches != schedule_.branches.end() && !text_.is_marked) {
        write_branches(branches->second);
        next += branches->second.steps.size();
      } else {
        write_step(steps[next++]);
      }
    }
  }

  void flush_subnormals(bool wanted) {
    if (may_flush_ && !is_in_branch_ && std::exchange(is_flushing_, wanted) != wanted)
      call_.line("subnormals.flush({});", wanted);
  }

  void write_sweep(const Sweep& sweep) {
    text_.runtime_headers.insert("runtime/cpu/sweep.hpp");
    call_.block(call_.format("for (Sweep sweep({}, {}); sweep.advance();)", sweep.rows, sweep.band_rows),
                [&] {
                  is_flushing_.reset();
                  for (std::size_t member = 0; member < sweep.members.size(); ++member) {
                    const auto& [step, lag] = sweep.members[member];
                    const std::string band = fmt::format("sweep.band({})", lag);
                    std::vector<std::string> kept;
                    for (const Sweep::Window& window : sweep.windows) {
                      if (window.writer != member) continue;
                      const std::string name = call_.fresh_name('w');
                      call_.line("const Window<{}, {}, {}> {}({}, {}, {});", cpp_type(window.buffer->type),
                                 window.width, window.kept_rows, name, pointer_to(window.buffer),
                                 window.tail != nullptr ? pointer_to(window.tail) : "nullptr", band);
                      windows_.emplace(window.buffer, name);
                      if (window.tail != nullptr) kept.push_back(name);
                    }
                    write_kernel(*step, schedule_.cpu_kernels.at(step), band);
                    for (const std::string& name : kept) call_.line("{}.keep();", name);
                  }
                });
    is_flushing_.reset();
  }

  /// The other threads take the caller's mode for all of a branch.
  void write_branches(const Branches& branches) {
    text_.runtime_headers.insert("runtime/cpu/branches.hpp");
    bool flushes = true;
    const auto note = [&](const Step& step) {
      flushes &= step.as<Kernel>() == nullptr || schedule_.cpu_kernels.at(&step).flushes_subnormals;
    };
    for (const Step* step : branches.steps) {
      note(*step);
      for (const Block* inner : blocks_of(*step)) for_each_step(*inner, note);
    }
    flush_subnormals(flushes);
    is_in_branch_ = true;
    std::vector<std::string> names;
    for (const Step* step : branches.steps) {
      call_.block(
          fmt::format("const auto {} = [&]([[maybe_unused]] const Frame& frame) -> const char*",
                      names.emplace_back(call_.fresh_name('b'))),
          [&] {
            write_step(*step);
            call_.line("return nullptr;");
          },
          ";");
    }
    is_in_branch_ = false;
    const std::string turns = as_double(call_, branches.turns);
    call_.line("side_by_side(frame, {}, {}, {});", turns, as_double(call_, branches.work), join(names));
  }

  void write_step(const Step& step) {
    if (const auto* branch = step.as<If>()) {
      call_.branch(call_.print(branch->condition), body_of(branch->then_block), body_of(branch->else_block));
    } else if (const auto* loop = step.as<Loop>()) {
      const Expr outer = std::exchange(counter_, loop->counter);
      call_.loop({names_.of(counter_),
                  call_.format("({}){}", loop->trips,
                               loop->resume != nullptr ? " && *" + pointer_to(loop->resume) : "")},
                 body_of(loop->body));
      counter_ = outer;
    } else if (const auto* size = step.as<Size>()) {
      call_.offer("const int64_t", names_.of(size->dim), "*" + pointer_to(size->source));
    } else if (const auto* check = step.as<Check>()) {
      write_check(*check, call_);
    } else {
      write_kernel(step, schedule_.cpu_kernels.at(&step));
    }
  }

  /// The parameters are what the body has turned out to use. Its constants are declared in it.
  void list_operands(const Step& step, const CpuKernel& plan, const KernelCode& body, Parameters& parameters,
                     Statements& constants) {
    std::vector<Expr> expressions = expressions_of(step);
    if (counter_.defined()) expressions.push_back(counter_);
    for (const Expr node : post_order(expressions)) {
      if (body.uses(node)) parameters.add("int64_t", names_.of(node));
    }
    const std::vector<const Buffer*> written = buffers_written(step, plan);
    std::vector<const Buffer*> buffers = reads_of(step);
    std::erase_if(buffers, [&](const Buffer* buffer) { return std::ranges::count(written, buffer) != 0; });
    const std::size_t read_only = buffers.size();
    buffers.insert(buffers.end(), written.begin(), written.end());
    for (std::size_t position = 0; position < buffers.size(); ++position) {
      const Buffer* buffer = buffers[position];
      const std::string& name = names_.of(buffer);
      if (!body.uses(buffer) || is_local(*step.as<Kernel>(), buffer)) continue;
      const std::string type = cpp_type(buffer->type);
      if (buffer->data) {
        constants.let("const " + type + "* const", name,
                      weight_pointer(buffer->type, weights_.offset_of(buffer)));
      } else {
        parameters.add(
            buffer->role == Role::argument ? type : (position < read_only ? "const " : "") + type + "*",
            name);
        parameters.names.back() = pointer_to(buffer);
      }
    }
  }

  static std::vector<const Buffer*> buffers_written(const Step& step, const CpuKernel& plan) {
    std::vector<const Buffer*> written = writes_of(step);
    for (const Packing& packing : plan.packings) written.push_back(packing.panels);
    return written;
  }

  void write_kernel(const Step& step, const CpuKernel& plan, const std::string& band = "") {
    const std::string name = names_.kernel(step);
    KernelCode body(names_, weights_, text_);
    body.has_band = !band.empty();
    match_scalars_to_vectors(body);
    write_kernel_body(body, *step.as<Kernel>(), plan);
    Parameters parameters = Parameters().add("[[maybe_unused]] const Frame&", "frame");
    if (body.has_band) parameters.add("Band", "band").names.back() = band;
    Statements constants;
    list_operands(step, plan, body, parameters, constants);
    if (body.uses_status()) parameters.declarations.emplace_back("int* status");
    kernels_.comment(nodes_comment(step));
    kernels_.function(fmt::format("inline void {}({})", name, join(parameters.declarations)), [&] {
      if (body.uses_weights || !constants.empty())
        kernels_.let("const unsigned char* const", "weights", "frame.weights");
      if (body.uses_scratch) kernels_.offer("unsigned char* const", "scratch", "frame.scratch");
      kernels_.append(constants);
      kernels_.line("reuse_memory();");
      kernels_.append(body);
    });
    scratch_bytes_ = max(scratch_bytes_, plan.scratch_bytes);
    text_.may_call_blas |= plan.is_for_library;
    if (text_.is_marked) call_.line("if (onnx2cpp_mark({})) return;", marks_++);
    flush_subnormals(plan.flushes_subnormals);

    for (const Buffer* buffer : buffers_written(step, plan)) {
      if (const auto slot = memory_.elastic_slot_of.find(buffer); slot != memory_.elastic_slot_of.end())
        call_.line("workspace.stretch({}, {});", slot->second,
                   product(buffer->shape) * byte_size(buffer->type));
    }
    if (!body.uses_status()) return call_.line("{}({});", name, join(parameters.names));
    call_.block("", [&] {
      call_.let("int", "status", "0");
      call_.line("{}({}, &status);", name, join(parameters.names));
      call_.line(
          "if (status != 0) {}({});", is_in_branch_ ? "return " : "fail",
          string_literal("an index or a size from the data is out of range in: " + nodes_in_message(step)));
    });
  }

  const Schedule& schedule_;
  const Program& program_;
  const MemoryPlan& memory_;
  WeightTable& weights_;
  DeviceText& text_;
  Names names_{program_};
  Statements kernels_;
  Code call_{names_};
  Expr counter_;  ///< Of the innermost loop around the step at hand.
  Expr scratch_bytes_ = 0;
  int marks_ = 0;
  std::unordered_map<const Buffer*, std::string> windows_;  ///< The names of their runtime objects.
  bool may_flush_ = false;
  std::optional<bool> is_flushing_ = false;  ///< Empty where that depends on the path taken.
  bool is_in_branch_ = false;
};

}  // namespace

void write_entry(const Schedule& schedule, const std::string& space, WeightTable& weights, DeviceText& text) {
  text.runtime_headers.insert("runtime/cpu/workspace.hpp");
  EntryWriter(schedule, weights, text).write(space);
}

}  // namespace onnx2cpp::codegen::cpu
