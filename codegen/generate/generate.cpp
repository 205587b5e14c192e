#include "codegen/generate.hpp"

#include "codegen/generate/generation.hpp"

namespace onnx2cpp {

void generate(const RModel& model, const std::string& path, const Options& options) {
  const codegen::Generation generation(model, codegen::named_after(path, options));
  std::vector<std::string> inputs = model.source_files;
  if (!options.schedule.empty()) inputs.push_back(options.schedule);
  write_files(generation.emit(path).files, inputs);
}

}  // namespace onnx2cpp
