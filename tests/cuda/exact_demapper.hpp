#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

// A demapper of dense layers with ReLU between them, in float64, and symbols to feed it.
namespace exact {

struct Layer {
  int depth = 0;
  int columns = 0;
  std::vector<float> weights;
  std::vector<float> bias;
};

struct Symbols {
  std::vector<std::int16_t> values;
  std::vector<std::int16_t> magnitudes;
};

/// The quotients lie within 2.5 of zero.
inline Symbols random_symbols(std::size_t count, unsigned seed) {
  std::mt19937 random(seed);
  Symbols symbols;
  for (std::size_t component = 0; component < 2 * count; ++component) {
    const int magnitude = std::uniform_int_distribution<int>(20, 2000)(random);
    const int limit = 5 * magnitude / 2;
    symbols.values.push_back(
        static_cast<std::int16_t>(std::uniform_int_distribution<int>(-limit, limit)(random)));
    symbols.magnitudes.push_back(static_cast<std::int16_t>(magnitude));
  }
  return symbols;
}

class Demapper {
 public:
  /// Reads what layers.py writes.
  explicit Demapper(const std::string& path) {
    std::ifstream file(path);
    file >> has_half_input_;
    for (Layer layer; file >> layer.depth >> layer.columns; layers_.push_back(layer)) {
      layer.bias.resize(static_cast<std::size_t>(layer.columns));
      layer.weights.resize(static_cast<std::size_t>(layer.depth) * layer.bias.size());
      for (float& weight : layer.weights) file >> weight;
      for (float& bias : layer.bias) file >> bias;
    }
    if (layers_.empty()) throw std::runtime_error("no layers in " + path);
  }

  const std::vector<Layer>& layers() const { return layers_; }

  std::vector<std::int16_t> demap(const Symbols& symbols, double scale = 256) const {
    std::vector<std::int16_t> llrs;
    for (std::size_t real = 0; real < symbols.values.size(); real += 2) {
      const bool is_erased = symbols.magnitudes[real] <= 0 || symbols.magnitudes[real + 1] <= 0;
      const std::vector<double> input =
          is_erased ? std::vector<double>(2)
                    : std::vector<double>{quotient(symbols, real), quotient(symbols, real + 1)};
      for (const double llr : evaluate(input)) {
        const double rounded = std::clamp(std::nearbyint(llr * scale), -32767.0, 32767.0);
        llrs.push_back(static_cast<std::int16_t>(is_erased ? 0 : rounded));
      }
    }
    return llrs;
  }

 private:
  double quotient(const Symbols& symbols, std::size_t component) const {
    const float value =
        static_cast<float>(symbols.values[component]) / static_cast<float>(symbols.magnitudes[component]);
    if (!has_half_input_ || value == 0) return value;
    const double unit = std::ldexp(1.0, std::max(std::ilogb(value), -14) - 10);
    return std::nearbyint(value / unit) * unit;
  }

  std::vector<double> evaluate(std::vector<double> values) const {
    for (const Layer& layer : layers_) {
      std::vector<double> sums(layer.bias.begin(), layer.bias.end());
      for (std::size_t weight = 0; weight < layer.weights.size(); ++weight) {
        sums[weight % sums.size()] += values[weight / sums.size()] * layer.weights[weight];
      }
      for (double& sum : sums) sum = &layer == &layers_.back() ? sum : std::max(sum, 0.0);
      values = sums;
    }
    return values;
  }

  bool has_half_input_ = false;
  std::vector<Layer> layers_;
};

inline int largest_difference(const std::int16_t* left, const std::int16_t* right, std::size_t count) {
  int largest = 0;
  for (std::size_t index = 0; index < count; ++index)
    largest = std::max(largest, std::abs(left[index] - right[index]));
  return largest;
}

}  // namespace exact
