#include "codegen/passes/glue.hpp"

#include <algorithm>
#include <cmath>

#include "codegen/passes/row_chain.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

constexpr int largest_llr = 32767;  // Symmetric, since the gNB negates LLRs.
constexpr int fewest_bits = 2;
constexpr int most_bits = 10;
constexpr int most_fraction_bits = 30;
constexpr double unnormalized_unit = 256;

bool is_real(DType type) { return is_float(type) && bit_width(type) >= 16; }

// The cast turns NaN, which the clamp keeps, into 0.
Expr quantized(Expr value, Expr scale) {
  return cast(DType::int16, round(clamp(value * cast(value.type(), scale), -largest_llr, largest_llr)));
}

// The value of the integer 1, if the tensor is to be int16.
std::optional<double> int16_unit(const Options& options, const std::string& name, DType type) {
  const auto found = options.int16.find(name);
  if (found == options.int16.end()) return std::nullopt;
  if (!is_real(type))
    fail("--int16 {}: the tensor is {}, and only floats can become int16", name, name_of(type));
  if (found->second < 0 || found->second > most_fraction_bits)
    fail("--int16 {}: the fraction bits must be 0 to {}", name, most_fraction_bits);
  return std::ldexp(1.0, -found->second);
}

// Why the model's signature isn't a demapper's; empty if it is.
std::string misfit_of(const Program& plain) {
  if (plain.inputs.size() != 1 || plain.outputs.size() != 1) return "it needs one input and one output";
  const Port& input = plain.inputs[0];
  const Port& output = plain.outputs[0];
  if (!is_real(input.type) || !is_real(output.type)) return "its input and output must be floats";
  if (input.shape.size() != 2 || !(input.shape[1].is(2) || input.shape[1].is(4))) {
    return fmt::format("its input must be [n, 2] or [n, 4], not {}", to_string(input.shape));
  }
  if (input.shape[0].is_constant())
    return fmt::format("its rows are fixed; add --shape {}=Nx{}", input.name, to_string(input.shape[1]));
  if (output.shape.size() != 2 || output.shape[0] != input.shape[0] || !output.shape[1].is_constant()) {
    return fmt::format("its output must have a row of fixed width per input row, and is {}",
                       to_string(output.shape));
  }
  return "";
}

Program build_demap(const RModel& model, const Options& options, const ops::LowerOptions& lowering,
                    const Port& input, int bits) {
  Builder builder;
  const Expr rows = builder.free_dim("n");
  const Tensor symbols = builder.input("symbols", DType::int16, {rows, 2});
  const Tensor magnitudes = builder.input("magnitudes", DType::int16, {rows, 2});
  const Tensor scale = builder.argument("scale", DType::float32);
  const bool is_normalized = input.shape[1].is(2);
  const auto real = [&](Expr value) { return cast(compute_type(input.type), value); };

  builder.set_node("int16 symbols");
  const Tensor features = builder.map(input.type, {rows, input.shape[1]}, [&](const Index& at) {
    // An erased symbol is divided by 1, so that the model sees nothing infinite.
    const Expr value = is_normalized
                           ? real(symbols(at)) / max(real(magnitudes(at)), 1)
                           : choose(at[1] < 2, real(symbols(at)), real(magnitudes({at[0], at[1] - 2}))) *
                                 (1 / unnormalized_unit);
    return value * options.input_scale.value_or(1);
  });
  const Tensor result = ops::lower_graph(builder, model, {features}, lowering).at(0);
  builder.set_node("int16 LLRs");
  builder.output("llrs", builder.map(DType::int16, {rows, bits}, [&](const Index& at) {
    const Expr is_erased =
        is_normalized ? magnitudes({at[0], 0}) <= 0 || magnitudes({at[0], 1}) <= 0 : Expr(false);
    return select(is_erased, 0, quantized(result(at), scale({})));
  }));
  return builder.finish();
}

}  // namespace

Program lower_run(const RModel& model, const Options& options, const ops::LowerOptions& lowering) {
  for (const auto& entry : options.int16) {
    const auto is_it = [&](const ValueInfo& value) { return value.name == entry.first; };
    if (std::none_of(model.graph.inputs.begin(), model.graph.inputs.end(), is_it) &&
        std::none_of(model.graph.outputs.begin(), model.graph.outputs.end(), is_it)) {
      fail("--int16 {}: the model has no such input or output", entry.first);
    }
  }
  Builder builder;
  const std::vector<Shape> shapes = ops::declare_dimensions(builder, model);
  std::vector<Tensor> inputs;
  for (const ValueInfo& declared : model.graph.inputs) {
    const DType type = declared.type.value();
    const std::optional<double> unit = int16_unit(options, declared.name, type);
    const Tensor given = builder.input(declared.name, unit ? DType::int16 : type, shapes[inputs.size()]);
    inputs.push_back(!unit ? given : builder.map(type, given.shape(), [&](const Index& at) {
      return cast(compute_type(type), given(at)) * *unit;
    }));
  }
  const std::vector<Tensor> results = ops::lower_graph(builder, model, inputs, lowering);
  for (std::size_t position = 0; position < results.size(); ++position) {
    const std::string& name = model.graph.outputs[position].name;
    const Tensor& result = results[position];
    const std::optional<double> unit = int16_unit(options, name, result.type());
    builder.output(name, !unit ? result : builder.map(DType::int16, result.shape(), [&](const Index& at) {
      return quantized(result(at), 1 / *unit);
    }));
  }
  return builder.finish();
}

std::optional<Demapper> lower_demap(const RModel& model, const Program& plain, const Options& options,
                                    const ops::LowerOptions& lowering) {
  const bool is_configured = options.bits || options.input_scale || options.oai_demapper;
  if (options.demapper == false) {
    if (is_configured) fail("--bits, --input-scale and --oai-demapper need demap, which --no-demapper omits");
    return std::nullopt;
  }
  const bool is_wanted = options.demapper || is_configured;
  std::string misfit = misfit_of(plain);
  const std::int64_t width = misfit.empty() ? *plain.outputs[0].shape[1].as_int() : 0;
  const std::int64_t bits = options.bits.value_or(width);
  if (misfit.empty() &&
      (bits < fewest_bits || bits > std::min<std::int64_t>(width, most_bits) || bits % 2 != 0)) {
    misfit =
        fmt::format("it has {} outputs, and demap gives 2, 4, 6, 8 or 10 of them, not {}; choose with --bits",
                    width, bits);
  }
  if (misfit.empty() && !options.demapper && !has_independent_rows(plain, plain.inputs[0].shape[0])) {
    misfit = "a row of its output may depend on other rows; --demapper adds demap all the same";
  }
  if (!misfit.empty()) {
    if (is_wanted) fail("the model can't be a demapper: {}", misfit);
    return std::nullopt;
  }
  if (!std::isfinite(static_cast<float>(options.input_scale.value_or(1))))
    fail("--input-scale must be a finite number");
  const Port& input = plain.inputs[0];
  return Demapper{build_demap(model, options, lowering, input, static_cast<int>(bits)),
                  static_cast<int>(*input.shape[1].as_int()), static_cast<int>(bits)};
}

}  // namespace onnx2cpp::codegen
