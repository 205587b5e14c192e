#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "runtime/cuda/system_memory.hpp"

#if defined(__CUDA_ARCH__)
#define ONNX2CPP_UNROLL _Pragma("unroll")
#define ONNX2CPP_DONT_UNROLL _Pragma("unroll 1")
#else
#define ONNX2CPP_UNROLL
#define ONNX2CPP_DONT_UNROLL
#endif

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// The widest piece that one thread moves.
struct alignas(16) Packet {
  std::uint32_t words[4];
};

ONNX2CPP_HOST_DEVICE inline int misalignment(const void* address) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(address) % sizeof(Packet));
}

ONNX2CPP_HOST_DEVICE inline void copy_packet(void* target, const void* source) {
#if defined(__CUDA_ARCH__)
  *static_cast<uint4*>(target) = *static_cast<const uint4*>(source);
#else
  std::memcpy(target, source, sizeof(Packet));
#endif
}

/// For the host, to an aligned target that only the GPU will read.
inline void copy_past_caches(Byte* target, const Byte* source, std::size_t bytes) {
  std::size_t done = 0;
#if defined(__x86_64__)
  for (; done + sizeof(Packet) <= bytes; done += sizeof(Packet)) {
    asm volatile("{movdqu (%1), %%xmm0; movntdq %%xmm0, (%0)|movdqu xmm0, [%1]; movntdq [%0], xmm0}"
                 :
                 : "r"(target + done), "r"(source + done)
                 : "xmm0", "memory");
  }
  asm volatile("sfence" ::: "memory");
#endif
  std::memcpy(target + done, source + done, bytes - done);
}

/// A range of bytes as aligned packets and the loose bytes at its two ends. A copy between equally misaligned
/// ranges thus crosses the bus in wide pieces and touches no byte outside them.
template <class Size>
struct PacketRange {
  Size head;
  Size packets;
  Size loose;

  ONNX2CPP_HOST_DEVICE static PacketRange of(const void* address, Size bytes) {
    const Size head = lesser(bytes, static_cast<Size>((16 - misalignment(address)) % 16));
    const Size packets = (bytes - head) / 16;
    return {head, packets, bytes - packets * 16};
  }
  ONNX2CPP_HOST_DEVICE Size packet_offset(Size packet) const { return head + packet * 16; }
  ONNX2CPP_HOST_DEVICE Size loose_offset(Size byte) const { return byte < head ? byte : byte + packets * 16; }
};

constexpr int max_loose_bytes = 30;

/// One thread's part of a copy between equally misaligned ranges.
template <class Size>
ONNX2CPP_HOST_DEVICE void copy_bytes(Byte* target, const Byte* source, Size bytes, Size thread,
                                     Size threads) {
  const auto range = PacketRange<Size>::of(source, bytes);
  ONNX2CPP_DONT_UNROLL
  for (Size packet = thread; packet < range.packets; packet += threads) {
    copy_packet(target + range.packet_offset(packet), source + range.packet_offset(packet));
  }
  ONNX2CPP_DONT_UNROLL
  for (Size byte = thread; byte < range.loose; byte += threads) {
    target[range.loose_offset(byte)] = source[range.loose_offset(byte)];
  }
}

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
