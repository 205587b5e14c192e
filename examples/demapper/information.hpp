#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <vector>

#include "channel.hpp"

namespace channel {

/// The generalized mutual information of a coded bit, from 0 to 1, after the LLRs are clipped to int8 as
/// OAI's LDPC decoder takes them. It is the rate that a decoder can reach if it trusts their proportions.
template <class Llr>
double information(const Transmission& sent, const std::vector<Llr>& llrs) {
  constexpr int limit = 128;
  std::array<double, 2 * limit + 1> counts{};  // Of each value in favour of the bit that was sent.
  for (std::size_t bit = 0; bit < llrs.size(); ++bit) {
    const int clipped = std::clamp<int>(llrs[bit], -limit, limit - 1);
    ++counts[limit + (sent.bits[bit] == 0 ? clipped : -clipped)];
  }
  const auto rate = [&](double scale) {
    double loss = 0;
    for (int value = -limit; value <= limit; ++value)
      loss += counts[limit + value] * std::log2(1 + std::exp(-scale * value));
    return 1 - loss / static_cast<double>(llrs.size());
  };
  // The rate is concave in the scale.
  double low = 0;
  double high = 4;
  while (high - low > 1e-6) {
    const double third = (high - low) / 3;
    if (rate(low + third) < rate(high - third)) {
      low += third;
    } else {
      high -= third;
    }
  }
  return rate(low);
}

}  // namespace channel
