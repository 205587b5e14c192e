#include "cli/workspace.hpp"

#include <cstring>

#include "cli/terminal.hpp"
#include "rmodel/support/input_file.hpp"

namespace onnx2cpp::cli {
namespace {

constexpr const char* harness_main = "cli/harness/main.cpp";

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
    : request_(request), toolchain_(request.on_cuda, scratch_), name_(generation.description().name) {
  const Options& options = generation.compilation().options;
  codegen::Emission emission = generation.emit(name_ + ".hxx");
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
  emission.files.push_back({recipe_.version_script, "{ local: _Z*; };\n"});
  add(std::move(emission.files));
}

void Workspace::add(std::vector<OutputFile> files) {
  for (OutputFile& file : files) {
    files_.push_back(file.path);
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
  files_.push_back(recipe_.library);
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
  files_.push_back(program_);
}

Outcome Workspace::run_program() const {
  Outcome outcome =
      scratch_.run({scratch_.folder() + "/" + program_}, request_.quiet ? "" : "running " + name_);
  if (outcome.signal != 0) {
    fail("the compiled model ended with a signal ({})\n{}", strsignal(outcome.signal),
         beginning_of(outcome.errors));
  }
  if (outcome.status != 0 && (outcome.status != harness::mismatch_status || !outcome.errors.empty())) {
    fail("the compiled model failed: {}", beginning_of(outcome.errors));
  }
  print_message(outcome.errors);  // Such as a sanitizer's warnings.
  return outcome;
}

std::string Workspace::read(const std::string& name) const {
  const std::string path = scratch_.folder() + "/" + name;
  return concerning(path, [&] { return InputFile(path).contents(); });
}

void Workspace::copy_to(const std::string& folder, const std::vector<std::string>& inputs) const {
  std::vector<CommandLine> commands = toolchain_.library_commands(recipe_, ".");
  if (!program_.empty()) commands.push_back(toolchain_.program_command(harness_main, program_, "."));
  std::string script =
      "#!/bin/sh\n# Builds this folder again from its sources.\nset -e\ncd \"$(dirname \"$0\")\"\n";
  for (const CommandLine& command : commands) script += shell_text(command) + "\n";

  std::vector<OutputFile> files{{folder + "/rebuild.sh", script, true}};
  for (const std::string& name : files_)
    files.push_back({fmt::format("{}/{}", folder, name), read(name), name == program_});
  write_files(files, inputs);
  if (!request_.quiet) print_message(fmt::format("kept {}/{}", folder, program_));
}

}  // namespace onnx2cpp::cli
