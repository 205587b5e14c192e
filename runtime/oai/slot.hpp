#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/oai/allocation.hpp"
#include "runtime/oai/receiver_form.hpp"
#include "runtime/oai/tally.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace oai {

using Allocation = ::onnx2cpp_allocation;

inline bool is_dmrs(const Allocation& allocation, int symbol) {
  return (allocation.dmrs_symbols >> symbol & 1) != 0;
}

inline const std::int16_t* samples_of(const Allocation& allocation, int antenna, int symbol) {
  return allocation.samples[antenna] +
         std::ptrdiff_t{2} * (allocation.slot_offset + symbol * allocation.fft_size);
}

/// The model was trained on type 1, with its pilots on the even subcarriers. The odd ones hold data or
/// nothing.
inline bool has_known_pilots(const Allocation& allocation, const ReceiverForm& form) {
  const int ports = allocation.dmrs_ports;
  if (allocation.is_dmrs_type_1 == 0 || (form.layers == 1 ? ports > 2 : ports != 3)) return false;
  int count = 0;
  for (int symbol = form.first_symbol; symbol < form.first_symbol + form.symbols; ++symbol) {
    const int elements = allocation.data_elements[symbol];
    count += is_dmrs(allocation, symbol) ? 1 : 0;
    if (is_dmrs(allocation, symbol) ? elements != 6 * allocation.blocks && elements != 0
                                    : elements != 12 * allocation.blocks)
      return false;
  }
  return count == form.dmrs_symbols;
}

/// There is nothing to normalize by.
inline bool is_silent(const Allocation& allocation) {
  for (int row = 0; row < allocation.antennas * allocation.symbols; ++row) {
    const std::int16_t* const bins =
        samples_of(allocation, row / allocation.symbols, allocation.first_symbol + row % allocation.symbols);
    for (int next = 0; next < 12 * allocation.blocks; ++next) {
      const std::ptrdiff_t bin = (allocation.first_subcarrier + next) % allocation.fft_size;
      if (bins[2 * bin] != 0 || bins[2 * bin + 1] != 0) return false;
    }
  }
  return true;
}

/// `served`, or why a model of that form can't take the allocation.
inline Outcome fit_of(const Allocation& allocation, const ReceiverForm& form) {
  if (allocation.is_precoded != 0) return Outcome::precoding;
  if (allocation.layers != form.layers) return Outcome::layers;
  if (allocation.antennas != form.antennas) return Outcome::antennas;
  if (allocation.is_whole == 0 || allocation.first_symbol != form.first_symbol ||
      allocation.symbols != form.symbols)
    return Outcome::symbols;
  if (allocation.blocks < std::max(form.tile_blocks, 1) || allocation.blocks > most_blocks ||
      12 * allocation.blocks > allocation.fft_size)
    return Outcome::size;
  if (!has_known_pilots(allocation, form)) return Outcome::dmrs;
  return is_silent(allocation) ? Outcome::silence : Outcome::served;
}

/// The arguments of a wrapped receiver's call, for some of an allocation's blocks. All lie in one piece of
/// memory.
class Tile {
 public:
  Tile(const ReceiverForm& form, int blocks)
      : form_(form),
        estimates_at_(std::size_t{24} * static_cast<unsigned>(blocks * form.antennas * form.symbols)),
        llrs_at_(estimates_at_ + std::size_t{24} * static_cast<unsigned>(blocks * form.layers *
                                                                         form.antennas * form.dmrs_symbols)),
        grids_(llrs_at_ +
               std::size_t{6} * static_cast<unsigned>(blocks * form.runs() * form.layers * form.bits)) {}

  const std::vector<std::int16_t>& memory() const { return grids_; }

  template <class Session>
  void compute(Session& session, const Allocation& allocation, int first_block, int blocks, float scale) {
    gather(allocation, first_block, blocks);
    const std::size_t dims[] = {static_cast<std::size_t>(blocks)};
    const void* const inputs[] = {grids_.data(), &grids_[estimates_at_], dmrs_symbols_, &scale, starts_,
                                  steps_};
    void* const outputs[] = {&grids_[llrs_at_]};
    session.run_untyped(dims, inputs, outputs);
    scatter(allocation, first_block, blocks);
  }

 private:
  void gather(const Allocation& allocation, int first_block, int blocks) {
    const int width = 12 * blocks;
    const std::ptrdiff_t first_bin = (allocation.first_subcarrier + 12 * first_block) % allocation.fft_size;
    const std::ptrdiff_t before_wrap = std::min<std::ptrdiff_t>(width, allocation.fft_size - first_bin);
    std::int16_t* next = grids_.data();
    for (int antenna = 0; antenna < form_.antennas; ++antenna) {
      for (int symbol = 0; symbol < form_.symbols; ++symbol) {
        const std::int16_t* const bins = samples_of(allocation, antenna, form_.first_symbol + symbol);
        next = std::copy_n(bins, 2 * (width - before_wrap),
                           std::copy_n(bins + 2 * first_bin, 2 * before_wrap, next));
      }
    }
    list_runs(allocation, width);
    next = &grids_[estimates_at_];
    for (int path = 0; path < form_.layers * form_.antennas; ++path) {
      for (int pilot = 0; pilot < form_.dmrs_symbols; ++pilot) {
        const std::ptrdiff_t first =
            (form_.first_symbol + dmrs_symbols_[pilot]) * allocation.fft_size + 12 * first_block;
        next = std::copy_n(allocation.estimates[path] + 2 * first, 2 * width, next);
      }
    }
  }

  void list_runs(const Allocation& allocation, int width) {
    int runs = 0;
    const auto add_run = [&](int start, int step) {
      starts_[runs] = start;
      steps_[runs++] = step;
    };
    for (int symbol = 0, pilots = 0; symbol < form_.symbols; ++symbol) {
      if (is_dmrs(allocation, form_.first_symbol + symbol)) {
        dmrs_symbols_[pilots++] = symbol;
        if (allocation.data_elements[form_.first_symbol + symbol] != 0) add_run(symbol * width + 1, 2);
      } else {
        add_run(symbol * width, 1);
        add_run(symbol * width + width / 2, 1);
      }
    }
    while (runs < form_.runs()) add_run(0, 0);
  }

  void scatter(const Allocation& allocation, int first_block, int blocks) const {
    const std::int16_t* source = &grids_[llrs_at_];
    std::int16_t* target = allocation.llrs;
    for (int symbol = form_.first_symbol; symbol < form_.first_symbol + form_.symbols; ++symbol) {
      const std::ptrdiff_t per_block =
          std::ptrdiff_t{allocation.data_elements[symbol]} / allocation.blocks * form_.layers * form_.bits;
      std::copy_n(source, per_block * blocks, target + per_block * first_block);
      source += per_block * blocks;
      target += per_block * allocation.blocks;
    }
  }

  ReceiverForm form_;
  std::size_t estimates_at_;
  std::size_t llrs_at_;
  std::vector<std::int16_t> grids_;
  std::int32_t dmrs_symbols_[slot_symbols] = {};
  std::int32_t starts_[2 * slot_symbols] = {};
  std::int32_t steps_[2 * slot_symbols] = {};
};

}  // namespace oai
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
