#include "codegen/demap/glue.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <variant>

#include "codegen/demap/probe.hpp"
#include "codegen/schedule/row_chain.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

constexpr int largest_llr = 32767;  // Symmetric, since the gNB negates LLRs.
constexpr int fewest_bits = 2;
constexpr int most_bits = 10;
constexpr int most_fraction_bits = 30;

bool is_real(DType type) { return is_float(type) && bit_width(type) >= 16; }

// The cast turns NaN, which the clamp keeps, into 0.
Expr quantized(Expr value, Expr scale, Expr is_for_decoder = false) {
  const auto limit = [&](int sign) {
    return select(is_for_decoder, constant(value.type(), sign * largest_decoder_llr),
                  constant(value.type(), sign * largest_llr));
  };
  return cast(DType::int16, round(clamp(value * cast(value.type(), scale), limit(-1), limit(1))));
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
  if (plain.random_state != nullptr) return "it draws random numbers";
  if (plain.inputs.size() != 1 || plain.outputs.size() != 1) return "it needs one input and one output";
  const Port& input = plain.inputs[0];
  const Port& output = plain.outputs[0];
  if (input.is_optional || output.is_optional) return "its input and output must not be optional";
  if (!is_real(input.type) || !is_real(output.type)) return "its input and output must be floats";
  if (input.shape.size() != 2 || !(input.shape[1].is(2) || input.shape[1].is(4))) {
    return fmt::format("its input must be [n, 2] or [n, 4], not {}", to_string(input.shape));
  }
  if (input.shape[0].is_constant())
    return fmt::format("its rows are fixed; add --shape {}=Nx{}", input.name, to_string(input.shape[1]));
  if (input.shape[0].op() != Op::dim) return "its rows must be a free dimension, not a multiple of one";
  if (output.shape.size() != 2 || output.shape[0] != input.shape[0] || !output.shape[1].is_constant()) {
    return fmt::format("its output must have a row of fixed width per input row, and is {}",
                       to_string(output.shape));
  }
  return "";
}

demap::Convention convention_of(const Options& options, int bits, std::int64_t width) {
  std::vector<int> columns = options.bit_order;
  if (columns.empty()) {
    columns.resize(static_cast<std::size_t>(bits));
    std::iota(columns.begin(), columns.end(), 0);
  }
  const std::set<int> distinct(columns.begin(), columns.end());
  if (std::ssize(columns) != bits || distinct.size() != columns.size() || *distinct.begin() < 0 ||
      *distinct.rbegin() >= width) {
    fail("--bit-order must list {} different outputs of the model, from 0 to {}", bits, width - 1);
  }
  demap::Convention convention{options.input_scale.value_or(1), {}};
  for (const int column : columns) convention.bits.push_back({column, false});
  for (const int bit : options.flip_bits) {
    if (bit < 0 || bit >= bits) fail("--flip-bits: the bits are 0 to {}, not {}", bits - 1, bit);
    convention.bits[static_cast<std::size_t>(bit)].is_flipped = true;
  }
  return convention;
}

Expr llr_at(const Tensor& result, const Index& at, const demap::Convention& convention) {
  Expr column = at[1];
  Expr is_flipped = false;
  int bit = 0;
  for (const demap::Source source : convention.bits) {
    if (source.column != bit) column = select(equal(at[1], bit), source.column, column);
    if (source.is_flipped) is_flipped = is_flipped || equal(at[1], bit);
    ++bit;
  }
  const Expr value = result({at[0], column});
  return select(is_flipped, -value, value);
}

// The factor that stands in for a scale. Both halves of a gNB's magnitude are equal, so one serves a row.
Expr weight_of(Builder& builder, const demap::Weighting& weighting, Expr magnitude, bool is_normalized,
               bool is_swappable) {
  const auto measured = [&](double value, const char* role) {
    const TensorData data = TensorData::of<float>(DType::float32, {}, {static_cast<float>(value)});
    return builder.constant(is_swappable ? data.descended_from(Lineage{Lineage::Source::numbers}.then(role))
                                         : data)({});
  };
  const Expr factor =
      measured(weighting.gain / std::pow(demap::typical_magnitude, weighting.exponent), "gain");
  const Expr exponent =
      is_normalized ? constant(DType::float32, 1) : measured(weighting.exponent, "exponent");
  if (exponent.is(0)) return factor;
  const Expr real = cast(DType::float32, magnitude);
  return factor * (exponent.is(1) ? real : pow(real, exponent));
}

