// Counts what a generated library asks CUDA for. The linker's --wrap sends its allocations here.
#include <cstddef>

static std::size_t total_bytes = 0;

extern "C" cudaError_t __real_cudaMalloc(void** address, std::size_t bytes);
extern "C" cudaError_t __real_cudaHostAlloc(void** address, std::size_t bytes, unsigned flags);

extern "C" cudaError_t __wrap_cudaMalloc(void** address, std::size_t bytes) {
  total_bytes += bytes;
  return __real_cudaMalloc(address, bytes);
}

extern "C" cudaError_t __wrap_cudaHostAlloc(void** address, std::size_t bytes, unsigned flags) {
  total_bytes += bytes;
  return __real_cudaHostAlloc(address, bytes, flags);
}

/// Of the GPU's memory and of pinned memory, so far.
extern "C" std::size_t allocated_bytes() { return total_bytes; }
