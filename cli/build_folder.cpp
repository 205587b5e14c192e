#include "cli/build_folder.hpp"

#include <cstring>
#include <filesystem>

#include "cli/terminal.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/support/input_file.hpp"

namespace onnx2cpp::cli {
namespace {

constexpr const char* exports_file = "exports.map";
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

BuildFolder::BuildFolder(const Request& request)
    : request_(request), toolchain_(request.on_cuda, !request.options.isa.empty(), scratch_) {
  // Hidden visibility alone would still export the standard library's templates.
  add({{exports_file, std::string("{ local: _Z*; };\n"), marked_by("local: _Z*;")}});
}

BuildFolder::Sources BuildFolder::add_model(const codegen::Generation& generation) {
  const Options& options = generation.compilation().options;
  codegen::Emission emission = generation.emit(options.name + ".hxx");
  emission.files.front().is_ours = marked_by(options.name + ": written by onnx2cpp");
  needs_cblas_ |= options.gemm == Gemm::library && emission.may_call_cblas;
  needs_cublas_ |= options.gemm == Gemm::library && emission.may_call_cublas;
  Sources sources{.fingerprint = emission.fingerprint};
  for (OutputFile& file : emission.files) {
    if (std::holds_alternative<std::vector<std::byte>>(file.contents)) {
      file.path = sources.weights = "weights/" + file_name_of(options.weights);
    } else if (file.path.ends_with(".cpp")) {
      sources.to_compile.push_back(file.path);
    }
  }
  add(std::move(emission.files));
  return sources;
}

void BuildFolder::add_library(const std::string& name, const std::vector<std::string>& sources) {
  libraries_.push_back({sources, exports_file, name, needs_cblas_, needs_cublas_});
}

void BuildFolder::add_program(const std::string& name, const char* main) {
  program_ = name;
  main_ = main;
  add(harness_sources());
}

void BuildFolder::add_plan(harness::Plan plan) {
  plan.device = request_.on_cuda ? 1 : 0;
  plan.session_options = request_.session_options;
  add({{harness::plan_file, harness::encode(plan)}});
}

void BuildFolder::add(std::vector<OutputFile> files) {
  for (OutputFile& file : files) {
    files_[file.path] = file.is_ours;
    file.path = path_of(file.path);
  }
  write_files(files);
}

std::map<std::string, std::vector<CommandLine>> BuildFolder::recipes(const std::string& folder) const {
  std::map<std::string, std::vector<CommandLine>> all;
  for (const LibraryRecipe& recipe : libraries_)
    all[recipe.library] = toolchain_.library_commands(recipe, folder);
  if (!program_.empty()) all[program_] = {toolchain_.program_command(main_, program_, folder)};
  return all;
}

bool BuildFolder::build(const std::string& activity, Clock::time_point deadline) {
  auto wanted = recipes(scratch_.folder());
  std::erase_if(wanted, [&](const auto& recipe) { return files_.contains(recipe.first); });
  // A library's last command links what the others have compiled.
  for (const bool links : {false, true}) {
    std::vector<CommandLine> commands;
    for (const auto& [name, steps] : wanted) {
      const auto boundary = steps.end() - (name == program_ ? 0 : 1);
      commands.insert(commands.end(), links ? boundary : steps.begin(), links ? steps.end() : boundary);
    }
    const std::vector<Outcome> outcomes =
        scratch_.run_all(commands, request_.quiet ? "" : activity, deadline);
    if (Clock::now() >= deadline) return false;
    for (std::size_t next = 0; next < outcomes.size(); ++next) {
      const Outcome& outcome = outcomes[next];
      if (outcome.signal == 0 && outcome.status == 0) continue;
      fail("the compiler failed{}; CXX, CXXFLAGS, CUDACXX and CUDAFLAGS choose it and its flags\n{}\n{}",
           outcome.signal != 0 ? fmt::format(" ({})", strsignal(outcome.signal)) : "",
           codegen::shell_text(commands[next]), beginning_of(outcome.errors + outcome.output));
    }
  }
  for (const auto& [name, steps] : wanted)
    files_[name] = marked_by(name == program_ ? program_mark : "_run_untyped");
  return true;
}

Outcome BuildFolder::run_program(const std::string& activity, const CommandLine& arguments,
                                 Clock::time_point deadline) const {
  CommandLine command{path_of(program_)};
  command.insert(command.end(), arguments.begin(), arguments.end());
  Outcome outcome = scratch_.run_all({command}, request_.quiet ? "" : activity, deadline).front();
  if (Clock::now() >= deadline) return outcome;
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

std::string BuildFolder::read(const std::string& name) const {
  return concerning(path_of(name), [&] { return InputFile(path_of(name)).contents(); });
}

OutputFile BuildFolder::copy_of(const std::string& name, const std::string& path) const {
  return {path, read(name), files_.at(name), name == program_};
}

void BuildFolder::copy_to(const std::string& folder, const std::vector<std::string>& inputs) const {
  std::string script = fmt::format("#!/bin/sh\n{}\nset -e\ncd \"$(dirname \"$0\")\"\n", script_mark);
  std::size_t parts = 0;
  for (const auto& [name, commands] : recipes(".")) {
    script += fmt::format("part_{}() {{\n", ++parts);
    for (const CommandLine& command : commands) script += "  " + codegen::shell_text(command) + "\n";
    script += "}\n";
  }
  script += fmt::format(
      "if [ $# -gt 0 ]; then \"part_$1\"; else seq {} | xargs -n 1 -P \"$(nproc)\" sh ./rebuild.sh; fi\n",
      parts);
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
