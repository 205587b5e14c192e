#pragma once

#include <cstdint>

#include "runtime/cpu/processor.hpp"
#include "runtime/cpu/system_threads.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

/// Lets kernels take subnormal numbers as zero on a processor that would stall, and gives the caller its own
/// mode back.
class Subnormals {
 public:
  ONNX2CPP_INLINE Subnormals()
      : lacking_(processor::has(processor::stalls_on_subnormals) ? both_ways & ~status() : 0) {}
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
