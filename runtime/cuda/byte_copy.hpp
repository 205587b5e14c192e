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
