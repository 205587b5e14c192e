#include "codegen/demap/calibration.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <utility>

#include "codegen/demap/probe.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/graph/error.hpp"

namespace onnx2cpp::codegen::demap {
namespace {

constexpr std::size_t points_per_magnitude = 384;
constexpr double faded_magnitude = typical_magnitude / 2;
constexpr double strong_magnitude = typical_magnitude * 2;

// Farther from a boundary, good demappers differ: some grow faster than the formula, and some level off.
constexpr double farthest_compared = 2;
// Of the points that near. It lets a boundary be off by a fifth of the distance between two levels.
constexpr double most_wrong_signs = 0.1;
// The LLR of a noiseless symbol next to a boundary, at the typical magnitude. More saturates an int8
// decoder's sums, and less rounds faded symbols to 0.
constexpr double nearest_llr = 24;

double llr_in(const std::vector<double>& row, Source source) {
  const double value = row[static_cast<std::size_t>(source.column)];
  return source.is_flipped ? -value : value;
}

/// What a model gives over its constellation.
class Response {
 public:
  Response(const ir::Program& model, int bits, double input_scale, std::vector<Point> points)
      : bits_(bits), points_(std::move(points)), outputs_(outputs_at(model, points_, bits, input_scale)) {}

  /// The share of wrong signs, among the points within `reach` of the bit's boundaries.
  double error(int bit, Source source, double reach = farthest_compared) const {
    double compared = 0;
    double wrong = 0;
    for (std::size_t row = 0; row < points_.size(); ++row) {
      const double wanted = formula(points_[row], bit, bits_);
      if (std::abs(wanted) > reach) continue;
      ++compared;
      wrong += llr_in(outputs_[row], source) * wanted > 0 ? 0 : 1;
    }
    return wrong / compared;
  }

  Source best_source(int bit, double reach = farthest_compared) const {
    Source best{0, false};
    for (int column = 0; column < static_cast<int>(outputs_[0].size()); ++column) {
      for (const Source source : {Source{column, false}, Source{column, true}}) {
        if (error(bit, source, reach) < error(bit, best, reach)) best = source;
      }
    }
    return best;
  }

  /// The factor from the formula to the model's LLRs at one magnitude, by least squares.
  double slope(const std::vector<Source>& sources, double magnitude) const {
    double products = 0;
    double squares = 0;
    for (std::size_t row = 0; row < points_.size(); ++row) {
      for (int bit = 0; bit < bits_; ++bit) {
        const double wanted = formula(points_[row], bit, bits_);
        if (points_[row].magnitude != magnitude || std::abs(wanted) > farthest_compared) continue;
        products += llr_in(outputs_[row], sources[static_cast<std::size_t>(bit)]) * wanted;
        squares += wanted * wanted;
      }
    }
    return products / squares;
  }

 private:
  int bits_;
  std::vector<Point> points_;
  Outputs outputs_;
};

class Calibrator {
 public:
  Calibrator(const ir::Program& model, const Convention& convention)
      : model_(model),
        given_(convention),
        bits_(static_cast<int>(convention.bits.size())),
        is_normalized_(model.inputs[0].shape[1].is(2)) {}

  std::variant<Weighting, Mismatch> run() const {
    if (!has_sign_bits()) return Mismatch{"no two of its outputs follow the signs of a symbol's parts", ""};
    const Response response = response_at(given_.input_scale);
    for (int bit = 0; bit < bits_; ++bit) {
      const double error = response.error(bit, given_.bits[static_cast<std::size_t>(bit)]);
      if (error > most_wrong_signs) return mismatch(bit, error);
    }
    const Weighting weighting = weighting_of(response);
    const auto gain = static_cast<float>(weighting.gain);
    if (!std::isnormal(gain) || gain < 0 || !std::isfinite(weighting.exponent))
      return Mismatch{"its outputs have no finite size", ""};
    return weighting;
  }

 private:
  Response response_at(double input_scale) const {
    const std::vector<double> magnitudes =
        is_normalized_ ? std::vector{typical_magnitude}
                       : std::vector{faded_magnitude, typical_magnitude, strong_magnitude};
    return {model_, bits_, input_scale, spread_points(points_per_magnitude, bits_, magnitudes)};
  }

  // Most models of a demapper's shape are something else, and some are large. A few rows tell.
  bool has_sign_bits() const {
    const Response response(model_, bits_, given_.input_scale, spread_points(16, bits_, {typical_magnitude}));
    const auto is_found = [&](int bit) {
      return response.error(bit, response.best_source(bit, HUGE_VAL), HUGE_VAL) <= 0.25;
    };
    return is_found(0) && is_found(1);
  }

