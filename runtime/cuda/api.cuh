#pragma once

#include <cuda_runtime.h>

#include <chrono>
#include <cstddef>
#include <cstdio>
#include <cstring>
#include <new>

#include "runtime/cuda/context.cuh"
#include "runtime/cuda/row_transfer.hpp"
#include "runtime/cuda/watchdog.hpp"
#include "runtime/error.hpp"

#if CUDART_VERSION < 11080 || (defined(__NVCC__) && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ < 1108)
#error \
    "gpu::Session needs CUDA 11.8 or newer. Install a newer toolkit, or generate the header with --backend cpu."
#endif

// Owners of CUDA's resources. Destructors ignore errors, since CUDA may have shut down before them.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

[[noreturn]] __attribute__((noinline, cold)) inline void fail_with(cudaError_t status, const char* action) {
  cudaGetLastError();  // The caller's own next check must not find our error.
  char message[256];
  std::snprintf(message, sizeof message, "CUDA failed to %s: %s", action, cudaGetErrorString(status));
  fail(message);
}

inline void require(cudaError_t status, const char* action) {
  if (status != cudaSuccess) fail_with(status, action);
}

class Immovable {
 public:
  Immovable() = default;
  Immovable(const Immovable&) = delete;
  Immovable& operator=(const Immovable&) = delete;
};

/// Surrounds all our calls to CUDA. It selects the session's device, and relaxes the thread's capture mode,
/// without which allocating or querying would break a capture in any other thread.
class ApiScope : Immovable {
 public:
  explicit ApiScope(int device) : ApiScope(device, std::nothrow) {
    if (!is_entered()) ContextSwitch::refuse(device, status_);
  }
  /// For destructors, which must not call CUDA unless it `is_entered`.
  ApiScope(int device, std::nothrow_t) : status_(is_current(device) ? 0 : context_.enter(device)) {
    if (is_entered()) cudaThreadExchangeStreamCaptureMode(&mode_);
  }
  ~ApiScope() {
    if (is_entered()) cudaThreadExchangeStreamCaptureMode(&mode_);
  }

  bool is_entered() const { return status_ == 0; }

  /// True also once CUDA has shut down, when every call fails and does no harm.
  static bool is_current(int device) {
    int current = device;
    return cudaGetDevice(&current) != cudaSuccess || current == device;
  }

 private:
  ContextSwitch context_;
  int status_;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// Throws if a kernel has faulted.
inline bool is_idle(cudaStream_t stream) {
  const cudaError_t status = cudaStreamQuery(stream);
  if (status != cudaErrorNotReady) require(status, "run a kernel");
  return status == cudaSuccess;
}

inline void await_idle(cudaStream_t stream, Watchdog& watchdog) {
  while (!is_idle(stream)) watchdog.spin([] {});
}

/// Waits until a kernel of the stream has raised a flag to at least a value.
inline void await_flag(const Flag& flag, Word value, cudaStream_t stream, Watchdog& watchdog) {
  while (load_acquire(&flag.word) < value) watchdog.spin([stream] { is_idle(stream); });
}

/// Created at its first use, since streams share a few hardware queues.
class Stream : Immovable {
 public:
  ~Stream() {
    if (stream_ != nullptr) cudaStreamDestroy(stream_);
  }

  cudaStream_t get() {
    if (stream_ == nullptr)
      require(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "create a stream");
    return stream_;
  }

  /// Whether the stream's work has ended, well or badly, before a deadline.
  bool ends_by(std::chrono::steady_clock::time_point deadline) const {
    while (stream_ != nullptr && cudaStreamQuery(stream_) == cudaErrorNotReady) {
      if (std::chrono::steady_clock::now() > deadline) return false;
    }
    return true;
  }

 private:
  cudaStream_t stream_ = nullptr;
};

/// Memory that grows by at least half, so that slowly rising sizes rarely allocate.
inline std::size_t grown_size(std::size_t held, std::size_t wanted) {
  return greater(wanted, held + held / 2);
}

/// Growing loses the contents.
class DeviceMemory : Immovable {
 public:
  ~DeviceMemory() {
    if (data_ != nullptr) cudaFree(data_);
    while (kept_ != nullptr) {
      const Kept* kept = kept_;
      kept_ = kept->next;
      cudaFree(kept->data);
      delete kept;
    }
  }

  Byte* data() const { return static_cast<Byte*>(data_); }

  bool holds(std::size_t bytes) const { return bytes <= bytes_; }

  /// The present memory will stay valid, even after growth.
  void keep() { must_keep_ = true; }

  /// For memory that must start as zeros. It waits.
  void reserve_zeros(std::size_t bytes, cudaStream_t stream) {
    reserve(bytes);
    require(cudaMemsetAsync(data_, 0, bytes, stream), "clear GPU memory");
    require(cudaStreamSynchronize(stream), "clear GPU memory");
  }

  /// Like `reserve`, but memory that is kept also keeps its contents.
  void reserve_to_overwrite(std::size_t bytes) {
    if (must_keep_) bytes_ = 0;
    reserve(bytes);
  }

  void reserve(std::size_t bytes) {
    if (holds(bytes)) return;
    bytes = grown_size(bytes_, bytes);
    void* larger = nullptr;
    require(cudaMalloc(&larger, bytes), "allocate GPU memory");
    if (data_ != nullptr && must_keep_) {
      kept_ = new Kept{data_, kept_};
    } else if (data_ != nullptr) {
      cudaFree(data_);
    }
    data_ = larger;
    bytes_ = bytes;
    must_keep_ = false;
  }

 private:
  struct Kept {
    void* data;
    const Kept* next;
  };

  void* data_ = nullptr;
  std::size_t bytes_ = 0;
  bool must_keep_ = false;
  const Kept* kept_ = nullptr;
};

/// Zeroed host memory that kernels address. Growing loses the contents.
class MappedMemory : Immovable {
 public:
  ~MappedMemory() {
    if (address_.host != nullptr) cudaFreeHost(address_.host);
  }

  SharedAddress address() const { return address_; }
  bool holds(std::size_t bytes) const { return bytes <= bytes_; }

  template <class T>
  T* on_host() const {
    return reinterpret_cast<T*>(address_.host);
  }
  template <class T>
  T* on_device() const {
    return reinterpret_cast<T*>(address_.device);
  }

  void reserve(std::size_t bytes) {
    if (holds(bytes)) return;
    bytes = grown_size(bytes_, bytes);
    void* host = nullptr;
    require(cudaHostAlloc(&host, bytes, cudaHostAllocMapped), "allocate pinned host memory");
    if (address_.host != nullptr) cudaFreeHost(address_.host);
    address_.host = static_cast<Byte*>(std::memset(host, 0, bytes));
    bytes_ = 0;
    void* device = nullptr;
    require(cudaHostGetDevicePointer(&device, host, 0), "map host memory");
    address_.device = static_cast<Byte*>(device);
    bytes_ = bytes;
  }

 private:
  SharedAddress address_{};
  std::size_t bytes_ = 0;
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
