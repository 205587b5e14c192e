#include "codegen/receiver/signature.hpp"

#include <algorithm>
#include <set>

#include "codegen/model/specialize.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::codegen {
namespace {

std::optional<std::int64_t> fixed_extent(const ValueInfo& port, std::size_t axis) {
  const auto* extent = std::get_if<std::int64_t>(&port.shape.value().at(axis));
  return extent != nullptr && *extent >= 0 ? std::optional(*extent) : std::nullopt;
}

int count_of(const char* things, const ValueInfo& port, std::size_t axis, int most) {
  const std::optional<std::int64_t> extent = fixed_extent(port, axis);
  if (!extent)
    fail("--oai-receiver: the {} of '{}', axis {}, are free; fix them with --shape", things, port.name, axis);
  if (*extent < 1 || *extent > most)
    fail("--oai-receiver: '{}' has {} {}, and the plugin takes 1 to {}", port.name, *extent, things, most);
  return static_cast<int>(*extent);
}

/// An extent of 0 here stands for one that follows the allocation.
void require_shape(const ValueInfo& port, const std::vector<std::int64_t>& extents) {
  std::vector<Dimension> wanted;
  bool fits = true;
  for (const std::int64_t extent : extents) {
    fits = fits && fixed_extent(port, wanted.size()).value_or(extent) == extent;
    wanted.push_back(extent == 0 ? Dimension("") : extent);
  }
  if (!fits)
    fail("--oai-receiver: '{}' is {}, but the other inputs make it {}", port.name, shape_text(*port.shape),
         shape_text(wanted));
}

class Inputs {
 public:
  explicit Inputs(const Graph& graph) : unused_(graph.inputs) {}

  ValueInfo take(const std::string& name, std::size_t rank) {
    const auto found = std::ranges::find(unused_, name, &ValueInfo::name);
    if (found == unused_.end())
      fail("--oai-receiver: the model has no input '{}'; docs/gnb.md has the two signatures that it may have",
           name);
    ValueInfo port = *found;
    unused_.erase(found);
    if (!port.type || !port.shape || port.shape->size() != rank || port.is_optional)
      fail("--oai-receiver: the input '{}' must be a tensor of rank {}", name, rank);
    return port;
  }

  ComplexInput take_complex(const std::string& name) {
    if (std::ranges::count(unused_, name + "_real", &ValueInfo::name) == 0) return {take(name, 5)};
    return {take(name + "_real", 4), take(name + "_imag", 4)};
  }

  void require_all_taken() const {
    if (!unused_.empty())
      fail("--oai-receiver: the gNB has no value for the input '{0}'; give it one with --const {0}=",
           unused_[0].name);
  }

 private:
  std::vector<ValueInfo> unused_;
};

void require_complex_shape(const ComplexInput& parts, std::vector<std::int64_t> extents) {
  if (parts.size() == 1) extents.push_back(2);
  for (const ValueInfo& part : parts) require_shape(part, extents);
}

int bits_of(const ValueInfo& llrs, const Options& options) {
  if (llrs.shape && llrs.shape->size() != 5) {
    fail(
        "--oai-receiver: the first output, '{}', must be [1, bits, layers, subcarriers, symbols]; name "
        "another "
        "with --outputs",
        llrs.name);
  }
  const std::optional<std::int64_t> declared = llrs.shape ? fixed_extent(llrs, 1) : std::nullopt;
  if (!declared && !options.bits)
    fail("--oai-receiver: '{}' doesn't declare its bits; add --bits", llrs.name);
  const std::int64_t bits = options.bits.value_or(declared.value_or(0));
  if (!std::set<std::int64_t>{2, 4, 6, 8}.contains(bits) || bits > declared.value_or(bits))
    fail("--oai-receiver: the uplink has 2, 4, 6 or 8 bits a symbol, and the model no fewer; not {}", bits);
  return static_cast<int>(bits);
}

}  // namespace

ReceiverSignature receiver_signature(const Graph& graph, const Options& options) {
  using onnx2cpp_runtime::most_blocks, onnx2cpp_runtime::slot_symbols;
  Inputs inputs(graph);
  if (graph.outputs.empty()) fail("--oai-receiver: the model has no output");
  ReceiverSignature ports{inputs.take_complex("rx_slot"),        inputs.take_complex("h_hat"),
                          inputs.take("active_dmrs_ports", 2),   inputs.take("dmrs_ofdm_pos", 2),
                          inputs.take("dmrs_subcarrier_pos", 2), graph.outputs.front()};
  inputs.require_all_taken();
  ReceiverForm& form = ports.form;
  form.symbols = count_of("symbols", ports.samples[0], 2, slot_symbols);
  form.antennas = count_of("antennas", ports.samples[0], 3, 64);
  form.layers = count_of("layers", ports.estimates[0], 2, 2);
  form.dmrs_symbols = count_of("DMRS symbols", ports.dmrs_symbols, 1, std::min(form.symbols, 4));
  form.bits = bits_of(ports.llrs, options);
  if (fixed_extent(ports.samples[0], 1))
    form.tile_blocks = (count_of("subcarriers", ports.samples[0], 1, 12 * most_blocks) + 11) / 12;
  form.first_symbol = options.first_symbol.value_or(0);
  if (form.first_symbol < 0 || form.first_symbol > slot_symbols - form.symbols)
    fail("--first-symbol: {} symbols can't start at {}", form.symbols, form.first_symbol);

  const std::int64_t blocks = form.tile_blocks;
  require_complex_shape(ports.samples, {1, 12 * blocks, form.symbols, form.antennas});
  require_complex_shape(ports.estimates, {1, 6 * blocks * form.dmrs_symbols, form.layers, form.antennas});
  require_shape(ports.active_ports, {1, form.layers});
  require_shape(ports.dmrs_symbols, {form.layers, form.dmrs_symbols});
  require_shape(ports.dmrs_subcarriers, {form.layers, 6});
  return ports;
}

}  // namespace onnx2cpp::codegen
