#include "bench/cpu/libraries.hpp"

namespace {

#if defined(__AVX512F__)
constexpr int lanes = 16;
#elif defined(__AVX__)
constexpr int lanes = 8;
#else
constexpr int lanes = 4;
#endif
using Vector = float __attribute__((vector_size(lanes * sizeof(float))));

// Enough independent sums to cover the latency of every pipe, and few enough to stay in registers.
#if defined(__aarch64__)
constexpr int chains = 24;
#else
constexpr int chains = 12;
#endif
constexpr int steps = 20000;

volatile float unknown_to_the_compiler = 0.5F;

}  // namespace

double peak_multiply_adds() {
  const Vector factor = Vector{} + unknown_to_the_compiler;
  Vector sums[chains];
#pragma GCC unroll 24
  for (int chain = 0; chain < chains; ++chain) sums[chain] = Vector{} + unknown_to_the_compiler;
  for (int step = 0; step < steps; ++step) {
#pragma GCC unroll 24
    for (int chain = 0; chain < chains; ++chain) sums[chain] = sums[chain] * factor + factor;
  }
  Vector total = {};
#pragma GCC unroll 24
  for (int chain = 0; chain < chains; ++chain) total += sums[chain];
  volatile Vector kept = total;
  static_cast<void>(kept);
  return double{lanes} * chains * steps;
}
