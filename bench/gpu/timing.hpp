#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <functional>
#include <random>
#include <string>
#include <vector>

namespace bench {

/// Microseconds of single calls.
class Samples {
 public:
  template <class Function>
  void take(const Function& call) {
    const auto start = std::chrono::steady_clock::now();
    call();
    times_.push_back(
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
  }

  void add(const Samples& other) { times_.insert(times_.end(), other.times_.begin(), other.times_.end()); }

  double quantile(double fraction) {
    std::sort(times_.begin(), times_.end());
    return times_[static_cast<std::size_t>(fraction * static_cast<double>(times_.size() - 1))];
  }

  void print(const std::string& name, double peer = 0) {
    std::printf("  %-38s p50 %8.2f  p99 %8.2f  p99.9 %8.2f  max %8.1f us", name.c_str(), quantile(0.5),
                quantile(0.99), quantile(0.999), quantile(1));
    if (peer != 0) std::printf("  %5.2fx", peer / quantile(0.5));
    std::printf("\n");
  }

 private:
  std::vector<double> times_;
};

/// With `pauses`, calls come a random time of up to 20 us apart.
template <class Function>
void sample_for(std::chrono::milliseconds duration, Samples& samples, const Function& call,
                bool pauses = false) {
  std::minstd_rand random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): runs should be alike
  const auto end = std::chrono::steady_clock::now() + duration;
  for (auto next = std::chrono::steady_clock::now(); next < end;) {
    while (std::chrono::steady_clock::now() < next) {
    }
    samples.take(call);
    next = std::chrono::steady_clock::now() + std::chrono::nanoseconds(pauses ? random() % 20'000 : 0);
  }
}

}  // namespace bench
