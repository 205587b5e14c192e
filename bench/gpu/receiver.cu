// Lets receiver.py enqueue the receiver on PyTorch's streams and tensors.
#include "receiver.hxx"

extern "C" void enqueue_receiver(cudaStream_t stream, std::size_t subcarriers, std::size_t pilots,
                                 const float* slot, const float* channel, const float* ports,
                                 const std::int32_t* pilot_symbols, const std::int32_t* pilot_subcarriers,
                                 float* llrs) {
  static receiver::gpu::Session session;
  session.enqueue(stream, subcarriers, pilots, slot, channel, ports, pilot_symbols, pilot_subcarriers, llrs);
}
