#include "codegen/receiver/wrapping.hpp"

#include "codegen/demap/glue.hpp"
#include "codegen/receiver/signature.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::codegen {
namespace {

using Ints = std::vector<std::int64_t>;
using Attributes = std::map<std::string, Attribute>;

class Wrapper {
 public:
  Wrapper(Graph& graph, const ReceiverSignature& ports) : graph_(graph), ports_(ports), form_(ports.form) {}

  void wrap() {
    graph_.inputs.clear();
    const std::string samples = grid_input("oai_samples", {form_.antennas, form_.symbols});
    const std::string estimates =
        grid_input("oai_estimates", {form_.layers, form_.antennas, form_.dmrs_symbols});
    feed_channel(samples, estimates);
    feed_pilots();
    graph_.outputs = {{"oai_llrs", DType::int16}};
    add("Identity", {without_pilots(quantized_llrs(), samples)});
    graph_.operators.back().outputs = {"oai_llrs"};
  }

 private:
  std::string add(const char* type, std::vector<std::string> inputs, Attributes attributes = {}) {
    const std::string name = fmt::format("oai/{}_{}", type, graph_.operators.size());
    graph_.operators.push_back({type, std::move(inputs), {name}, std::move(attributes), name});
    return name;
  }
  std::string ints(const Ints& values) { return add("Constant", {}, {{"value_ints", values}}); }
  std::string scalar(std::int64_t value) { return add("Constant", {}, {{"value_int", value}}); }
  std::string cast(const std::string& value, DType type) {
    return add("Cast", {value}, {{"to", static_cast<std::int64_t>(type)}});
  }
  // As an integer it stays in the code under --swappable.
  std::string real(std::int64_t value) { return cast(scalar(value), DType::float32); }
  std::string transposed(const std::string& value, const Ints& order) {
    return add("Transpose", {value}, {{"perm", order}});
  }
  std::string reshaped(const std::string& value, const Ints& shape) {
    return add("Reshape", {value, ints(shape)});
  }

  std::string input(const char* name, DType type, std::vector<Dimension> shape) {
    graph_.inputs.push_back({name, type, std::move(shape)});
    return name;
  }

  /// Rows of complex subcarriers.
  std::string grid_input(const char* name, const Ints& rows) {
    std::vector<Dimension> shape(rows.begin(), rows.end());
    shape.push_back(form_.tile_blocks != 0 ? Dimension(std::int64_t{12} * form_.tile_blocks) : "P");
    shape.emplace_back(2);
    input(name, DType::int16, shape);
    graph_.inputs.back().factors[rows.size()] = form_.tile_blocks != 0 ? 1 : 12;
    return cast(name, DType::float32);
  }

  void feed(const ValueInfo& port, const std::string& value) {
    cast(value, *port.type);
    graph_.operators.back().outputs = {port.name};
  }

  void feed(const ComplexInput& parts, const std::string& value) {
    if (parts.size() == 1) return feed(parts[0], value);
    for (const std::int64_t part : {0, 1})
      feed(parts[static_cast<std::size_t>(part)],
           add("Gather", {value, scalar(part)}, {{"axis", std::int64_t{4}}}));
  }

  /// Both are divided by the samples' root mean square.
  void feed_channel(const std::string& samples, const std::string& estimates) {
    const std::string square =
        add("ReduceMean", {add("Mul", {samples, samples})}, {{"keepdims", std::int64_t{0}}});
    const std::string power = add("Max", {add("Add", {square, square}), add("Reciprocal", {real(1 << 24)})});
    const std::string factor = add("Reciprocal", {add("Sqrt", {power})});
    feed(ports_.samples,
         add("Unsqueeze", {transposed(add("Mul", {samples, factor}), {2, 1, 0, 3}), ints({0})}));
    const std::string even = add("Slice", {estimates, ints({0}), ints({INT64_MAX}), ints({3}), ints({2})});
    feed(ports_.estimates, reshaped(transposed(add("Mul", {even, factor}), {2, 3, 0, 1, 4}),
                                    {1, -1, form_.layers, form_.antennas, 2}));
  }

  void feed_pilots() {
    const auto for_each_layer = [&](const std::string& row) {
      return add("Expand", {row, ints({form_.layers, 1})});
    };
    feed(ports_.active_ports, add("Expand", {scalar(1), ints({1, form_.layers})}));
    feed(ports_.dmrs_symbols, for_each_layer(input("oai_dmrs_symbols", DType::int32, {form_.dmrs_symbols})));
    feed(ports_.dmrs_subcarriers, for_each_layer(ints({0, 2, 4, 6, 8, 10})));
  }

  /// [symbol and subcarrier, layer and bit]
  std::string quantized_llrs() {
    const std::string bits = add("Slice", {ports_.llrs.name, ints({0}), ints({form_.bits}), ints({1})});
    const std::string scaled =
        add("Mul", {cast(bits, DType::float32), input("oai_scale", DType::float32, {})});
    const std::string clipped = add("Clip", {scaled, real(-largest_decoder_llr), real(largest_decoder_llr)});
    return reshaped(transposed(cast(add("Round", {clipped}), DType::int16), {0, 4, 3, 2, 1}),
                    {-1, std::int64_t{form_.layers} * form_.bits});
  }

  std::string without_pilots(const std::string& llrs, const std::string& samples) {
    const std::vector<Dimension> column{std::int64_t{form_.runs()}, 1};
    const std::string starts = cast(input("oai_starts", DType::int32, column), DType::int64);
    const std::string steps = cast(input("oai_steps", DType::int32, column), DType::int64);
    const std::string subcarriers = add("Gather", {add("Shape", {samples}), scalar(2)});
    const std::string places = add("Range", {scalar(0), add("Div", {subcarriers, scalar(2)}), scalar(1)});
    return add("Gather", {llrs, add("Add", {starts, add("Mul", {steps, places})})});
  }

  Graph& graph_;
  const ReceiverSignature& ports_;
  const ReceiverForm& form_;
};

}  // namespace

std::optional<ReceiverForm> wrap_receiver(Graph& graph, const Options& options) {
  if (!options.oai_receiver && options.first_symbol) fail("--first-symbol needs --oai-receiver");
  if (!options.oai_receiver) return std::nullopt;
  if (options.oai_demapper || !options.states.empty() || !options.int16.empty())
    fail("--oai-receiver can't go with --oai-demapper, --state or --int16");
  if (options.backend == Backend::cuda)
    fail("--oai-receiver uses the CPU where there is no GPU, so it can't go with --backend cuda");
  const ReceiverSignature ports = receiver_signature(graph, options);
  Wrapper(graph, ports).wrap();
  return ports.form;
}

}  // namespace onnx2cpp::codegen
