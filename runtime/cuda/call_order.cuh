#pragma once

#include "runtime/cuda/api.cuh"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// A session's calls share its memory, so each waits on the GPU for the last one that was enqueued, whatever
/// their streams. No stream may be under capture.
class CallOrder : Immovable {
 public:
  ~CallOrder() {
    if (end_ != nullptr) cudaEventDestroy(end_);
  }

  void prepare() { require(cudaEventCreateWithFlags(&end_, cudaEventDisableTiming), "create an event"); }

  /// Marks the end of a call now, since its stream may be gone by the next one.
  void finish(cudaStream_t stream) {
    require(cudaEventRecord(end_, stream), "mark the end of a call");
    stream_ = identity_of(stream);
    has_end_ = is_ahead_of_host_ = true;
  }

  void follow(cudaStream_t stream) const {
    if (has_end_ && (stream_ == unknown || stream_ != identity_of(stream))) wait(stream);
  }

  /// Whether the next host call must `follow_on_host`.
  bool is_ahead_of_host() const { return is_ahead_of_host_; }
  void follow_on_host(cudaStream_t own_stream) {
    wait(own_stream);
    is_ahead_of_host_ = false;
  }

  /// Any thread may have a stream wait.
  void wait(cudaStream_t stream) const {
    require(cudaStreamWaitEvent(stream, end_, 0), "wait for the session's last call");
  }

 private:
  static constexpr unsigned long long unknown = ~0ULL;

  /// A handle won't do: a new stream may get that of a destroyed one, and one stands for each thread's own.
  static unsigned long long identity_of([[maybe_unused]] cudaStream_t stream) {
    unsigned long long identity = unknown;
#if CUDART_VERSION >= 12000
    require(cudaStreamGetId(stream, &identity), "use the caller's stream");
#endif
    return identity;
  }

  cudaEvent_t end_ = nullptr;
  unsigned long long stream_ = unknown;
  bool has_end_ = false;
  bool is_ahead_of_host_ = false;
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
