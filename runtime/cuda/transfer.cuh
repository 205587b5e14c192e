#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/cuda/launcher.cuh"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// Ranges of bytes to copy, as numbered pieces. For the sizes of a call a kernel is quicker than a copy
/// engine, and it is a node like any other in a graph.
struct Copies {
  static constexpr int threads = 256;
  static constexpr int capacity = 8;
  static constexpr int thread_packets = 4;  ///< All in flight at once: a trip over the bus is the cost.
  static constexpr std::int64_t piece_bytes = threads * thread_packets * sizeof(Packet);

  /// Even an empty range has one.
  static std::int64_t pieces_of(std::size_t bytes) {
    return greater<std::int64_t>(pieces(static_cast<std::int64_t>(bytes), piece_bytes), 1);
  }

  struct Range {
    Byte* target;
    const Byte* source;
    std::int64_t bytes;
    std::int64_t first_piece;
  };

  Range ranges[capacity];
  std::int64_t first_piece;
  std::int64_t end_piece;

  /// Block b takes the pieces whose numbers leave the remainder b.
  __device__ unsigned first_of(const Place& place) const {
    const auto first = static_cast<unsigned>(first_piece);
    return first + (place.block + place.blocks - first % place.blocks) % place.blocks;
  }

  __device__ __forceinline__ std::int64_t bytes_before(std::int64_t piece) const {
    std::int64_t bytes = 0;
#pragma unroll
    for (const Range& range : ranges)
      bytes += lesser(greater<std::int64_t>(piece - range.first_piece, 0) * piece_bytes, range.bytes);
    return bytes;
  }

  __device__ __forceinline__ void copy(std::int64_t piece) const {
    Range own{};
#pragma unroll
    for (const Range& range : ranges) {
      const std::int64_t done = (piece - range.first_piece) * piece_bytes;
      if (done >= 0 && done < range.bytes)
        own = {range.target + done, range.source + done, range.bytes - done, 0};
    }
    const int bytes = static_cast<int>(own.bytes < piece_bytes ? own.bytes : piece_bytes);
    const int thread = static_cast<int>(threadIdx.x);
    if (misalignment(own.target) != misalignment(own.source)) {
      for (int byte = thread; byte < bytes; byte += threads) own.target[byte] = own.source[byte];
      return;
    }
    const auto range = PacketRange<int>::of(own.source, bytes);
    Packet packets[thread_packets] = {};
#pragma unroll
    for (int turn = 0; turn < thread_packets; ++turn) {
      if (turn * threads + thread < range.packets)
        copy_packet(&packets[turn], own.source + range.packet_offset(turn * threads + thread));
    }
    if (thread < range.loose) own.target[range.loose_offset(thread)] = own.source[range.loose_offset(thread)];
#pragma unroll
    for (int turn = 0; turn < thread_packets; ++turn) {
      if (turn * threads + thread < range.packets)
        copy_packet(own.target + range.packet_offset(turn * threads + thread), &packets[turn]);
    }
  }
};

/// A block may tell the host how far it is: its flag then exceeds the numbers of the pieces that it has
/// copied.
struct Transfer {
  static constexpr int threads = Copies::threads;
  static constexpr int shared_bytes = 0;
  static constexpr int least_blocks = 0;
  static constexpr int paced_bytes_per_cycle = 16;

  Copies copies;
  Flag* flags;
  Word is_to_host;  ///< Then the flags release the bytes. Else they only say that the source has been read.
  /// A flag rises only after all that any block has sent before it. So where the host copies each piece on,
  /// the blocks start one after another, at its pace.
  Word is_paced = 0;

  __device__ void operator()(const Place& place) const {
    unsigned piece = copies.first_of(place);
    const auto delay =
        static_cast<unsigned>(is_paced != 0 ? copies.bytes_before(piece) / paced_bytes_per_cycle : 0);
    await_earlier_kernels();
    if (is_to_host == 0) admit_next_kernel();
    pause_for(delay);
    for (; piece < copies.end_piece; piece += place.blocks) {
      copies.copy(piece);
      if (flags == nullptr) continue;
      __syncthreads();
      if (threadIdx.x != 0) continue;
      is_to_host != 0 ? store_release(&flags[place.block].word, piece + 1)
                      : store_relaxed(&flags[place.block].word, piece + 1);
    }
  }
};

/// Gathers copies into as few launches as hold them. Empty ranges count, so that sizes don't change the
/// launches. `submit` takes each launch's Copies.
template <class Submit>
class Copier {
 public:
  explicit Copier(Submit submit) : submit_(submit) {}

  void add(void* target, const void* source, std::size_t bytes) {
    if (count_ == Copies::capacity) finish();
    if (bytes != 0) {
      copies_.ranges[count_] = {static_cast<Byte*>(target), static_cast<const Byte*>(source),
                                static_cast<std::int64_t>(bytes), copies_.end_piece};
    }
    ++count_;
    copies_.end_piece += Copies::pieces_of(bytes);
  }

  void finish() {
    if (count_ != 0) submit_(copies_);
    copies_ = {{}, copies_.end_piece, copies_.end_piece};
    count_ = 0;
  }

 private:
  Submit submit_;
  Copies copies_{};
  int count_ = 0;
};

/// Launches copies that nobody watches.
struct PlainTransfer {
  Launcher& launcher;

  void operator()(const Copies& copies) const {
    launcher.launch(Transfer{copies, nullptr, 0}, copies.end_piece - copies.first_piece);
  }
};

/// Copies the inputs that the caller has also passed as outputs, where those are written too early.
class AliasGuard {
 public:
  /// With `keeps_launch` there is a launch even for nothing, so that a graph keeps its shape.
  AliasGuard(Launcher& launcher, bool keeps_launch) : copier_({launcher}), keeps_launch_(keeps_launch) {}

  template <class T>
  void protect(const T*& input, bool is_aliased, Byte* room, std::size_t bytes) {
    if (is_aliased || keeps_launch_) copier_.add(room, input, is_aliased ? bytes : 0);
    if (is_aliased) input = at<T>(room, 0);
  }
  void finish() { copier_.finish(); }

 private:
  Copier<PlainTransfer> copier_;
  bool keeps_launch_;
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
