#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "runtime/oai/slot.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace oai {

/// An allocation of noise that fits a form, for warming sessions and for timing them.
class Trial {
 public:
  explicit Trial(const ReceiverForm& form)
      : form_(form),
        noise_(std::size_t{2} * slot_symbols * fft_size),
        rows_(static_cast<unsigned>(form.layers * form.antennas), noise_.data()),
        llrs_(std::size_t{6} * most_blocks * static_cast<unsigned>(form.runs() * form.layers * form.bits)) {
    std::uint32_t state = 1;
    for (std::int16_t& value : noise_)
      value = static_cast<std::int16_t>(((state = state * 69069 + 1) >> 23) - 256);
  }
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;

  /// It holds until the next.
  Allocation of(int blocks) {
    Allocation allocation{};
    for (int pilot = 0; pilot < form_.dmrs_symbols; ++pilot)
      allocation.dmrs_symbols |= 1 << (form_.first_symbol + pilot * form_.symbols / form_.dmrs_symbols);
    for (int symbol = 0; symbol < slot_symbols; ++symbol)
      data_elements_[symbol] = static_cast<std::int16_t>((is_dmrs(allocation, symbol) ? 6 : 12) * blocks);
    allocation.samples = allocation.estimates = rows_.data();
    allocation.data_elements = data_elements_;
    allocation.llrs = llrs_.data();
    allocation.fft_size = fft_size;
    allocation.blocks = blocks;
    return allocation;
  }

 private:
  static constexpr int fft_size = 4096;

  ReceiverForm form_;
  std::vector<std::int16_t> noise_;
  std::vector<const std::int16_t*> rows_;
  std::vector<std::int16_t> llrs_;
  std::int16_t data_elements_[slot_symbols] = {};
};

/// The most blocks, from `least` on, for which `is_in_time` holds; else 0. No size is tried far past the
/// answer.
template <class Test>
int most_blocks_in_time(int least, Test is_in_time) {
  int good = 0;
  int bad = most_blocks + 1;
  for (int blocks = least; good + 1 < bad && blocks >= least;) {
    (is_in_time(blocks) ? good : bad) = blocks;
    blocks = bad > most_blocks ? std::min(2 * good, most_blocks) : (good + bad) / 2;
  }
  return good;
}

}  // namespace oai
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
