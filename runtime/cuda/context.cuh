#pragma once

#include <cuda_runtime.h>

#include <cstdio>

#include "runtime/error.hpp"

namespace onnx2cpp_runtime {

// Under names of their own, so that the header brings none of the system's macros.
namespace system_call {
void* open_library(const char* name, int mode) noexcept __asm__("dlopen");
void* find_symbol(void* library, const char* name) noexcept __asm__("dlsym");
}  // namespace system_call

inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// Makes a GPU's primary context the thread's while it lives. Coming back by cudaSetDevice would make a
/// context on the earlier device, which takes hundreds of MB there and may be forbidden.
class ContextSwitch {
 public:
  ContextSwitch() = default;
  ~ContextSwitch() {
    void* ours = nullptr;
    if (is_pushed_) driver().pop(&ours);
  }
  ContextSwitch(const ContextSwitch&) = delete;
  ContextSwitch& operator=(const ContextSwitch&) = delete;

  /// Makes the context, or makes it again after a reset. As with CUDA's runtime, it stays until the end.
  static void prepare(int device) {
    const int status = retain(device);
    if (status != 0) refuse(device, status);
  }

  /// Returns the driver's status.
  int enter(int device) {
    if (const int status = context_of(device) == nullptr ? retain(device) : 0; status != 0) return status;
    const int status = driver().push(context_of(device));
    is_pushed_ = status == 0;
    return status;
  }

  [[noreturn]] __attribute__((noinline, cold)) static void refuse(int device, int status) {
    char message[256];
    std::snprintf(
        message, sizeof message, "CUDA failed to select GPU %d: %s", device,
        cudaGetErrorString(static_cast<cudaError_t>(status)));  // The two number their errors alike.
    fail(message);
  }

 private:
  static constexpr int most_devices = 256;

  /// The runtime has loaded the driver already, so nothing links it.
  struct Driver {
    template <class Function>
    static Function* find(const char* name) {
      constexpr int now = 2;
      void* library = system_call::open_library("libcuda.so.1", now);
      return reinterpret_cast<Function*>(library == nullptr ? nullptr
                                                            : system_call::find_symbol(library, name));
    }

    int (*device)(int*, int) = find<int(int*, int)>("cuDeviceGet");
    int (*retain)(void**, int) = find<int(void**, int)>("cuDevicePrimaryCtxRetain");
    int (*push)(void*) = find<int(void*)>("cuCtxPushCurrent_v2");
    int (*pop)(void**) = find<int(void**)>("cuCtxPopCurrent_v2");
  };

  static const Driver& driver() {
    static const Driver functions;
    return functions;
  }

  static void** contexts() {
    static void* by_device[most_devices];
    return by_device;
  }

  static void* context_of(int device) {
    return device < most_devices ? __atomic_load_n(contexts() + device, __ATOMIC_ACQUIRE) : nullptr;
  }

  static int retain(int device) {
    const Driver& call = driver();
    if (call.device == nullptr || call.retain == nullptr || call.push == nullptr || call.pop == nullptr)
      return cudaErrorInsufficientDriver;
    int handle = 0;
    void* context = nullptr;
    int status = device < most_devices ? call.device(&handle, device) : int{cudaErrorInvalidDevice};
    if (status == 0) status = call.retain(&context, handle);
    if (status == 0) __atomic_store_n(contexts() + device, context, __ATOMIC_RELEASE);
    return status;
  }

  bool is_pushed_ = false;
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
