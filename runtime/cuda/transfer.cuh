#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/cuda/launcher.cuh"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// Copies ranges, and may then raise a flag in the host's memory. For a few kilobytes a kernel is quicker
/// than a copy engine, and it is a node like any other in a graph.
struct Transfer {
  static constexpr int threads = 256;
  static constexpr int shared_bytes = 0;
  static constexpr int capacity = 8;

  struct Range {
    Byte* target;
    const Byte* source;
    std::int64_t bytes;
    std::int64_t first_block;
    std::int64_t blocks;
  };

  Range ranges[capacity];
  Word* flag;
  Word value;
  Control* control;

  __device__ void operator()(const Place& place) const {
#pragma unroll
    for (const Range& range : ranges) {
      const std::int64_t block = place.block - range.first_block;
      if (block >= 0 && block < range.blocks) copy(range, block * threads + threadIdx.x);
    }
    if (flag == nullptr) return;
    __syncthreads();
    if (threadIdx.x != 0) return;
    if (place.blocks > 1) {
      __threadfence_system();
      if (atomicInc(&control->arrivals, place.blocks - 1) != place.blocks - 1U) return;
    }
    store_release(flag, value);
  }

  __device__ static void copy(const Range& range, std::int64_t thread) {
    const std::int64_t all_threads = range.blocks * threads;
    if (misalignment(range.target) == misalignment(range.source)) {
      copy_bytes(range.target, range.source, range.bytes, thread, all_threads);
    } else {
      for (; thread < range.bytes; thread += all_threads) range.target[thread] = range.source[thread];
    }
  }
};

/// Gathers copies into as few launches as hold them. Empty ranges count, so that sizes don't change the
/// launches.
class Copier {
 public:
  explicit Copier(Launcher& launcher) : launcher_(launcher) {}

  void add(void* target, const void* source, std::size_t bytes) {
    if (count_ == Transfer::capacity) finish();
    const auto size = static_cast<std::int64_t>(bytes);
    const std::int64_t blocks = lesser<std::int64_t>(pieces(size, Transfer::threads * 16), 128);
    if (size != 0) {
      transfer_.ranges[count_] = {static_cast<Byte*>(target), static_cast<const Byte*>(source), size, blocks_,
                                  blocks};
    }
    ++count_;
    blocks_ += blocks;
  }

  void finish() {
    if (count_ != 0) launch();
  }

  void finish_and_signal(Control* control, Word* flag, Word value) {
    transfer_.flag = flag;
    transfer_.value = value;
    transfer_.control = control;
    launch();
  }

 private:
  void launch() {
    launcher_.submit({function_of<Transfer>(), static_cast<unsigned>(greater<std::int64_t>(blocks_, 1)),
                      Transfer::threads, 0, launcher_.any_start(), &transfer_, sizeof(Transfer)});
    transfer_ = {};
    count_ = 0;
    blocks_ = 0;
  }

  Launcher& launcher_;
  Transfer transfer_{};
  int count_ = 0;
  std::int64_t blocks_ = 0;
};

/// Copies the inputs that the caller has also passed as outputs, where those are written too early.
class AliasGuard {
 public:
  /// With `keeps_launch` there is a launch even for nothing, so that a graph keeps its shape.
  AliasGuard(Launcher& launcher, bool keeps_launch) : copier_(launcher), keeps_launch_(keeps_launch) {}

  template <class T>
  void protect(const T*& input, bool is_aliased, Byte* room, std::size_t bytes) {
    if (is_aliased || keeps_launch_) copier_.add(room, input, is_aliased ? bytes : 0);
    if (is_aliased) input = at<T>(room, 0);
  }
  void finish() { copier_.finish(); }

 private:
  Copier copier_;
  bool keeps_launch_;
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
