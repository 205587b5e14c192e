#include "codegen/header/members.hpp"

#include "codegen/loops/parameters.hpp"
#include "codegen/text/text.hpp"

namespace onnx2cpp::codegen {
namespace {

/// An entry point as a member of a session. A scalar argument comes last, and is 0 unless it is given.
class Member {
 public:
  Member(const Compilation& compilation, const EntryPoint& entry, Statements& out)
      : entry_(entry),
        state_(compilation.state),
        is_swappable_(compilation.options.swappable),
        program_(entry.schedules.begin()->second.program),
        names_(program_),
        out_(out) {
    for (const ir::Port& port : program_.inputs) {
      const std::string& name = names_.of(port.buffer);
      port.buffer->role == ir::Role::argument ? void(scalar_ = name)
                                              : void(ports_.add("const " + cpp_type(port.type) + "*", name));
    }
    inputs_ = ports_.names.size();
    ports_.add(output_parameters(program_, names_));
  }

  void write_for_cpu(const std::vector<Level>& levels) {
    out_.verbatim("/// " + entry_.comment);
    define(entry_.name, {}, "std::size_t&", [&] {
      out_.line("const detail::Turn turn(is_busy_);");
      take_weights("workspace_.use_weights(weights_in_use())");
      const auto dispatch = [&] {
        const std::string call =
            fmt::format("cpu_{}::call({})", entry_.name,
                        join(Parameters().add("", "workspace_").add(run_parameters(program_, names_)).names));
        write_dispatch(
            levels, [&](const std::string& level) { return fmt::format("detail::{}::{}", level, call); },
            out_);
        out_.line("detail::{};", call);
      };
      if (state_.empty()) return dispatch();
      declare_dims(Presence::by_pointer);
      out_.line("void* ports[{}];", ports_.names.size());
      out_.line("state().begin(dims, ports, shapes);");
      declare_own_dims();
      for (std::size_t port = 0; port < ports_.names.size(); ++port) {
        if (is_state(port))
          out_.line("auto* const {0} = static_cast<{1}>(ports[{2}]);", ports_.names[port], type_of(port),
                    port);
      }
      out_.block("[&]", dispatch, "();");
      out_.line("state().commit(shapes);");
    });
  }

  void write_for_gpu(std::size_t number) {
    const auto call = [&](const std::string& function, const char* count_prefix, bool has_stream) {
      if (is_swappable_ || !state_.empty()) out_.line("const detail::Turn turn(is_busy_);");
      take_weights("Engine::of(engine_).use_weights(seat().slots.in_use())");
      std::string ports;
      for (std::size_t port = 0; port < ports_.names.size(); ++port)
        ports += (is_state(port) ? "nullptr" : ports_.names[port]) + ", ";
      for (const std::string& count : count_parameters(program_, names_, "").names)
        ports += count_prefix + count + ", ";
      declare_dims(Presence::by_pointer);
      out_.line("const void* ports[] = {{{}nullptr}};", ports);
      if (!state_.empty()) out_.line("state().begin(dims, const_cast<void**>(ports), shapes);");
      if (!state_.empty() && has_stream)
        out_.line("if (Engine::of(engine_).is_capturing(stream)) state().pin();");
      out_.line("Engine::of(engine_).{}, dims, const_cast<void**>(ports), {});", function,
                scalar_.empty() ? "0" : scalar_);
      if (!state_.empty()) out_.line("state().commit(shapes);");
    };
    out_.verbatim("/// " + entry_.comment);
    out_.line("/// Takes host pointers, and returns when the outputs are there.");
    define(entry_.name, {}, "std::size_t&", [&] { call(fmt::format("run({}", number), "&", false); });
    out_.line(
        "/// Takes device pointers, and returns once the work is on the stream. The caller may be capturing "
        "it.");
    define(number == 0 ? "enqueue" : "enqueue_" + entry_.name, Parameters().add("cudaStream_t", "stream"),
           "std::size_t*", [&] { call(fmt::format("enqueue({}, stream", number), "", true); });
  }

  /// All entry points have `run`'s dimensions.
  void write_cpu_reserve(const std::vector<EntryPoint>& entries) {
    out_.line("/// From here on, no call that is no larger allocates.");
    define_reserve([&] {
      out_.line("const detail::Turn turn(is_busy_);");
      if (!state_.empty()) {
        declare_dims(Presence::all);
        out_.line("state().reserve(dims, shapes);");
        declare_own_dims();
      }
      for (const EntryPoint& entry : entries) {
        out_.line("detail::cpu_{}::reserve({});", entry.name,
                  join(Parameters().add("", "workspace_").add(dimension_parameters(program_, names_)).names));
      }
    });
  }

