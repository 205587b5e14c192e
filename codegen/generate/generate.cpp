#include "codegen/generate.hpp"

#include "codegen/generate/generation.hpp"

namespace onnx2cpp {

void generate(const RModel& model, const std::string& path, const Options& options) {
  const codegen::Generation generation(model, codegen::named_after(path, options));
  write_files(generation.emit(path).files, model.source_files);
}

}  // namespace onnx2cpp
