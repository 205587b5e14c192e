#pragma once

#include <chrono>
#include <cstdio>

#include "runtime/error.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// Ends a wait that lasts too long. A short wait never reads the clock.
class Watchdog {
 public:
  explicit Watchdog(int timeout_ms) : timeout_ms_(timeout_ms) {}

  /// One turn of a spinning wait. Now and then it calls `inspect`, which looks for a fault.
  template <class Inspect>
  void spin(Inspect inspect) {
    if (++turns_ % turns_per_reading != 0) return;
    const Clock::time_point now = Clock::now();
    if (turns_ == turns_per_reading) start_ = inspected_ = now;
    // Seldom, since CUDA may hold that up for as long as another thread waits for a resident kernel.
    if (now - inspected_ < std::chrono::milliseconds(5)) return;
    inspected_ = now;
    inspect();
    // The thread may have slept through the time, so it looks at its reply again before it gives up.
    if (overdue_) give_up();
    overdue_ = now - start_ > std::chrono::milliseconds(timeout_ms_);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr unsigned long long turns_per_reading = 4096;

  [[noreturn]] void give_up() const {
    char message[128];
    std::snprintf(message, sizeof message,
                  "the GPU gave no answer within %d ms; Options::timeout_ms sets the limit", timeout_ms_);
    fail(message);
  }

  int timeout_ms_;
  unsigned long long turns_ = 0;
  bool overdue_ = false;
  Clock::time_point start_;
  Clock::time_point inspected_;
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