Program build_demap(const RModel& model, const ops::LowerOptions& lowering, const Port& input,
                    const demap::Convention& convention, const demap::Weighting* weighting, bool is_for_gnb) {
  const auto bits = std::ssize(convention.bits);
  Builder builder;
  const Expr rows = builder.free_dim("n");
  const Tensor symbols = builder.input("symbols", DType::int16, {rows, 2});
  Tensor magnitudes = builder.input("magnitudes", DType::int16, {rows, 2});
  const Tensor scale = builder.argument("scale", DType::float32);
  const bool is_normalized = input.shape[1].is(2);
  const auto real = [&](Expr value) { return cast(compute_type(input.type), value); };

  builder.set_node("int16 symbols");
  // A gNB gives QPSK no magnitude. Its true LLRs are in proportion to the symbol, so the symbol's own size
  // serves: it is divided out before the model, and multiplied in after it.
  if (is_for_gnb && is_normalized && bits == 2) {
    magnitudes = builder.map(DType::float32, {rows, 2}, [&](const Index& at) {
      const auto size = [&](int part) { return abs(cast(DType::float32, symbols({at[0], part}))); };
      return (size(0) + size(1)) * 0.5;
    });
  }
  const Tensor features = builder.map(input.type, {rows, input.shape[1]}, [&](const Index& at) {
    // An erased symbol is divided by 1, so that the model sees nothing infinite.
    const Expr value = is_normalized
                           ? real(symbols(at)) / max(real(magnitudes(at)), 1)
                           : choose(at[1] < 2, real(symbols(at)), real(magnitudes({at[0], at[1] - 2}))) *
                                 (1 / demap::unnormalized_unit);
    return cast(input.type, value * convention.input_scale);
  });
  const Tensor result = ops::lower_graph(builder, model, {features}, lowering).at(0);
  builder.set_node("int16 LLRs");
  builder.output("llrs", builder.map(DType::int16, {rows, bits}, [&](const Index& at) {
    const Expr is_weighted = weighting != nullptr ? equal(scale({}), 0) : Expr(false);
    const Expr factor = weighting != nullptr ? select(is_weighted,
                                                      weight_of(builder, *weighting, magnitudes({at[0], 0}),
                                                                is_normalized, lowering.is_swappable),
                                                      scale({}))
                                             : scale({});
    const Expr may_be_erased = is_normalized ? Expr(true) : is_weighted && bits > 2;
    const Expr is_erased = may_be_erased && (magnitudes({at[0], 0}) <= 0 || magnitudes({at[0], 1}) <= 0);
    return select(is_erased, 0, quantized(llr_at(result, at, convention), factor, is_weighted));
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
  const auto input = [&](Builder& builder, const ValueInfo& declared,
                         const std::function<Tensor(DType)>& declare) {
    const DType type = declared.type.value();
    const std::optional<double> unit = int16_unit(options, declared.name, type);
    const Tensor given = declare(unit ? DType::int16 : type);
    return !unit ? given : builder.map(type, given.shape(), [&](const Index& at) {
      return cast(type, cast(compute_type(type), given(at)) * *unit);
    });
  };
  const auto output = [&](Builder& builder, const std::string& name, const Tensor& result) {
    const std::optional<double> unit = int16_unit(options, name, result.type());
    return !unit ? result : builder.map(DType::int16, result.shape(), [&](const Index& at) {
      return quantized(result(at), 1 / *unit);
    });
  };
  return ops::lower(model, lowering, {input, output});
}

std::optional<Demapper> lower_demap(const RModel& model, const Program& plain, const Options& options,
                                    const ops::LowerOptions& lowering) {
  if (options.oai_receiver) return std::nullopt;
  const bool is_configured = options.bits || options.input_scale || !options.bit_order.empty() ||
                             !options.flip_bits.empty() || options.oai_demapper;
  if (options.demapper == false) {
    if (is_configured) {
      fail(
          "--bits, --input-scale, --bit-order, --flip-bits and --oai-demapper need demap, which "
          "--no-demapper omits");
    }
    return std::nullopt;
  }
  const bool is_wanted = options.demapper || is_configured;
  std::string misfit = options.states.empty() ? misfit_of(plain) : "it has state";
  const std::int64_t width = misfit.empty() ? *plain.outputs[0].shape[1].as_int() : 0;
  const std::int64_t bits =
      options.bits.value_or(options.bit_order.empty() ? width : std::ssize(options.bit_order));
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
  const demap::Convention convention = convention_of(options, static_cast<int>(bits), width);
  const auto calibration = demap::calibrate(plain, convention);
  const auto* mismatch = std::get_if<demap::Mismatch>(&calibration);
  // Other weights may have a weighting where these have none.
  const demap::Weighting none{};
  const demap::Weighting* weighting =
      mismatch != nullptr && options.swappable ? &none : std::get_if<demap::Weighting>(&calibration);
  return Demapper{build_demap(model, lowering, input, convention, weighting, options.oai_demapper),
                  static_cast<int>(bits), mismatch != nullptr ? std::optional(*mismatch) : std::nullopt};
}

}  // namespace onnx2cpp::codegen
