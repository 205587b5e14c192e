#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <ctime>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "tests/support/allocations.h"

namespace bench {

struct Contender {
  std::string name;
  std::function<void()> call;
  double scale = 1;  ///< What is reported, as a multiple of a call's time.
  std::size_t session_bytes = 0;

  std::size_t warm_allocations = 0;
  std::size_t calls_per_sample = 1;
  std::vector<double> microseconds = {};  ///< Sorted, once `race` returns.

  double percentile(std::size_t percent) const { return microseconds[microseconds.size() * percent / 100]; }
};

inline double microseconds_now() {
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

inline double time_sample(const Contender& contender) {
  const double start = microseconds_now();
  for (std::size_t call = 0; call < contender.calls_per_sample; ++call) contender.call();
  return microseconds_now() - start;
}

/// Calls that are too short for the clock are timed in groups.
inline void warm_up(Contender& contender) {
  constexpr double shortest_sample = 2;
  for (int call = 0; call < 3; ++call) contender.call();
  const std::size_t before = allocation_count();
  contender.call();
  contender.warm_allocations = allocation_count() - before;
  while (std::min({time_sample(contender), time_sample(contender), time_sample(contender)}) <
         shortest_sample) {
    contender.calls_per_sample *= 2;
  }
}

/// A contender's threads spin for a while after its turn, which would slow the next one's.
inline void await_idle_threads() {
  for (std::clock_t before = -CLOCKS_PER_SEC; std::clock() - before > CLOCKS_PER_SEC / 5000;) {
    before = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

/// The contenders take short turns, so that a change of clock speed or of load falls on all alike. A turn's
/// first call refills the caches, and isn't counted.
inline void race(std::vector<Contender>& contenders, double seconds, bool has_threads) {
  const double turn = has_threads ? 20000 : 2000;
  constexpr int fewest_rounds = 5;
  for (Contender& contender : contenders) warm_up(contender);
  const double end = microseconds_now() + seconds * 1e6;
  for (int round = 0; round < fewest_rounds || microseconds_now() < end; ++round) {
    for (Contender& contender : contenders) {
      if (has_threads) await_idle_threads();
      contender.call();
      const double turn_end = microseconds_now() + turn;
      do {
        const double each = time_sample(contender) / static_cast<double>(contender.calls_per_sample);
        contender.microseconds.push_back(each * contender.scale);
      } while (microseconds_now() < turn_end);
    }
  }
  for (Contender& contender : contenders)
    std::sort(contender.microseconds.begin(), contender.microseconds.end());
}

}  // namespace bench
