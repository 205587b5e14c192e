#include "cli/data_sets.hpp"

#include <algorithm>
#include <filesystem>

#include "codegen/generate/specialize.hpp"
#include "parser/parser.hpp"
#include "rmodel/support/input_file.hpp"

namespace onnx2cpp::cli {
namespace {

namespace fs = std::filesystem;
using codegen::Description;
using Kind = Description::Axis::Kind;

std::string text_of(const TensorData& data) {
  return std::string(name_of(data.type())) + codegen::shape_text({data.shape().begin(), data.shape().end()});
}

std::vector<TensorData> read_tensors(const fs::path& folder, const char* stem) {
  std::vector<TensorData> tensors;
  for (;;) {
    const fs::path path = folder / fmt::format("{}_{}.pb", stem, tensors.size());
    if (std::error_code error; !fs::exists(path, error)) return tensors;
    tensors.push_back(read_tensor_file(path));
  }
}

void check_count(const char* stem, std::size_t files, std::size_t ports) {
  if (files != ports)
    fail("it has {} of the files {}_0.pb, {}_1.pb, ..., and the model needs {}", files, stem, stem, ports);
}

/// The files may still include the inputs that --const has taken out of the call.
std::vector<TensorData> without_constants(std::vector<TensorData> files, const Job& job) {
  const std::vector<ValueInfo>& declared = job.source.graph.inputs;
  if (files.size() != declared.size()) return files;
  std::vector<TensorData> inputs;
  for (std::size_t position = 0; position < files.size(); ++position) {
    if (!job.request.options.constants.contains(declared[position].name)) inputs.push_back(files[position]);
  }
  return inputs;
}

Sizes dims_of(const std::vector<TensorData>& inputs, const Description& description) {
  Sizes dims(description.dimensions.size(), -1);
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    const Description::Tensor& port = description.inputs[position];
    const TensorData& data = inputs[position];
    for (std::size_t axis = 0; axis < std::min(port.shape.size(), data.shape().size()); ++axis) {
      const auto dim = static_cast<std::size_t>(port.shape[axis].value);
      if (port.shape[axis].kind == Kind::dimension && dims[dim] < 0) dims[dim] = data.shape()[axis];
    }
    if (data.type() != port.type || data.shape() != shape_at(port, dims)) {
      fail("the input '{}' is {}, but its file holds {}", port.name, codegen::type_text(port), text_of(data));
    }
  }
  return dims;
}

Sample read_sample(const fs::path& folder, const Job& job, bool with_expected) {
  const Description& description = job.generation.description();
  Sample sample{folder.string(), {}, without_constants(read_tensors(folder, "input"), job)};
  if (with_expected) sample.expected = read_tensors(folder, "output");
  concerning(sample.origin, [&] {
    check_count("input", sample.inputs.size(), description.inputs.size());
    sample.dims = dims_of(sample.inputs, description);
    if (with_expected) check_count("output", sample.expected.size(), description.outputs.size());
    for (std::size_t position = 0; position < sample.expected.size(); ++position) {
      const Description::Tensor& port = description.outputs[position];
      if (sample.expected[position].type() == port.type) continue;
      fail("the output '{}' is {}, but its file holds {}", port.name, codegen::type_text(port),
           text_of(sample.expected[position]));
    }
  });
  return sample;
}

}  // namespace

std::vector<Sample> read_samples(const Job& job, bool with_expected) {
  const fs::path folder = job.request.data;
  std::error_code error;
  if (!fs::is_directory(folder, error)) fail("--data: {} is not a folder", folder.string());
  std::vector<Sample> samples;
  for (;;) {
    const fs::path set = folder / fmt::format("test_data_set_{}", samples.size());
    if (!fs::is_directory(set, error)) break;
    samples.push_back(read_sample(set, job, with_expected));
  }
  if (samples.empty()) samples.push_back(read_sample(folder, job, with_expected));
  return samples;
}

}  // namespace onnx2cpp::cli
