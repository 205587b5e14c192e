// Lets receiver.py enqueue the receiver on PyTorch's streams and tensors.
#include "receiver.hxx"

extern "C" void enqueue_receiver(cudaStream_t stream, std::size_t subcarriers, std::size_t pilots,
                                 const float* slot, const float* channel, const float* ports,
                                 const std::int32_t* pilot_symbols, const std::int32_t* pilot_subcarriers,
                                 float* llrs) {
  static receiver::gpu::Session session;
  session.enqueue(stream, subcarriers, pilots, slot, channel, ports, pilot_symbols, pilot_subcarriers, llrs);
}

// The linker sends the header's allocations here.
static std::size_t allocated_bytes = 0;
extern "C" cudaError_t __real_cudaMalloc(void** address, std::size_t bytes);
extern "C" cudaError_t __real_cudaHostAlloc(void** address, std::size_t bytes, unsigned flags);

extern "C" cudaError_t __wrap_cudaMalloc(void** address, std::size_t bytes) {
  allocated_bytes += bytes;
  return __real_cudaMalloc(address, bytes);
}

extern "C" cudaError_t __wrap_cudaHostAlloc(void** address, std::size_t bytes, unsigned flags) {
  allocated_bytes += bytes;
  return __real_cudaHostAlloc(address, bytes, flags);
}

/// What a new session takes of the GPU's memory and of pinned memory, to be ready for any call of that size.
extern "C" std::size_t session_bytes(std::size_t subcarriers, std::size_t pilots) {
  allocated_bytes = 0;
  receiver::gpu::Session().reserve(subcarriers, pilots);
  return allocated_bytes;
}
