#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

// 16-QAM over a noisy channel, in the fixed point of an OpenAirInterface gNB, and two classic demappers.
// A symbol's four bits are in 3GPP's order: the signs of I and Q, and then their amplitudes.
namespace channel {

constexpr std::size_t bits_per_symbol = 4;

/// The decision threshold of the average channel, halfway between the inner and the outer level.
constexpr std::int16_t magnitude = 160;

enum class Fading { none, rayleigh };

struct Transmission {
  std::vector<std::uint8_t> bits;
  std::vector<std::int16_t> symbols;     ///< (I, Q) pairs.
  std::vector<std::int16_t> magnitudes;  ///< Likewise.
  double noise_deviation = 0;            ///< In each component, of the average channel.

  std::size_t size() const { return symbols.size() / 2; }
};

inline double level(int sign_bit, int amplitude_bit) {
  return (1 - 2 * sign_bit) * (1 + 2 * amplitude_bit) * magnitude / 2.0;
}

/// Where the sign bit of the component at this index of `symbols` lies. Its amplitude bit is two further on.
inline std::size_t sign_bit_index(std::size_t component) {
  return component / 2 * bits_per_symbol + component % 2;
}

inline Transmission transmit(std::size_t count, double snr_db, Fading fading, std::mt19937& random) {
  Transmission sent;
  const double energy = (std::pow(level(0, 0), 2) + std::pow(level(0, 1), 2)) / 2;
  sent.noise_deviation = std::sqrt(energy / std::pow(10.0, snr_db / 10));
  sent.bits.resize(count * bits_per_symbol);
  for (std::uint8_t& bit : sent.bits) bit = random() & 1;
  std::exponential_distribution<double> faded_power;
  double power = 1;  // |h|^2. The gNB has multiplied what it received by conj(h).
  std::normal_distribution<double> noise(0, sent.noise_deviation);
  for (std::size_t component = 0; component < 2 * count; ++component) {
    const std::uint8_t* bits = &sent.bits[sign_bit_index(component)];
    if (fading == Fading::rayleigh && component % 2 == 0) power = faded_power(random);
    const double received = power * level(bits[0], bits[2]) + std::sqrt(power) * noise(random);
    sent.symbols.push_back(static_cast<std::int16_t>(std::lround(received)));
    sent.magnitudes.push_back(static_cast<std::int16_t>(std::lround(power * magnitude)));
  }
  return sent;
}

/// The exact LLRs without fading, given the noise level. Positive means 0.
inline std::vector<double> log_map(const Transmission& sent) {
  const auto log_sum = [](double a, double b) {
    return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
  };
  std::vector<double> llrs(sent.bits.size());
  for (std::size_t component = 0; component < sent.symbols.size(); ++component) {
    const auto likelihood = [&](int sign_bit, int amplitude_bit) {
      const double distance =
          (sent.symbols[component] - level(sign_bit, amplitude_bit)) / sent.noise_deviation;
      return -distance * distance / 2;
    };
    double* pair = &llrs[sign_bit_index(component)];
    pair[0] = log_sum(likelihood(0, 0), likelihood(0, 1)) - log_sum(likelihood(1, 0), likelihood(1, 1));
    pair[2] = log_sum(likelihood(0, 0), likelihood(1, 0)) - log_sum(likelihood(0, 1), likelihood(1, 1));
  }
  return llrs;
}

/// The piecewise linear rule that is built into OAI.
inline std::vector<int> max_log(const Transmission& sent) {
  std::vector<int> llrs(sent.bits.size());
  for (std::size_t component = 0; component < sent.symbols.size(); ++component) {
    int* pair = &llrs[sign_bit_index(component)];
    pair[0] = sent.symbols[component];
    pair[2] = sent.magnitudes[component] - std::abs(sent.symbols[component]);
  }
  return llrs;
}

template <class Llr>
double bit_error_rate(const Transmission& sent, const std::vector<Llr>& llrs) {
  std::size_t errors = 0;
  for (std::size_t bit = 0; bit < llrs.size(); ++bit) errors += (llrs[bit] < 0) != (sent.bits[bit] == 1);
  return static_cast<double>(errors) / static_cast<double>(llrs.size());
}

}  // namespace channel
