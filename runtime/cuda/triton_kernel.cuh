#pragma once

#include <cstddef>
#include <cstdio>
#include <initializer_list>

#include "runtime/cuda/custom_kernel.cuh"

// An older toolkit has had its message already.
#if CUDART_VERSION >= 11080 && CUDART_VERSION < 12080
#error "A custom operator with a Triton kernel needs CUDA 12.8 or newer."
#endif

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

struct TritonBinary {
  const char* label;
  const char* code;  ///< A cubin, or PTX that ends in a zero.
  const char* name;
  int architecture;
  std::size_t scratch_pointers;
};

/// A kernel that was compiled beforehand. Its code is loaded for all GPUs, and stays until the process ends.
template <class... Parameters>
class TritonKernel : public CustomKernel<Parameters...> {
 public:
  TritonKernel(const TritonBinary& binary, int threads, int shared_bytes)
      : CustomKernel<Parameters...>(dim3(threads), shared_bytes), binary_(binary) {
    cudaLibrary_t library = nullptr;
    require_loaded(cudaLibraryLoadData(&library, binary.code, nullptr, nullptr, 0, nullptr, nullptr, 0));
    cudaKernel_t kernel = nullptr;
    const cudaError_t status = cudaLibraryGetKernel(&kernel, library, binary.name);
    if (status != cudaSuccess) cudaLibraryUnload(library);
    require_loaded(status);
    this->function_ = kernel;
  }

  /// Throws unless the current GPU can run it with the declared arguments.
  void load() const {
    cudaFuncAttributes attributes;
    require_loaded(cudaFuncGetAttributes(&attributes, this->function_));
    std::size_t position = 0;
    for (const std::size_t bytes : {sizeof(Parameters)...}) require_parameter(position++, bytes);
    while (position < sizeof...(Parameters) + binary_.scratch_pointers)
      require_parameter(position++, sizeof(void*));
    require_parameter(position, 0);
    CustomKernel<Parameters...>::load();
  }

 private:
  void require_loaded(cudaError_t status) const {
    if (status == cudaSuccess) return;
    int device = 0;
    int major = 0;
    int minor = 0;
    cudaGetDevice(&device);
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
    cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device);
    cudaGetLastError();
    char message[512];
    std::snprintf(
        message, sizeof message,
        "the Triton kernel of %.200s was compiled for sm_%d, and this GPU, an sm_%d%d, can't load it: %s",
        binary_.label, binary_.architecture, major, minor, cudaGetErrorString(status));
    fail(message);
  }

  /// Triton's metadata has no signature, but the code knows its parameters' sizes. Past the last, they are 0.
  void require_parameter(std::size_t position, std::size_t declared_bytes) const {
    std::size_t offset = 0;
    std::size_t bytes = 0;
    if (cudaFuncGetParamInfo(this->function_, position, &offset, &bytes) != cudaSuccess) {
      cudaGetLastError();
      bytes = 0;
    }
    if (bytes == declared_bytes) return;
    char message[512];
    std::snprintf(
        message, sizeof message,
        "the Triton kernel of %.200s wasn't compiled with the declared signature: its parameter %zu "
        "has %zu bytes, not %zu",
        binary_.label, position, bytes, declared_bytes);
    fail(message);
  }

  TritonBinary binary_;
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
