#include "cli/data_sets.hpp"

#include <algorithm>
#include <filesystem>
#include <span>

#include "codegen/model/chosen_outputs.hpp"
#include "codegen/model/specialize.hpp"
#include "parser/parser.hpp"
#include "rmodel/graph/packing.hpp"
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

/// Strings become their positions in the port's table. Empty for an absent optional.
std::optional<TensorData> read_for(const Description::Tensor& port, const std::string& path) {
  if (port.is_optional) return read_optional_file(path);
  if (!port.strings) return read_tensor_file(path);
  const StringTensor tensor = read_string_file(path);
  Sizes positions;
  for (const std::string& text : tensor.strings) {
    const auto found = std::ranges::find(*port.strings, text);
    positions.push_back(found == port.strings->end() ? -1 : found - port.strings->begin());
  }
  return TensorData::of(DType::int64, tensor.shape, positions);
}

void check_count(const char* stem, std::size_t files, std::size_t ports) {
  if (files != ports)
    fail("it has {} of the files {}_0.pb, {}_1.pb, ..., and the model needs {}", files, stem, stem, ports);
}

/// The files may still include the inputs that --const has taken out of the call.
std::vector<std::string> without_constants(std::vector<std::string> files, const Job& job) {
  const std::vector<ValueInfo>& declared = job.source.graph.inputs;
  if (files.size() != declared.size()) return files;
  std::vector<std::string> inputs;
  for (std::size_t position = 0; position < files.size(); ++position) {
    if (!job.request.options.constants.contains(declared[position].name)) inputs.push_back(files[position]);
  }
  return inputs;
}

void bind_dims(const Description::Tensor& port, const TensorData& data, Sizes& dims) {
  for (std::size_t axis = 0; axis < std::min(port.shape.size(), data.shape().size()); ++axis) {
    const auto dim = static_cast<std::size_t>(port.shape[axis].value);
    if (port.shape[axis].kind == Kind::dimension && dims[dim] < 0)
      dims[dim] = data.shape()[axis] / port.shape[axis].factor;
  }
  if (data.type() != port.type || data.shape() != shape_at(port, dims))
    fail("the input '{}' is {}, but its file holds {}", port.name, codegen::type_text(port), text_of(data));
}

void read_inputs(const fs::path& folder, const Job& job, Sample& sample) {
  const Description& description = job.generation.description();
  const std::vector<std::string> files = without_constants(numbered_files(folder, "input"), job);
  check_count("input", files.size(), description.inputs.size());
  sample.dims.assign(description.dimensions.size(), -1);
  sample.inputs.resize(files.size());
  for (std::size_t position = 0; position < files.size(); ++position) {
    if (const auto data = read_for(description.inputs[position], files[position])) {
      bind_dims(description.inputs[position], sample.inputs[position] = *data, sample.dims);
    } else {
      sample.absent.insert(position);
    }
  }
  std::ranges::replace(sample.dims, -1, 0);
  for (const std::size_t position : sample.absent) {
    const Description::Tensor& port = description.inputs[position];
    const Sizes shape = shape_at(port, sample.dims);
    sample.inputs[position] = TensorData(
        port.type, shape, std::vector<std::byte>(packed_size(storage_type(port.type), element_count(shape))));
  }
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
TensorData with_kept_axes(const TensorData& data, const ir::Program& program, std::size_t output,
                          const Sizes& dims) {
  const ir::Shape& extents = program.outputs[output].shape;
  Sizes shape = data.shape();
  for (std::size_t axis = 0; axis <= shape.size() && shape.size() < extents.size(); ++axis) {
    const bool is_unit =
        !extents[axis].is_entry_size() || ir::evaluate_size(program, dims, extents[axis]) == 1;
    if (is_unit && !extents[axis].is_constant())
      shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(axis), 1);
  }
  return data.viewed_as(data.type(), shape);
}

/// An optional output has a first axis of extent 1 or 0.
TensorData with_presence(const std::optional<TensorData>& data, const ir::Program& program,
                         std::size_t output, const Sizes& dims) {
  const ir::Port& port = program.outputs[output];
  Sizes shape{data ? 1 : 0};
  if (data) {
    shape.insert(shape.end(), data->shape().begin(), data->shape().end());
    return data->viewed_as(data->type(), shape);
  }
  for (const ir::Expr extent : std::span(port.shape).subspan(1))
    shape.push_back(extent.is_entry_size() ? ir::evaluate_size(program, dims, extent) : 0);
  return {port.type, shape, {}};
}

/// The interpreter stands in where --outputs names a tensor that the data lacks.
void read_expected(const fs::path& folder, const Job& job, Sample& sample) {
  const std::vector<Description::Tensor>& ports = job.generation.description().outputs;
  std::vector<std::string> files = numbered_files(folder, "output");
  if (!job.request.options.outputs.empty()) files = chosen_files(files, job);
  if (files.empty() && !job.request.dump.empty()) files.resize(ports.size());
  check_count("output", files.size(), ports.size());
  sample.expected.resize(ports.size());
  const ir::Program& program = job.generation.compilation().reference;
  if (std::ranges::find(files, "") != files.end()) sample.expected = interpret_sample(program, sample);
  for (std::size_t position = 0; position < ports.size(); ++position) {
    const Description::Tensor& port = ports[position];
    if (files[position].empty()) {
      sample.interpreted.push_back(port.name);
      continue;
    }
    const std::optional<TensorData> file = read_for(port, files[position]);
    const TensorData& data = sample.expected[position] =
        port.is_optional ? with_presence(file, program, position, sample.dims)
                         : with_kept_axes(file.value(), program, position, sample.dims);
    if (data.type() != port.type)
      fail("the output '{}' is {}, but its file holds {}", port.name, codegen::type_text(port),
           text_of(data));
  }
}

Sample read_sample(const fs::path& folder, const Job& job, bool with_expected) {
  Sample sample{folder.string()};
  concerning(sample.origin, [&] {
    read_inputs(folder, job, sample);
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
