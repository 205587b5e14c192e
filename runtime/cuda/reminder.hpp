#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "runtime/cpu/system_threads.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// A thread that calls a task one period after it was last wound up, and then in each period while the task
/// says so.
class Reminder {
 public:
  Reminder(std::chrono::nanoseconds period, bool (*task)(void*), void* argument)
      : period_(period), task_(task), argument_(argument), thread_([this] { work(); }) {}
  Reminder(const Reminder&) = delete;
  Reminder& operator=(const Reminder&) = delete;
  ~Reminder() {
    set([this] { is_ending_ = true; });
    thread_.join();
  }

  void wind_up() {
    set([this] { due_ = Clock::now() + period_; });
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr Clock::time_point never = Clock::time_point::max();

  template <class Change>
  void set(Change change) {
    const std::lock_guard<std::mutex> lock(mutex_);
    change();
    has_changed_.notify_one();
  }

  void work() {
    system_threads::unpin();  // It must not interrupt the thread that it is to relieve.
    std::unique_lock<std::mutex> lock(mutex_);
    while (!is_ending_) {
      const Clock::time_point due = due_;
      if (Clock::now() < due) {
        due == never ? has_changed_.wait(lock) : void(has_changed_.wait_until(lock, due));
        continue;
      }
      due_ = never;
      lock.unlock();
      const Clock::time_point next = Clock::now() + period_;
      const bool repeats = task_(argument_);
      lock.lock();
      if (repeats && due_ == never) due_ = next;
    }
  }

  const std::chrono::nanoseconds period_;
  bool (*const task_)(void*);
  void* const argument_;
  std::mutex mutex_;
  std::condition_variable has_changed_;
  Clock::time_point due_ = never;
  bool is_ending_ = false;
  std::thread thread_;
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
