#include "cli/data_sets.hpp"

#include <algorithm>
#include <filesystem>

#include "codegen/generate/chosen_outputs.hpp"
#include "codegen/generate/specialize.hpp"
#include "parser/parser.hpp"
#include "rmodel/ir/interpreter.hpp"
#include "rmodel/support/input_file.hpp"

namespace onnx2cpp::cli {
namespace {

namespace fs = std::filesystem;
using codegen::Description;
using Kind = Description::Axis::Kind;

std::string text_of(const TensorData& data) {
  return std::string(name_of(data.type())) + codegen::shape_text({data.shape().begin(), data.shape().end()});
}

std::vector<std::string> numbered_files(const fs::path& folder, const char* stem) {
  std::vector<std::string> paths;
  for (;;) {
    const fs::path path = folder / fmt::format("{}_{}.pb", stem, paths.size());
    if (std::error_code error; !fs::exists(path, error)) return paths;
    paths.push_back(path);
  }
}

std::vector<TensorData> read_tensors(const fs::path& folder, const char* stem) {
  std::vector<TensorData> tensors;
  for (const std::string& path : numbered_files(folder, stem)) tensors.push_back(read_tensor_file(path));
  return tensors;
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

/// For each tensor of --outputs its file, or nothing. A file is for the tensor whose name it carries, or else
/// for the model's own output of its number; if they can't be the model's, they follow --outputs.
std::vector<std::string> chosen_files(const std::vector<std::string>& files, const Job& job) {
  const std::vector<std::string>& chosen = job.request.options.outputs;
  const std::vector<ValueInfo>& declared = job.source.graph.outputs;
  const std::vector<std::string> known = codegen::tensor_names(job.source.graph);
  std::vector<std::string> paths(chosen.size());
  for (std::size_t file = 0; file < files.size(); ++file) {
    std::string name = read_tensor_name(files[file]);
    if (std::ranges::find(known, name) == known.end()) {
      if (files.size() != declared.size()) check_count("output", files.size(), chosen.size());
      name = files.size() == declared.size() ? declared[file].name : chosen[file];
    }
    if (const auto found = std::ranges::find(chosen, name); found != chosen.end())
      paths[static_cast<std::size_t>(found - chosen.begin())] = files[file];
  }
  return paths;
}

/// Where the model would squeeze an axis of extent 1 at some sizes only, a header's output keeps it.
TensorData with_kept_axes(const TensorData& data, const ir::Program& program, std::size_t output, const Sizes& dims) {
  const ir::Shape& extents = program.outputs[output].shape;
  Sizes shape = data.shape();
  for (std::size_t axis = 0; axis <= shape.size() && shape.size() < extents.size(); ++axis) {
    const bool is_unit = !extents[axis].is_entry_size() || ir::evaluate_size(program, dims, extents[axis]) == 1;
    if (is_unit && !extents[axis].is_constant()) shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(axis), 1);
  }
  return data.viewed_as(data.type(), shape);
}

/// The interpreter stands in where --outputs names a tensor that the data lacks.
void read_expected(const fs::path& folder, const Job& job, Sample& sample) {
  const std::vector<Description::Tensor>& ports = job.generation.description().outputs;
  std::vector<std::string> files = numbered_files(folder, "output");
  if (!job.request.options.outputs.empty()) files = chosen_files(files, job);
  if (files.empty() && !job.request.dump.empty()) files.resize(ports.size());
  check_count("output", files.size(), ports.size());
  sample.expected.resize(ports.size());
  if (std::ranges::find(files, "") != files.end())
    sample.expected = interpret_sample(job.generation.compilation().reference, sample);
  for (std::size_t position = 0; position < ports.size(); ++position) {
    const Description::Tensor& port = ports[position];
    if (files[position].empty()) {
      sample.interpreted.push_back(port.name);
      continue;
    }
    const TensorData& data = sample.expected[position] = with_kept_axes(read_tensor_file(files[position]), job.generation.compilation().reference, position, sample.dims);
    if (data.type() != port.type)
      fail("the output '{}' is {}, but its file holds {}", port.name, codegen::type_text(port),
           text_of(data));
  }
}

Sample read_sample(const fs::path& folder, const Job& job, bool with_expected) {
  const Description& description = job.generation.description();
  Sample sample{folder.string(), {}, without_constants(read_tensors(folder, "input"), job)};
  concerning(sample.origin, [&] {
    check_count("input", sample.inputs.size(), description.inputs.size());
    sample.dims = dims_of(sample.inputs, description);
    if (with_expected) read_expected(folder, job, sample);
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