  // A true LLR grows with the magnitude. A model of 2 inputs can't know it, and one of 4 may or may not
  // have learnt to. The power that it lacks is rounded, so that what it has learnt beyond that stays.
  Weighting weighting_of(const Response& response) const {
    const auto slope = [&](double magnitude) { return response.slope(given_.bits, magnitude); };
    const double power = is_normalized_ ? 0
                                        : std::log(slope(strong_magnitude) / slope(faded_magnitude)) /
                                              std::log(strong_magnitude / faded_magnitude);
    const bool has_magnitudes = is_normalized_ || bits_ > 2;
    return {nearest_llr / slope(typical_magnitude), has_magnitudes ? std::round(2 * (1 - power)) / 2 : 0};
  }

  Mismatch mismatch(int bit, double error) const {
    const std::string modulation = bits_ == 2 ? "QPSK" : fmt::format("{}-QAM", 1 << bits_);
    Mismatch result{
        fmt::format("bit {} has the wrong sign at {:.0f}% of the points near its boundaries in {}", bit,
                    100 * error, modulation),
        ""};
    if (const std::optional<Convention> cure = best_convention()) {
      result.cure = options_for(*cure);
    } else if (bit >= 2) {
      result.reason += fmt::format(" (if the outputs from {0} on are padding, use --bits {0})", bit / 2 * 2);
    }
    return result;
  }

  // Of equally good scales, the first.
  std::optional<Convention> best_convention() const {
    std::optional<Convention> best;
    double least_error = HUGE_VAL;
    for (const double input_scale : likely_scales()) {
      const Response response = response_at(input_scale);
      Convention convention{input_scale, {}};
      double worst = 0;
      for (int bit = 0; bit < bits_; ++bit) {
        convention.bits.push_back(response.best_source(bit));
        worst = std::max(worst, response.error(bit, convention.bits.back()));
      }
      if (worst > most_wrong_signs || worst >= least_error) continue;
      best = std::move(convention);
      least_error = worst;
      if (input_scale == given_.input_scale) break;
    }
    return best;
  }

  std::vector<double> likely_scales() const {
    if (!is_normalized_) return {given_.input_scale, 1, unnormalized_unit};
    const double threshold = threshold_of(bits_);
    const double energy = 2.0 * ((1 << bits_) - 1) / 3;
    std::vector<double> scales{given_.input_scale, 1, threshold / std::sqrt(energy), threshold};
    for (const double found : first_sign_changes()) {
      if (std::ranges::none_of(scales, [&](double scale) { return std::abs(found / scale - 1) < 0.02; }))
        scales.push_back(found);
    }
    return scales;
  }

  // Along the diagonal. One of them is the model's first threshold, which the input scale must bring to 1.
  std::vector<double> first_sign_changes() const {
    constexpr int steps_per_octave = 32;
    constexpr int octaves = 8;
    std::vector<Point> ray;
    for (int step = -octaves * steps_per_octave / 2; step <= octaves * steps_per_octave; ++step) {
      const double level = threshold_of(bits_) * std::exp2(static_cast<double>(step) / steps_per_octave);
      ray.push_back({level, level, typical_magnitude});
    }
    const Outputs outputs = outputs_at(model_, ray, bits_, 1);
    std::vector<double> changes;
    for (std::size_t column = 0; column < outputs[0].size(); ++column) {
      for (std::size_t row = 1; row < ray.size(); ++row) {
        const double before = outputs[row - 1][column];
        const double after = outputs[row][column];
        if ((before > 0) == (after > 0)) continue;
        const double level = std::lerp(ray[row - 1].real, ray[row].real, before / (before - after));
        if (std::isfinite(level)) changes.push_back(level / threshold_of(bits_));
        break;
      }
    }
    return changes;
  }

  std::string options_for(const Convention& cure) const {
    std::vector<std::string> columns;
    std::vector<std::string> flipped;
    bool is_reordered = false;
    bool has_other_signs = false;
    for (std::size_t bit = 0; bit < cure.bits.size(); ++bit) {
      columns.push_back(std::to_string(cure.bits[bit].column));
      if (cure.bits[bit].is_flipped) flipped.push_back(std::to_string(bit));
      is_reordered |= cure.bits[bit].column != given_.bits[bit].column;
      has_other_signs |= cure.bits[bit].is_flipped != given_.bits[bit].is_flipped;
    }
    std::vector<std::string> options;
    if (cure.input_scale != given_.input_scale)
      options.push_back(fmt::format("--input-scale {:.6g}", cure.input_scale));
    if (is_reordered) options.push_back("--bit-order " + join(columns, ","));
    if (has_other_signs && !flipped.empty()) options.push_back("--flip-bits " + join(flipped, ","));
    const std::string added = options.empty() ? "" : "with " + join(options, " ");
    if (!has_other_signs || !flipped.empty()) return added;
    return added + (added.empty() ? "" : " and ") + "without --flip-bits";
  }

  const ir::Program& model_;
  const Convention& given_;
  int bits_;
  bool is_normalized_;
};

}  // namespace

std::variant<Weighting, Mismatch> calibrate(const ir::Program& model, const Convention& convention) {
  try {
    return Calibrator(model, convention).run();
  } catch (const Error& error) {
    return Mismatch{fmt::format("it can't be measured: {}", error.what()), ""};
  }
}

}  // namespace onnx2cpp::codegen::demap
