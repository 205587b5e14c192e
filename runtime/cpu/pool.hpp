#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/cpu/layout.hpp"
#include "runtime/cpu/system_threads.hpp"

namespace onnx2cpp_runtime {

/// Rows that can be done in any order, a whole number of steps at a time.
struct PoolJob {
  void (*run)(const void* body, std::int64_t first, std::int64_t end, unsigned char* scratch);
  const void* body;
  std::int64_t rows;
  std::int64_t step;
  unsigned char* scratch;  ///< `scratch_bytes` for each thread.
  std::size_t scratch_bytes;
};

/// A session's threads. The first is whichever calls the session.
///
/// Each is dealt a run of a job's steps, the same in every layer, so that its rows stay in its caches. It
/// takes them from the front, and then takes the others' from the back. The caller waits only for steps that
/// have been begun, so a thread that is asleep, has no core, or was left behind by fork() delays nothing.
class Pool {
 public:
  /// Starts no thread yet.
  ONNX2CPP_TAGGED explicit Pool(int threads) : members_(new Member[threads]()), size_(threads) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  ONNX2CPP_TAGGED ~Pool() {
    __atomic_store_n(&has_ended_, true, __ATOMIC_RELAXED);
    announce(true);
    for (int number = 1; number <= started_ && process_ == system_threads::process(); ++number)
      system_threads::join(members_[number].thread);
    delete[] members_;
  }

  /// Starts the next thread, on that core unless it is negative. Returns why it couldn't, or null.
  ONNX2CPP_TAGGED const char* add_thread(int core) {
    Member& member = members_[started_ + 1];
    member.pool = this;
    member.core = core;
    if (!system_threads::start(member.thread, serve, &member))
      return "Options::threads: a thread can't be started (before glibc 2.34, link with -pthread)";
    ++started_;
    while (__atomic_load_n(&member.state, __ATOMIC_ACQUIRE) == starting)
      system_threads::sleep_while(&member.state, starting);
    return member.state == ready ? nullptr : "Options::cores names a core that this process may not use";
  }

  ONNX2CPP_TAGGED int size() const { return size_; }

  /// A job's steps can't have jobs of their own.
  ONNX2CPP_TAGGED bool is_free() const { return !is_running_; }

  /// `work` is about its multiply-adds.
  ONNX2CPP_TAGGED void run(PoolJob job, double work) {
    // A run's ends have 32 bits each.
    job.step *= job.rows / job.step / INT32_MAX + 1;
    const auto steps = static_cast<std::uint64_t>((job.rows + job.step - 1) / job.step);
    is_running_ = true;
    job_ = job;
    mode_ = system_threads::floating_point_mode();
    __atomic_store_n(&unfinished_, static_cast<std::uint32_t>(steps), __ATOMIC_RELAXED);
    const auto size = static_cast<std::uint64_t>(size_);
    for (std::uint64_t number = 0; number < size; ++number) {
      const std::uint64_t first = (steps * number + size - 1) / size;
      const std::uint64_t end = (steps * (number + 1) + size - 1) / size;
      __atomic_store_n(&members_[number].steps, end << 32 | first, __ATOMIC_RELEASE);
    }
    announce(work >= layout::least_waking_work);
    take_steps(0);
    await_others();
    is_running_ = false;
  }

 private:
  // The caller sleeps before a thread that lost its core could have had a whole turn. Others stay awake
  // through the kernels that the caller runs alone, and between calls that follow each other.
  static constexpr std::int64_t caller_spin_ns = 100'000;
  static constexpr std::int64_t helper_spin_ns = 200'000;
  static constexpr std::int64_t waking_streak_ns = 30'000;
  static constexpr std::int64_t selfish_spin_ns =
      10'000;  ///< After which a helper offers its core to others.

  enum State : std::uint32_t { starting, ready, misplaced };

  // A cache line and the one that is fetched with it.
  struct alignas(128) Member {
    std::uint64_t steps;  ///< The end of its run, above the first step that nobody has taken.
    Pool* pool;
    std::uintptr_t thread;
    int core;
    std::uint32_t state;
  };

  /// Whether `is_over` came true in time.
  template <class IsOver>
  ONNX2CPP_TAGGED static bool spin(std::int64_t limit_ns, bool yields, const IsOver& is_over) {
    for (std::int64_t start = 0;;) {
      for (int turn = 0; turn < 32; ++turn) {
        if (is_over()) return true;
        system_threads::relax();
      }
      const std::int64_t now = system_threads::nanoseconds();
      if (start == 0) start = now;
      if (now - start > limit_ns) return false;
      if (yields && now - start > selfish_spin_ns) system_threads::yield();
    }
  }

