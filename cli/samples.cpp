#include "cli/samples.hpp"

#include <algorithm>
#include <random>
#include <string_view>
#include <utility>

#include "cli/number.hpp"
#include "codegen/model/conversion.hpp"
#include "rmodel/graph/packing.hpp"
#include "rmodel/ir/custom_call.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::cli {
namespace {

using codegen::Description;
using Kind = Description::Axis::Kind;

/// Integers from `low` to `high`, times `step`. The standard's distributions differ between libraries.
TensorData uniform(DType type, const Sizes& shape, int low, int high, double step, std::mt19937& random) {
  std::vector<double> values(static_cast<std::size_t>(element_count(shape)));
  for (double& value : values)
    value = (low + static_cast<int>(random() % static_cast<unsigned>(high - low + 1))) * step;
  return codegen::convert_data(TensorData::of(DType::float64, shape, values), type);
}

TensorData seeded_tensor(DType type, const Sizes& shape, std::mt19937& random) {
  constexpr int steps = 1 << 20;
  const int bits = bit_width(type);
  if (is_float(type) && bits > 8) return uniform(type, shape, -steps, steps, 1.0 / steps, random);
  if (is_float(type)) {  // Small positive numbers, as raw bits.
    return uniform(DType::uint8, shape, 0, 1 << (bits - 2), 1, random).viewed_as(type, shape);
  }
  if (type == DType::boolean || bits > 16) return uniform(type, shape, 0, 1, 1, random);
  const int span = 1 << std::min(bits, 9);
  const int low = is_signed_integer(type) ? -span / 2 : 0;
  return uniform(type, shape, low, low + span - 1, 1, random);
}

bool is_small(const Description& description, const Sizes& dims) {
  return std::all_of(description.inputs.begin(), description.inputs.end(),
                     [&](const Description::Tensor& input) {
                       double elements = 1;
                       for (const std::int64_t extent : shape_at(input, dims))
                         elements *= static_cast<double>(extent);
                       return elements <= 1 << 22;
                     });
}

/// For each size in turn: all open dimensions take it, then all but the leading axes, then each alone.
std::vector<Sizes> candidate_sizes(const Description& description,
                                   const std::vector<std::optional<std::int64_t>>& given) {
  constexpr std::size_t most_tried_alone = 8;
  std::vector<bool> is_leading(given.size());
  for (const Description::Tensor& input : description.inputs) {
    if (!input.shape.empty() && input.shape[0].kind == Kind::dimension)
      is_leading[static_cast<std::size_t>(input.shape[0].value)] = true;
  }
  std::vector<Sizes> candidates;
  for (const std::int64_t size :
       {5, 2, 3, 4, 12, 16, 24, 32, 48, 64, 96, 128, 224, 256, 512, 1024, 4096, 16000, 1}) {
    const auto add = [&](const auto& takes_size) {
      Sizes dims;
      for (const auto& fixed : given) dims.push_back(fixed.value_or(takes_size(dims.size()) ? size : 1));
      const bool is_new = std::find(candidates.begin(), candidates.end(), dims) == candidates.end();
      if (is_new && (candidates.empty() || is_small(description, dims))) candidates.push_back(dims);
    };
    add([](std::size_t) { return true; });
    if (std::find(is_leading.begin(), is_leading.end(), false) != is_leading.end())
      add([&](std::size_t dim) { return !is_leading[dim]; });
    for (std::size_t alone = 0; alone < std::min(given.size(), most_tried_alone); ++alone) {
      add([&](std::size_t dim) { return dim == alone; });
    }
  }
  return candidates;
}

bool passes_entry_checks(const ir::Program& program, const Sizes& dims) {
  try {
    return std::all_of(program.body.checks.begin(), program.body.checks.end(), [&](const ir::Check& check) {
      return ir::evaluate_size(program, dims, check.condition) != 0;
    });
  } catch (const Error&) {
    return false;
  }
}

/// Two open dimensions may have to be in a ratio, as a resource grid's subcarriers and pilots are.
void add_tied_pairs(const ir::Program& program, const std::vector<std::optional<std::int64_t>>& given,
                    std::vector<Sizes>& candidates) {
  constexpr std::int64_t largest = 64;
  const std::size_t enough = candidates.size() + 8;
  if (std::count(given.begin(), given.end(), std::nullopt) != 2) return;
  for (std::int64_t pair = 0; pair < largest * largest && candidates.size() < enough; ++pair) {
    Sizes dims;
    std::int64_t next = pair / largest + 1;
    for (const auto& fixed : given) dims.push_back(fixed ? *fixed : std::exchange(next, pair % largest + 1));
    if (passes_entry_checks(program, dims)) candidates.push_back(dims);
  }
}

}  // namespace

Sizes shape_at(const Description::Tensor& input, const Sizes& dims) {
  Sizes shape;
  for (const Description::Axis& axis : input.shape) {
    shape.push_back(axis.kind == Kind::fixed ? axis.value
                                             : axis.factor * dims[static_cast<std::size_t>(axis.value)]);
  }
  return shape;
}

