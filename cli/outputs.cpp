#include "cli/build_folder.hpp"
#include "cli/commands.hpp"
#include "cli/summary.hpp"
#include "cli/terminal.hpp"
#include "codegen/generate/depfile.hpp"
#include "rmodel/graph/storage.hpp"
#include "rmodel/support/input_file.hpp"

// The two commands that leave files.
namespace onnx2cpp::cli {
namespace {

/// Those that both commands add.
std::vector<OutputFile> with_common_files(const Job& job, std::vector<OutputFile> files) {
  const Request& request = job.request;
  if (!request.save_ir.empty()) files.push_back({request.save_ir, encode_rmodel(job.source)});
  if (request.depfile.empty()) return files;
  // Under --swappable the header is often left as it is, and so can't tell whether the rule has run.
  const bool is_header_kept = request.options.swappable && request.command == Command::header;
  for (OutputFile& file :
       codegen::depfile_with_links(request.depfile, is_header_kept ? request.options.weights : request.output,
                                   job.source.source_files))
    files.push_back(std::move(file));
  return files;
}

void write_outputs(const Job& job, const std::vector<OutputFile>& files, const std::string& linking) {
  const Request& request = job.request;
  write_files(files, job.source.source_files);
  if (request.quiet) return;
  std::string paths;
  for (const OutputFile& file : files) paths += (paths.empty() ? "" : ", ") + printable(file.path);
  print_message(fmt::format("wrote {}\n{}{}{}", paths, signature_text(job.generation.description()),
                            kernel_counts_text(job.generation.compilation()), linking));
}

}  // namespace

void write_header(const Job& job) {
  codegen::Emission emission = job.generation.emit(job.request.output);
  const std::string linking = linking_text(emission, job.request.options);
  write_outputs(job, with_common_files(job, std::move(emission.files)), linking);
}

void build_library(const Job& job) {
  const Request& request = job.request;
  BuildFolder folder(request);
  const BuildFolder::Sources sources = folder.add_model(job.generation);
  const std::string library = "lib" + request.options.name + ".so";
  const std::string c_header = request.options.name + ".h";
  std::vector<OutputFile> files{{.path = request.output, .contents = "", .is_executable = true}};
  files.push_back(folder.copy_of(c_header, beside(request.output, c_header)));
  if (!request.options.weights.empty())
    files.push_back(folder.copy_of(sources.weights, request.options.weights));
  files = with_common_files(job, std::move(files));
  check_destinations(files, job.source.source_files);

  folder.add_library(library, sources.to_compile);
  folder.build("compiling " + request.options.name);
  files.front().contents = folder.read(library);
  if (!request.keep.empty()) folder.copy_to(request.keep, job.source.source_files);
  write_outputs(job, files, "");
}

}  // namespace onnx2cpp::cli
