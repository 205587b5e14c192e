#include "cli/workspace.hpp"

#include <cstring>
#include <filesystem>

#include "cli/harness/session_options.hpp"
#include "cli/terminal.hpp"
#include "rmodel/support/input_file.hpp"

namespace onnx2cpp::cli {
namespace {

constexpr const char* harness_main = "cli/harness/main.cpp";
constexpr const char* results_file = "results.bin";
// By these a later run knows a kept folder, so every release must write them.
constexpr const char* script_mark = "# Builds this folder again from its sources.";
constexpr const char* program_mark = " is missing; copy the whole folder";

std::vector<OutputFile> harness_sources() {
  return {
#include "harness_sources.inc"
  };
}

/// Compilers say the most useful thing first, and may go on for megabytes.
std::string beginning_of(const std::string& diagnostics) {
  constexpr std::size_t shown = 4000;
  return diagnostics.size() <= shown ? diagnostics : diagnostics.substr(0, shown) + "...";
}

}  // namespace

Workspace::Workspace(const Request& request, const codegen::Generation& generation)
    : request_(request),
      toolchain_(request.on_cuda, harness::wants_threads(request.session_options), scratch_),
      name_(generation.description().name) {
  const Options& options = generation.compilation().options;
  codegen::Emission emission = generation.emit(name_ + ".hxx");
  emission.files.front().is_ours = marked_by(name_ + ": written by onnx2cpp");
  const bool needs_libraries = options.gemm == Gemm::library;
  recipe_ = {{},
             "exports.map",
             "lib" + name_ + ".so",
             needs_libraries && emission.may_call_cblas,
             needs_libraries && emission.may_call_cublas};
  if (!options.weights.empty()) weights_ = "weights/" + file_name_of(options.weights);
  for (OutputFile& file : emission.files) {
    if (std::holds_alternative<std::vector<std::byte>>(file.contents)) {
      file.path = weights_;
    } else if (file.path.ends_with(".cpp")) {
      recipe_.sources.push_back(file.path);
    }
  }
  // Hidden visibility alone would still export the standard library's templates.
  const std::string exports = "{ local: _Z*; };\n";
  emission.files.push_back({recipe_.version_script, exports, marked_by("local: _Z*;")});
  add(std::move(emission.files));
}

void Workspace::add(std::vector<OutputFile> files) {
  for (OutputFile& file : files) {
    files_[file.path] = file.is_ours;
    file.path = scratch_.folder() + "/" + file.path;
  }
  write_files(files);
}

void Workspace::compile(const CommandLine& command, const std::string& activity) const {
  const Outcome outcome = scratch_.run(command, request_.quiet ? "" : activity);
  if (outcome.signal == 0 && outcome.status == 0) return;
  fail("the compiler failed{}; CXX, CXXFLAGS, CUDACXX and CUDAFLAGS choose it and its flags\n{}\n{}",
       outcome.signal != 0 ? fmt::format(" ({})", strsignal(outcome.signal)) : "", shell_text(command),
       beginning_of(outcome.errors + outcome.output));
}

void Workspace::build_library() {
  for (const CommandLine& command : toolchain_.library_commands(recipe_, scratch_.folder())) {
    compile(command, "compiling " + name_);
  }
  files_[recipe_.library] = marked_by(name_ + "_run_untyped");
}

void Workspace::build_program(const std::string& program, harness::Plan plan) {
  plan.name = name_;
  plan.device = request_.on_cuda ? 1 : 0;
  plan.session_options = request_.session_options;
  plan.weights = weights_;
  std::vector<OutputFile> files = harness_sources();
  files.push_back({harness::plan_file, harness::encode(plan)});
  add(std::move(files));
  program_ = program;
  compile(toolchain_.program_command(harness_main, program_, scratch_.folder()),
          "compiling the test program");
  files_[program_] = marked_by(program_mark);
}

Outcome Workspace::run_program(harness::Plan* results) const {
  CommandLine command{scratch_.folder() + "/" + program_};
  if (results != nullptr) command.insert(command.end(), {"", scratch_.folder() + "/" + results_file});
  Outcome outcome = scratch_.run(command, request_.quiet ? "" : "running " + name_);
  if (outcome.signal != 0) {
    fail("the compiled model ended with a signal ({})\n{}", strsignal(outcome.signal),
         beginning_of(outcome.errors));
  }
  if (outcome.status != 0 && (outcome.status != harness::mismatch_status || !outcome.errors.empty())) {
    fail("the compiled model failed: {}", beginning_of(outcome.errors));
  }
  print_message(outcome.errors);  // Such as a sanitizer's warnings.
  if (results != nullptr) *results = harness::decode(read(results_file));
  return outcome;
}

std::string Workspace::read(const std::string& name) const {
  const std::string path = scratch_.folder() + "/" + name;
  return concerning(path, [&] { return InputFile(path).contents(); });
}

OutputFile Workspace::copy_of(const std::string& name, const std::string& path) const {
  return {path, read(name), files_.at(name), name == program_};
}

void Workspace::copy_to(const std::string& folder, const std::vector<std::string>& inputs) const {
  std::vector<CommandLine> commands = toolchain_.library_commands(recipe_, ".");
  if (!program_.empty()) commands.push_back(toolchain_.program_command(harness_main, program_, "."));
  std::string script = fmt::format("#!/bin/sh\n{}\nset -e\ncd \"$(dirname \"$0\")\"\n", script_mark);
  for (const CommandLine& command : commands) script += shell_text(command) + "\n";

  std::vector<OutputFile> files{{folder + "/rebuild.sh", script, marked_by(script_mark), true}};
  // The script vouches for the weights and the harness's sources and plan, which have no mark of their own.
  std::error_code error;
  const bool was_kept = std::filesystem::exists(files.front().path, error);
  for (const auto& [name, is_ours] : files_) {
    files.push_back(copy_of(name, fmt::format("{}/{}", folder, name)));
    if (!is_ours) files.back().is_ours = [was_kept](const InputFile&) { return was_kept; };
  }
  write_files(files, inputs);
  if (!request_.quiet) print_message(fmt::format("kept {}/{}", folder, program_));
}

}  // namespace onnx2cpp::cli