  ONNX2CPP_TAGGED static void* serve(void* own) {
    Member& member = *static_cast<Member*>(own);
    Pool& pool = *member.pool;
    const bool is_placed = member.core < 0 || system_threads::pin_to(member.core);
    __atomic_store_n(&member.state, is_placed ? ready : misplaced, __ATOMIC_RELEASE);
    system_threads::wake_all(&member.state);
    for (;;) {
      const std::uint32_t seen = __atomic_load_n(&pool.announcements_, __ATOMIC_ACQUIRE);
      if (__atomic_load_n(&pool.has_ended_, __ATOMIC_RELAXED)) return nullptr;
      pool.take_steps(static_cast<int>(&member - pool.members_));
      if (spin(helper_spin_ns, true,
               [&] { return __atomic_load_n(&pool.announcements_, __ATOMIC_RELAXED) != seen; }))
        continue;
      __atomic_store_n(&pool.has_sleepers_, true, __ATOMIC_SEQ_CST);
      if (__atomic_load_n(&pool.announcements_, __ATOMIC_SEQ_CST) == seen)
        system_threads::sleep_while(&pool.announcements_, seen);
    }
  }

  /// Waking costs the caller microseconds, and the others come tens of them later. So short jobs wake them
  /// only once such jobs have followed each other for a while.
  ONNX2CPP_TAGGED bool is_streak_long() {
    const std::int64_t now = system_threads::nanoseconds();
    if (now - last_job_ns_ > helper_spin_ns) streak_start_ns_ = now;
    last_job_ns_ = now;
    return now - streak_start_ns_ > waking_streak_ns;
  }

  ONNX2CPP_TAGGED void announce(bool is_long) {
    __atomic_fetch_add(&announcements_, 1, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&has_sleepers_, __ATOMIC_SEQ_CST) && (is_long || is_streak_long()) &&
        __atomic_exchange_n(&has_sleepers_, false, __ATOMIC_SEQ_CST))
      system_threads::wake_all(&announcements_);
  }

  /// Half of what is left is taken at a time. The job may be read only once some of it is taken.
  ONNX2CPP_TAGGED void take_steps(int own) {
    std::uint32_t finished = 0;
    for (int offset = 0; offset < size_; ++offset) {
      std::uint64_t* const steps = &members_[(own + offset) % size_].steps;
      for (std::uint64_t left = __atomic_load_n(steps, __ATOMIC_RELAXED);
           left >> 32 != (left & UINT32_MAX);) {
        const std::uint64_t count = ((left >> 32) - (left & UINT32_MAX) + 1) / 2;
        const std::uint64_t rest = offset == 0 ? left + count : left - (count << 32);
        if (!__atomic_compare_exchange_n(steps, &left, rest, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
          continue;
        if (own != 0 && system_threads::floating_point_mode() != mode_)
          system_threads::set_floating_point_mode(mode_);
        const auto first = static_cast<std::int64_t>(offset == 0 ? left & UINT32_MAX : rest >> 32);
        const std::int64_t end = (first + static_cast<std::int64_t>(count)) * job_.step;
        job_.run(job_.body, first * job_.step, end < job_.rows ? end : job_.rows,
                 job_.scratch + static_cast<std::size_t>(own) * job_.scratch_bytes);
        finished += static_cast<std::uint32_t>(count);
        left = __atomic_load_n(steps, __ATOMIC_RELAXED);
      }
    }
    if (finished != 0 && __atomic_sub_fetch(&unfinished_, finished, __ATOMIC_SEQ_CST) == 0 &&
        __atomic_load_n(&is_caller_asleep_, __ATOMIC_SEQ_CST))
      system_threads::wake_all(&unfinished_);
  }

  /// The caller never yields: beside a busy process that would cost it a whole turn.
  ONNX2CPP_TAGGED void await_others() {
    if (spin(caller_spin_ns, false, [&] { return __atomic_load_n(&unfinished_, __ATOMIC_ACQUIRE) == 0; }))
      return;
    __atomic_store_n(&is_caller_asleep_, true, __ATOMIC_SEQ_CST);
    while (const std::uint32_t left = __atomic_load_n(&unfinished_, __ATOMIC_SEQ_CST))
      system_threads::sleep_while(&unfinished_, left);
    __atomic_store_n(&is_caller_asleep_, false, __ATOMIC_RELAXED);
  }

  Member* const members_;
  const int size_;
  int started_ = 0;
  const long process_ = system_threads::process();
  bool has_ended_ = false;
  std::int64_t last_job_ns_ = 0;
  std::int64_t streak_start_ns_ = 0;

  // What the caller writes and the others read comes in one cache line, and the reverse in another.
  alignas(128) PoolJob job_{};
  std::uint64_t mode_ = 0;
  std::uint32_t announcements_ = 0;
  bool has_sleepers_ = false;
  bool is_running_ = false;

  alignas(128) std::uint32_t unfinished_ = 0;  ///< Steps.
  bool is_caller_asleep_ = false;
};

}  // namespace onnx2cpp_runtime
