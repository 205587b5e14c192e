#include <csignal>
#include <new>

#if defined(__GLIBC__)
#include <malloc.h>
#endif

#include "cli/assignments.hpp"
#include "cli/commands.hpp"
#include "cli/summary.hpp"
#include "cli/terminal.hpp"
#include "codegen/custom/declaration.hpp"
#include "parser/parser.hpp"
#include "rmodel/graph/storage.hpp"
#include "rmodel/support/input_file.hpp"

namespace onnx2cpp::cli {
namespace {

RModel read_model(const std::string& path) {
  const bool is_saved = concerning(path, [&] { return is_rmodel(InputFile(path).head(8)); });
  return is_saved ? load_rmodel(path) : RModelParser_ONNX().parse(path);
}

/// What NAME is made from by default.
std::string namesake(const Request& request) {
  if (request.command == Command::header) return request.output;
  if (request.command != Command::build) return request.model;
  const std::string library = file_name_of(request.output);
  const std::size_t start = library.starts_with("lib") ? 3 : 0;
  const std::size_t version = library.find(".so.");
  return library.substr(start, version == std::string::npos ? version : version + 3 - start);
}

void complete(Request& request, RModel& model) {
  Options& options = request.options;
  options = codegen::named_after(namesake(request), options);
  const std::vector<std::string> constant_files =
      apply_assignments(request.assignments, model.graph, options);
  model.source_files.insert(model.source_files.end(), constant_files.begin(), constant_files.end());
  for (const std::string& file : custom::read_declarations(options.custom_ops).files)
    model.source_files.push_back(file);
  // `tune` may write the file that it starts from.
  if (!options.schedule.empty() && request.command != Command::tune)
    model.source_files.push_back(options.schedule);
  if (request.command == Command::header || request.command == Command::inspect) return;
  options.c_api = true;
  if (!request.on_cuda) options.backend = Backend::cpu;
}

void run(Request request) {
  RModel model = read_model(request.model);
  complete(request, model);
  // Beside other outputs it is written with them, so that a failure leaves none.
  if ((request.output.empty() || request.command == Command::tune) && !request.save_ir.empty())
    save_rmodel(model, request.save_ir);
  const bool has_no_output = request.command == Command::header && request.output.empty();
  if (has_no_output && request.options.dump_after.empty()) return;

  const auto generation = concerning(request.model, [&] {
    return codegen::Generation(model, request.options, {request.command == Command::inspect && request.json});
  });
  if (!request.quiet) print_message(lapsed_decisions_text(generation.compilation()));
  if (has_no_output) return;
  const Job job{request, model, generation};
  switch (request.command) {
    case Command::header: return write_header(job);
    case Command::inspect: return inspect(job);
    case Command::build: return build_library(job);
    case Command::verify: return verify(job);
    case Command::bench: return bench(job);
    case Command::profile: return profile(job);
    case Command::tune: return tune(job);
  }
}

int report(int status, const std::string& message) {
  print_message("onnx2cpp: " + message);
  return status;
}

}  // namespace
}  // namespace onnx2cpp::cli

int main(int count, char** arguments) {
  using namespace onnx2cpp::cli;
  std::signal(SIGXFSZ, SIG_IGN);  // A write past a quota then fails like any other.
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, compilers' exit statuses would be lost.
#if defined(__GLIBC__)
  mallopt(M_MMAP_THRESHOLD, 256 << 10);  // Or else freed copies of the weights would stay in the process.
#endif
  try {
    if (auto request = read_command_line({arguments + 1, arguments + count})) run(std::move(*request));
    return 0;
  } catch (const UsageError& error) {
    return report(2, std::string(error.what()) + "\nSee onnx2cpp --help.");
  } catch (const std::bad_alloc&) {
    return report(1, "there isn't enough memory for this model at these sizes");
  } catch (const std::exception& error) {
    return report(1, error.what());
  }
}
