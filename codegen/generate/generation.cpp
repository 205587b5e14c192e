#include "codegen/generate/generation.hpp"

#include "codegen/emit/header.hpp"
#include "codegen/generate/c_interface.hpp"
#include "codegen/generate/model_name.hpp"
#include "codegen/generate/oai_plugin.hpp"
#include "codegen/generate/specialize.hpp"

namespace onnx2cpp::codegen {
namespace {

const Options& with_legal_name(const Options& options) {
  check_model_name(options.name);
  return options;
}

}  // namespace

Options named_after(const std::string& path, Options options) {
  const std::string file_name = file_name_of(path);
  if (options.name.empty()) options.name = model_name_from(file_name.substr(0, file_name.rfind('.')));
  return options;
}

Generation::Generation(const RModel& model, const Options& options)
    : model_(specialize(model, with_legal_name(options))),
      compilation_(compile(model_, options)),
      description_(describe(model_, compilation_)) {}

Emission Generation::emit(const std::string& header_path) const {
  const Options& options = compilation_.options;
  Header header = emit_header(compilation_);
  Emission emission{{}, header.fingerprint, header.may_call_cblas, header.may_call_cublas};
  std::vector<OutputFile>& files = emission.files;
  files.push_back({header_path, std::move(header.text)});
  if (!options.weights.empty()) {
    files.push_back({options.weights, std::move(header.weights_file)});
  }
  if (options.c_api) {
    files.push_back({beside(header_path, options.name + ".h"), c_header(description_)});
    files.push_back({beside(header_path, options.name + ".cpp"),
                     c_source(description_, header.fingerprint, file_name_of(header_path))});
  }
  if (options.oai_demapper) {
    files.push_back({beside(header_path, options.name + "_oai.cpp"),
                     oai_plugin_source(compilation_, file_name_of(header_path))});
  }
  return emission;
}

}  // namespace onnx2cpp::codegen
