#pragma once

#include <cstdint>

#include "runtime/config.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

/// The least prime factor of a number above 1.
ONNX2CPP_HOST_DEVICE inline std::int64_t least_factor(std::int64_t number) {
  for (std::int64_t factor = 2; factor * factor <= number; ++factor) {
    if (number % factor == 0) return factor;
  }
  return number;
}

/// One pass of Stockham's algorithm: joins transforms of `done` points into ones of `done * radix`. In both
/// arrays the bin varies slowest, and the interleaved transforms fastest.
template <class Real>
ONNX2CPP_HOST_DEVICE void fourier_pass(const Real* from, const Real* roots, Real* to, std::int64_t length,
                                       std::int64_t done, std::int64_t radix) {
  const std::int64_t transforms = length / (done * radix);
  for (std::int64_t bin = 0; bin < done * radix; ++bin) {
    const Real* source = from + 2 * (bin % done) * radix * transforms;
    for (std::int64_t transform = 0; transform < transforms; ++transform) {
      // A large prime makes this a long sum.
      double real = 0;
      double imaginary = 0;
      std::int64_t turn = 0;
      for (std::int64_t part = 0; part < radix; ++part) {
        const Real* value = source + 2 * (part * transforms + transform);
        const Real* root = roots + 2 * turn;
        real += value[0] * root[0] - value[1] * root[1];
        imaginary += value[0] * root[1] + value[1] * root[0];
        turn += bin * transforms;
        if (turn >= length) turn -= length;
      }
      to[2 * (bin * transforms + transform)] = static_cast<Real>(real);
      to[2 * (bin * transforms + transform) + 1] = static_cast<Real>(imaginary);
    }
  }
}

/// The discrete Fourier transform of one row of `length` complex numbers, each a real and an imaginary part.
/// `roots` holds the powers of the root of unity. `scratch` is as large as `spectra`.
template <class Real>
ONNX2CPP_HOST_DEVICE void fourier_transform(std::int64_t row, const Real* signals, const Real* roots,
                                            Real* spectra, Real* scratch, std::int64_t length) {
  const std::int64_t start = 2 * row * length;
  const Real* from = signals + start;
  for (std::int64_t done = 1; done < length;) {
    const std::int64_t radix = least_factor(length / done);
    Real* to = (from == spectra + start ? scratch : spectra) + start;
    fourier_pass(from, roots, to, length, done, radix);
    from = to;
    done *= radix;
  }
  for (std::int64_t at = 0; at < 2 * length; ++at) spectra[start + at] = from[at];
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