  void write_gpu_reserve(std::size_t entries) {
    out_.line("/// After this, no call that is no larger allocates or builds a graph.");
    define_reserve([&] {
      declare_dims(Presence::all);
      if (!state_.empty()) {
        out_.line("const detail::Turn turn(is_busy_);");
        out_.line("state().reserve(dims, shapes);");
      }
      for (std::size_t number = 0; number < entries; ++number)
        out_.line("Engine::of(engine_).reserve({}, dims);", number);
    });
  }

 private:
  bool is_state(std::size_t port) const {
    return (port < inputs_ ? inputs_ : ports_.names.size()) - port <= state_.tensors.size();
  }
  std::string type_of(std::size_t port) const {
    return ports_.declarations[port].substr(0, ports_.declarations[port].rfind(' '));
  }

  Parameters stated_dims() {
    Parameters dims = dimension_parameters(program_, names_);
    for (auto* list : {&dims.declarations, &dims.names}) list->resize(list->size() - state_.own_dims.size());
    return dims;
  }

  /// Each array ends in a spare element, so that none is empty.
  void declare_dims(Presence presence) {
    std::vector<std::string> dims = size_arguments(program_, names_, presence);
    std::fill_n(dims.begin() + std::ssize(stated_dims().names), state_.own_dims.size(), "0");
    std::string values;
    for (const std::string& dim : dims) values += fmt::format("static_cast<int64_t>({}), ", dim);
    out_.line("{}int64_t dims[] = {{{}0}};", state_.empty() ? "const " : "", values);
    if (!state_.empty()) out_.line("std::size_t shapes[std::size(detail::state_extents)];");
  }

  void declare_own_dims() {
    std::size_t position = stated_dims().names.size();
    for (const ir::DerivedDim& own : state_.own_dims)
      out_.line("const auto {} = static_cast<std::size_t>(dims[{}]);", given_name(own.dim, names_),
                position++);
  }

  void take_weights(const char* use) {
    if (!is_swappable_) return;
    out_.line("if (seat().slots.take()) {};", use);
    if (!scalar_.empty()) out_.line("if ({} == 0) require_weighting();", scalar_);
  }

  void define_reserve(const Statements::Body& body) {
    out_.function(fmt::format("ONNX2CPP_TAGGED void reserve({})", join(stated_dims().declarations)), body);
  }

  void define(const std::string& name, Parameters parameters, const char* count_type,
              const Statements::Body& body) {
    parameters.add(stated_dims());
    for (std::size_t port = 0; port < ports_.names.size(); ++port) {
      if (!is_state(port)) parameters.add(type_of(port), ports_.names[port]);
    }
    parameters.add(count_parameters(program_, names_, count_type));
    if (!scalar_.empty()) parameters.add("float", scalar_ + " = 0");
    out_.function(fmt::format("ONNX2CPP_TAGGED void {}({})", name, join(parameters.declarations)), [&] {
      if (!entry_.zero_refusal.empty() && !is_swappable_)
        out_.line("if ({} == 0) detail::fail({});", scalar_, string_literal(entry_.zero_refusal));
      body();
    });
  }

  const EntryPoint& entry_;
  const KeptState& state_;
  bool is_swappable_;
  const ir::Program& program_;
  Names names_;
  Statements& out_;
  Parameters ports_;  ///< The inputs, and then the outputs.
  std::size_t inputs_ = 0;
  std::string scalar_;
};

}  // namespace

std::string cpu_members(const Compilation& compilation, const std::vector<Level>& levels) {
  Statements out;
  Member(compilation, compilation.entries.front(), out).write_cpu_reserve(compilation.entries);
  for (const EntryPoint& entry : compilation.entries) Member(compilation, entry, out).write_for_cpu(levels);
  return out.printed();
}

std::string gpu_members(const Compilation& compilation) {
  const std::vector<EntryPoint>& entries = compilation.entries;
  Statements out;
  Member(compilation, entries.front(), out).write_gpu_reserve(entries.size());
  for (std::size_t number = 0; number < entries.size(); ++number)
    Member(compilation, entries[number], out).write_for_gpu(number);
  return out.printed();
}

}  // namespace onnx2cpp::codegen
