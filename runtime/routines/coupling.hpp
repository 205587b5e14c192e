#pragma once

#include <cstdint>

#include "runtime/config.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

/// One row's class probabilities p from pairwise ones, by the second method of Wu, Lin and Weng: it minimizes
/// p'Qp over the simplex, a coordinate at a time. It stops where LIBSVM does, which shows in the third digit.
/// `gradient` is scratch space for Qp.
ONNX2CPP_HOST_DEVICE inline void couple_pairs(std::int64_t row, const float* form, float* shares,
                                              float* gradient, std::int64_t classes) {
  constexpr int most_sweeps = 100;
  form += row * classes * classes;
  shares += row * classes;
  gradient += row * classes;
  const float tolerance = 0.005F / static_cast<float>(classes);
  for (std::int64_t own = 0; own < classes; ++own) shares[own] = 1 / static_cast<float>(classes);

  for (int sweep = 0; sweep < most_sweeps; ++sweep) {
    float objective = 0;
    for (std::int64_t own = 0; own < classes; ++own) {
      gradient[own] = 0;
      for (std::int64_t other = 0; other < classes; ++other)
        gradient[own] += form[own * classes + other] * shares[other];
      objective += shares[own] * gradient[own];
    }
    bool stationary = true;
    for (std::int64_t own = 0; own < classes; ++own) {
      stationary =
          stationary && gradient[own] - objective < tolerance && objective - gradient[own] < tolerance;
    }
    if (stationary) return;

    for (std::int64_t own = 0; own < classes; ++own) {
      const float* line = form + own * classes;
      const float step = (objective - gradient[own]) / line[own];
      const float total = 1 + step;
      objective = (objective + step * (step * line[own] + 2 * gradient[own])) / (total * total);
      shares[own] += step;
      for (std::int64_t other = 0; other < classes; ++other) {
        gradient[other] = (gradient[other] + step * line[other]) / total;
        shares[other] /= total;
      }
    }
  }
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
