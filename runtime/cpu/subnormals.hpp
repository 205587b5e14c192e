#pragma once

#include <cstdint>

#include "runtime/cpu/system_threads.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

/// Intel's cores take over a hundred cycles for a product with a subnormal number. AMD's and Arm's don't.
inline bool stalls_on_subnormals() {
#if defined(__x86_64__)
  // Under a hypervisor the question takes microseconds. Threads that race here find the same answer.
  static std::uint32_t known = 0;
  std::uint32_t maker = __atomic_load_n(&known, __ATOMIC_RELAXED);
  if (maker == 0) {
    std::uint32_t leaf = 0;
    asm("cpuid" : "+a"(leaf), "=b"(maker) : : "rcx", "rdx");
    __atomic_store_n(&known, maker, __ATOMIC_RELAXED);
  }
  constexpr std::uint32_t genu = 0x756e6547;  // Of "GenuineIntel".
  return maker == genu;
#else
  return false;
#endif
}

/// Lets kernels take subnormal numbers as zero on such a processor, and gives the caller its own mode back.
class Subnormals {
 public:
  ONNX2CPP_INLINE Subnormals() : lacking_(stalls_on_subnormals() ? both_ways & ~status() : 0) {}
  Subnormals(const Subnormals&) = delete;
  Subnormals& operator=(const Subnormals&) = delete;
  ONNX2CPP_INLINE ~Subnormals() { flush(false); }

  ONNX2CPP_INLINE void flush(bool wanted) {
    if (lacking_ == 0 || wanted == is_flushing_) return;
    is_flushing_ = wanted;
    system_threads::set_floating_point_mode(wanted ? status() | lacking_ : status() & ~lacking_);
  }

 private:
  static constexpr std::uint32_t both_ways = 0x8040;  ///< Results, and operands.

  /// With the flags that arithmetic has raised, which are the caller's too.
  static ONNX2CPP_INLINE std::uint32_t status() {
    std::uint32_t word = 0;
#if defined(__x86_64__)
    asm volatile("stmxcsr %0" : "=m"(word));
#endif
    return word;
  }

  std::uint32_t lacking_;
  bool is_flushing_ = false;
};

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