std::vector<std::optional<std::int64_t>> requested_sizes(const Job& job) {
  const std::vector<std::string>& names = job.generation.description().dimensions;
  std::vector<std::optional<std::int64_t>> sizes(names.size());
  for (const auto& [name, size] : job.request.options.sizes) {
    if (const auto found = std::ranges::find(names, name); found != names.end())
      sizes[static_cast<std::size_t>(found - names.begin())] = size;
  }
  return sizes;
}

Sample seeded_sample(const Description& description, const Sizes& dims) {
  std::mt19937 random;  // NOLINT(cert-msc51-cpp): every run must see the same inputs
  Sample sample{"seeded inputs", dims};
  for (const Description::Tensor& input : description.inputs) {
    const Sizes shape = shape_at(input, dims);
    sample.inputs.push_back(input.strings ? uniform(input.type, shape, input.strings->empty() ? -1 : 0,
                                                    static_cast<int>(input.strings->size()) - 1, 1, random)
                                          : seeded_tensor(input.type, shape, random));
  }
  return sample;
}

Sample demap_sample(std::int64_t symbols, float scale) {
  std::mt19937 random;  // NOLINT(cert-msc51-cpp)
  return {scale == 0 ? "seeded symbols" : fmt::format("seeded symbols with a scale of {:g}", scale),
          {symbols},
          {uniform(DType::int16, {symbols, 2}, -600, 600, 1, random),
           uniform(DType::int16, {symbols, 2}, 200, 400, 1, random),
           TensorData::of(DType::float32, {}, std::vector{scale})}};
}

ir::RandomState first_random_state(const Job& job) {
  constexpr std::string_view key = ",seed=";
  const std::string settings = "," + job.request.session_options;
  const std::size_t found = settings.rfind(key);
  if (found == std::string::npos) return {};
  const std::string rest = settings.substr(found + key.size());
  // The session refuses what is no number.
  return {number_in<std::uint64_t>(rest.substr(0, rest.find(','))).value_or(0)};
}

Sample find_sample(const Job& job) {
  ir::for_each_step(job.generation.compilation().reference.body, [&](const ir::Step& step) {
    if (ir::custom_call_of(step) != nullptr) {
      fail(
          "{}: the interpreter can't run custom operators, so verify needs --data, and bench --data or every "
          "--size",
          job.request.model);
    }
  });
  const Description& description = job.generation.description();
  std::optional<Sample> vacuous;
  std::string first_refusal;
  const auto given = requested_sizes(job);
  std::vector<Sizes> candidates = candidate_sizes(description, given);
  add_tied_pairs(job.generation.compilation().reference, given, candidates);
  for (const Sizes& dims : candidates) {
    try {
      Sample sample = seeded_sample(description, dims);
      sample.random = first_random_state(job);
      sample.expected = interpret_sample(job.generation.compilation().reference, sample);
      const auto has_values = [](const TensorData& output) { return output.size() != 0; };
      if (std::any_of(sample.expected.begin(), sample.expected.end(), has_values)) return sample;
      if (!vacuous) vacuous = std::move(sample);
    } catch (const Error& error) {
      if (first_refusal.empty()) first_refusal = sizes_text(description, dims) + ": " + error.what();
    }
  }
  if (vacuous) return *vacuous;
  fail("{}: the model refuses seeded inputs{}\nGive it sizes with --size, or inputs with --const or --data.",
       job.request.model, first_refusal);
}

std::vector<TensorData> interpret_sample(const ir::Program& program, const Sample& sample,
                                         const ir::Observer& observer) {
  std::vector<TensorData> inputs;
  for (TensorData input : sample.inputs) {
    if (program.inputs[inputs.size()].is_optional) {
      const bool is_absent = sample.absent.contains(inputs.size());
      Sizes shape = input.shape();
      shape.insert(shape.begin(), is_absent ? 0 : 1);
      input = is_absent ? TensorData(input.type(), shape, {}) : input.viewed_as(input.type(), shape);
    }
    const auto bytes = static_cast<std::int64_t>(packed_size(input.type(), input.size()));
    inputs.push_back(bit_width(input.type()) < 8
                         ? TensorData(DType::uint8, {bytes}, pack(input))
                         : input.viewed_as(storage_type(input.type()), input.shape()));
  }
  std::vector<TensorData> outputs = ir::interpret(program, sample.dims, inputs, observer, sample.random);
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    const ir::Port& port = program.outputs[position];
    TensorData& output = outputs[position];
    if (bit_width(port.type) >= 8) {
      output = output.viewed_as(port.type, output.shape());
      continue;
    }
    Sizes shape;
    for (const ir::Expr extent : port.shape) {
      if (!extent.is_entry_size())
        fail("the output '{}' is packed and sized by data, so it needs --data", port.name);
      shape.push_back(ir::evaluate_size(program, sample.dims, extent));
    }
    output = unpack(port.type, shape, {output.bytes().begin(), output.bytes().end()});
  }
  return outputs;
}

std::string sizes_text(const Description& description, const Sizes& dims) {
  std::string text;
  for (std::size_t position = 0; position < dims.size(); ++position) {
    text += fmt::format("{}{}={}", position == 0 ? " with " : ", ", description.dimensions[position],
                        dims[position]);
  }
  return text;
}

}  // namespace onnx2cpp::cli
