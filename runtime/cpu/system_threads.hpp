#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/config.hpp"

#if defined(__linux__)
#include <sys/syscall.h>
#endif

// What a pool needs of Linux and the processor. Elsewhere no thread starts, and a session's caller does all
// the work.
namespace onnx2cpp_runtime {

#if defined(__linux__)
// Before glibc 2.34 threads are in a library of their own, which only a session that has some should need.
#if defined(__GLIBC__) && __GLIBC__ * 100 + __GLIBC_MINOR__ < 234
#define ONNX2CPP_FROM_PTHREAD __attribute__((weak))
#else
#define ONNX2CPP_FROM_PTHREAD
#endif

// Under names of their own, so that the header brings few of the system's.
namespace system_call {
int start_thread(std::uintptr_t* thread, const void* attributes, void* (*body)(void*),
                 void* argument) noexcept __asm__("pthread_create") ONNX2CPP_FROM_PTHREAD;
int join_thread(std::uintptr_t thread, void** result) __asm__("pthread_join") ONNX2CPP_FROM_PTHREAD;
int read_clock(int clock, void* time) noexcept __asm__("clock_gettime");
long by_number(long number, ...) noexcept __asm__("syscall");
}  // namespace system_call
#undef ONNX2CPP_FROM_PTHREAD
#endif

inline namespace ONNX2CPP_TARGET {
namespace system_threads {

constexpr int most_cores = 1024;

#if defined(__linux__)
constexpr bool exist = true;

inline bool start(std::uintptr_t& thread, void* (*body)(void*), void* argument) {
  auto* volatile function = &system_call::start_thread;
  return function != nullptr && function(&thread, nullptr, body, argument) == 0;
}
inline void join(std::uintptr_t thread) { system_call::join_thread(thread, nullptr); }
inline long process() { return system_call::by_number(SYS_getpid); }
inline void yield() { system_call::by_number(SYS_sched_yield); }

inline bool pin_to(int core) {
  constexpr int bits = 8 * sizeof(long);
  unsigned long mask[most_cores / bits] = {};
  mask[core / bits] = 1UL << core % bits;
  return system_call::by_number(SYS_sched_setaffinity, 0L, sizeof mask, mask) == 0;
}

/// Lets this thread run wherever the process's first may.
inline void unpin() {
  unsigned long mask[most_cores / (8 * sizeof(long))] = {};
  if (system_call::by_number(SYS_sched_getaffinity, process(), sizeof mask, mask) > 0)
    system_call::by_number(SYS_sched_setaffinity, 0L, sizeof mask, mask);
}

inline int usable_cores() {
  unsigned long mask[most_cores / (8 * sizeof(long))] = {};
  system_call::by_number(SYS_sched_getaffinity, 0L, sizeof mask, mask);
  int count = 0;
  for (const unsigned long word : mask) count += __builtin_popcountl(word);
  return count;
}

/// May return early.
inline void sleep_while(const std::uint32_t* word, std::uint32_t value) {
  constexpr long wait_privately = 128;
  system_call::by_number(SYS_futex, word, wait_privately, static_cast<long>(value), nullptr);
}
inline void wake_all(const std::uint32_t* word) {
  constexpr long wake_privately = 129;
  system_call::by_number(SYS_futex, word, wake_privately, long{INT32_MAX});
}

inline std::int64_t nanoseconds() {
  constexpr int monotonic = 1;
  long time[2] = {};
  system_call::read_clock(monotonic, time);
  return std::int64_t{time[0]} * 1'000'000'000 + time[1];
}
#else
constexpr bool exist = false;

inline bool start(std::uintptr_t&, void* (*)(void*), void*) { return false; }
inline void join(std::uintptr_t) {}
inline long process() { return 0; }
inline void yield() {}
inline bool pin_to(int) { return false; }
inline void unpin() {}
inline int usable_cores() { return 1; }
inline void sleep_while(const std::uint32_t*, std::uint32_t) {}
inline void wake_all(const std::uint32_t*) {}
inline std::int64_t nanoseconds() { return 0; }
#endif

inline void relax() {
#if defined(__x86_64__)
  asm volatile("pause");
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// The rounding and the treatment of subnormal numbers, without the flags that arithmetic raises.
inline std::uint64_t floating_point_mode() {
#if defined(__x86_64__)
  std::uint32_t mode = 0;
  asm volatile("stmxcsr %0" : "=m"(mode));
  return mode & ~0x3fU;
#else
  std::uint64_t mode = 0;
#if defined(__aarch64__)
  asm volatile("mrs %0, fpcr" : "=r"(mode));
#endif
  return mode;
#endif
}

inline void set_floating_point_mode([[maybe_unused]] std::uint64_t mode) {
#if defined(__x86_64__)
  const auto narrow = static_cast<std::uint32_t>(mode);
  asm volatile("ldmxcsr %0" : : "m"(narrow) : "memory");
#elif defined(__aarch64__)
  asm volatile("msr fpcr, %0" : : "r"(mode) : "memory");
#endif
}

}  // namespace system_threads
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
