#pragma once

#include <cstdint>

#include "runtime/config.hpp"

// What the processor that runs the program can do.
namespace onnx2cpp_runtime {
namespace processor {

enum Feature : std::uint32_t {
  is_known = 1,
  avx2 = 2,  ///< With the rest of x86-64-v3, as avx512 is with that of v4.
  avx_vnni = 4,
  avx512 = 8,
  avx512_vnni = 16,
  dotprod = 32,
  /// Intel's cores take over a hundred cycles for a product with a subnormal number. AMD's and Arm's don't.
  stalls_on_subnormals = 64,
};

#if defined(__x86_64__)
struct Answer {
  std::uint32_t a, b, c, d;
};

ONNX2CPP_TAGGED inline Answer ask(std::uint32_t leaf, std::uint32_t part = 0) {
  Answer answer{leaf, 0, part, 0};
  asm volatile("cpuid" : "+a"(answer.a), "=b"(answer.b), "+c"(answer.c), "=d"(answer.d));
  return answer;
}

ONNX2CPP_TAGGED inline std::uint32_t find_features() {
  const auto has = [](std::uint32_t word, std::uint32_t bits) { return (word & bits) == bits; };
  constexpr std::uint32_t genu = 0x756e6547;  // Of "GenuineIntel".
  constexpr std::uint32_t fma_movbe_xsave_avx_f16c = 1U << 12 | 1U << 22 | 1U << 27 | 1U << 28 | 1U << 29;
  constexpr std::uint32_t bmi_avx2_bmi2 = 1U << 3 | 1U << 5 | 1U << 8;
  constexpr std::uint32_t avx512_f_dq_cd_bw_vl = 1U << 16 | 1U << 17 | 1U << 28 | 1U << 30 | 1U << 31;
  const Answer maker = ask(0);
  std::uint32_t found = maker.b == genu ? std::uint32_t{stalls_on_subnormals} : 0;
  if (maker.a < 7 || !has(ask(1).c, fma_movbe_xsave_avx_f16c)) return found;
  std::uint32_t saved = 0;  // The registers that the system keeps for a thread.
  asm volatile("xgetbv" : "=a"(saved) : "c"(0) : "rdx");
  const Answer later = ask(7);
  if (!has(saved, 0x6) || !has(later.b, bmi_avx2_bmi2)) return found;
  found |= avx2;
  if (later.a >= 1 && has(ask(7, 1).a, 1U << 4)) found |= avx_vnni;
  if (has(saved, 0xe0) && has(later.b, avx512_f_dq_cd_bw_vl))
    found |= has(later.c, 1U << 11) ? avx512 | avx512_vnni : avx512;
  return found;
}
#elif defined(__aarch64__) && defined(__linux__)
// Under a name of its own, so that the header brings none of the system's macros.
unsigned long auxiliary_value(unsigned long type) noexcept __asm__("getauxval");

ONNX2CPP_TAGGED inline std::uint32_t find_features() {
  constexpr unsigned long capabilities = 16;
  return (auxiliary_value(capabilities) >> 20 & 1) != 0 ? std::uint32_t{dotprod} : 0;
}
#else
ONNX2CPP_TAGGED inline std::uint32_t find_features() { return 0; }
#endif

inline std::uint32_t known_features = 0;

/// Under a hypervisor the first question takes microseconds. Threads that race here find the same answer.
ONNX2CPP_TAGGED inline bool has(Feature feature) {
  std::uint32_t found = __atomic_load_n(&known_features, __ATOMIC_RELAXED);
  if (found == 0) __atomic_store_n(&known_features, found = find_features() | is_known, __ATOMIC_RELAXED);
  return (found & feature) != 0;
}

}  // namespace processor
}  // namespace onnx2cpp_runtime
