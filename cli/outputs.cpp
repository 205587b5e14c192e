#include "cli/commands.hpp"
#include "cli/summary.hpp"
#include "cli/terminal.hpp"
#include "cli/workspace.hpp"
#include "codegen/generate/depfile.hpp"
#include "rmodel/graph/storage.hpp"
#include "rmodel/support/input_file.hpp"

// The two commands that leave files.
namespace onnx2cpp::cli {
namespace {

void write_outputs(const Job& job, std::vector<OutputFile> files, const std::string& linking) {
  const Request& request = job.request;
  if (!request.save_ir.empty()) files.push_back({request.save_ir, encode_rmodel(job.source)});
  if (!request.depfile.empty())
    files.push_back({request.depfile, codegen::depfile_text(request.output, job.source.source_files)});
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
  write_outputs(job, std::move(emission.files), linking);
}

void build_library(const Job& job) {
  const Request& request = job.request;
  Workspace workspace(request, job.generation);
  workspace.build_library();
  const std::string c_header = request.options.name + ".h";
  std::vector<OutputFile> files;
  files.push_back({request.output, workspace.read(workspace.library_name()), true});
  files.push_back({beside(request.output, c_header), workspace.read(c_header)});
  if (const std::string& weights = request.options.weights; !weights.empty()) {
    files.push_back({weights, workspace.read(workspace.weights_name())});
  }
  if (!request.keep.empty()) workspace.copy_to(request.keep, job.source.source_files);
  write_outputs(job, std::move(files), "");
}

}  // namespace onnx2cpp::cli
