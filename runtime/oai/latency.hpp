#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "runtime/config.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace oai {

/// The processor's constant-rate counter, which is several times cheaper to read than the system's clock.
inline std::uint64_t ticks() {
#if defined(__x86_64__)
  std::uint32_t low = 0;
  std::uint32_t high = 0;
  asm volatile("rdtsc" : "=a"(low), "=d"(high));
  return std::uint64_t{high} << 32 | low;
#elif defined(__aarch64__)
  std::uint64_t count = 0;
  asm volatile("mrs %0, cntvct_el0" : "=r"(count));
  return count;
#else
  return static_cast<std::uint64_t>(std::chrono::steady_clock::now().time_since_epoch().count());
#endif
}

/// Learns the length of a tick from the time that has passed since it was made.
class TickRate {
 public:
  double microseconds_per_tick() const {
    const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start_;
    return elapsed.count() / static_cast<double>(ticks() - start_ticks_ + 1);
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::uint64_t start_ticks_ = ticks();
};

/// One thread at a time writes, and any may read.
class Counter {
 public:
  void add(std::uint64_t amount) { count_.store(get() + amount, std::memory_order_relaxed); }
  std::uint64_t get() const { return count_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::uint64_t> count_{0};
};

/// Counts durations in 16 buckets per power of two. One thread at a time writes, and any may read.
class Histogram {
 public:
  void record(std::uint64_t duration) { counts_[bucket_of(duration)].add(1); }

  void add(const Histogram& other) {
    for (int bucket = 0; bucket < bucket_count; ++bucket) counts_[bucket].add(other.counts_[bucket].get());
  }

  /// Of an earlier state of the same counts.
  void subtract(const Histogram& earlier) {
    for (int bucket = 0; bucket < bucket_count; ++bucket)
      counts_[bucket].add(0 - earlier.counts_[bucket].get());
  }

  std::uint64_t count() const {
    std::uint64_t total = 0;
    for (int bucket = 0; bucket < bucket_count; ++bucket) total += counts_[bucket].get();
    return total;
  }

  /// The least duration, rounded up to its bucket's end, that this share of all durations doesn't exceed.
  std::uint64_t percentile(double share) const {
    const double wanted = share * static_cast<double>(count());
    std::uint64_t seen = 0;
    for (int bucket = 0; bucket < bucket_count; ++bucket) {
      seen += counts_[bucket].get();
      if (static_cast<double>(seen) >= wanted) return end_of(bucket);
    }
    return end_of(bucket_count - 1);
  }

 private:
  static constexpr int precision_bits = 4;
  static constexpr int steps = 1 << precision_bits;
  static constexpr int bucket_count = 36 * steps;

  static int bucket_of(std::uint64_t duration) {
    const int shift = 63 - __builtin_clzll(duration | steps) - precision_bits;
    const int bucket = shift * steps + static_cast<int>(duration >> shift);
    return bucket < bucket_count ? bucket : bucket_count - 1;
  }

  static std::uint64_t end_of(int bucket) {
    const int shift = bucket < steps ? 0 : bucket / steps - 1;
    return (static_cast<std::uint64_t>(bucket - shift * steps + 1) << shift) - 1;
  }

  Counter counts_[bucket_count];
};

}  // namespace oai
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
