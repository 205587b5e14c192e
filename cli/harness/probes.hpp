#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstring>
#include <vector>

// Comes first in a library of `profile` or `tune`: what its marked headers call, and the machine's peak rates
// as that compiler and its flags can reach them.

#define ONNX2CPP_PROBE extern "C" __attribute__((visibility("default")))

#if defined(__CUDACC__)
#define ONNX2CPP_PROBE_UNROLL _Pragma("unroll")
#else
#define ONNX2CPP_PROBE_UNROLL _Pragma("GCC unroll 24")
#endif

namespace onnx2cpp::harness {

inline bool (*mark_listener)(int kernel) = nullptr;

/// The best of several tries, in billions a second.
template <class Work>
double rate_of(double amount, const Work& work) {
  double best = 0;
  for (int tries = 0; tries < 8; ++tries) {
    const auto start = std::chrono::steady_clock::now();
    work();
    best = std::max(
        best,
        amount / std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

// Enough independent sums to cover the latency of every pipe, and few enough to stay in registers.
#if defined(__aarch64__) && !defined(__CUDACC__)
constexpr int chains = 24;
#else
constexpr int chains = 12;
#endif
constexpr int steps = 100000;
constexpr std::size_t copied_bytes = std::size_t{128} << 20;  // Beyond any cache.

template <class Value>
#if defined(__CUDACC__)
__device__
#endif
    inline Value
    multiply_adds(Value factor) {
  Value sums[chains];
  ONNX2CPP_PROBE_UNROLL
  for (int chain = 0; chain < chains; ++chain) sums[chain] = factor * static_cast<float>(chain + 1);
  for (int step = 0; step < steps; ++step) {
    ONNX2CPP_PROBE_UNROLL
    for (int chain = 0; chain < chains; ++chain) sums[chain] = sums[chain] * factor + factor;
  }
  ONNX2CPP_PROBE_UNROLL
  for (int chain = 1; chain < chains; ++chain) sums[0] += sums[chain];
  return sums[0];
}

#if defined(__CUDACC__)
__global__ void keep_busy(float* values) { values[threadIdx.x] = multiply_adds(values[threadIdx.x]); }

inline void measure_peaks(double* gigaflops, double* gigabytes) {
  constexpr int threads = 1024;
  int device = 0;
  int processors = 0;
  void* memory = nullptr;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device);
  if (cudaMalloc(&memory, 2 * copied_bytes) != cudaSuccess) return;
  cudaMemset(memory, 0, 2 * copied_bytes);
  *gigaflops = rate_of(2.0 * chains * steps * threads * processors, [&] {
    keep_busy<<<processors, threads>>>(static_cast<float*>(memory));
    cudaDeviceSynchronize();
  });
  *gigabytes = rate_of(8.0 * 2 * copied_bytes, [&] {
    for (int copy = 0; copy < 8; ++copy)
      cudaMemcpyAsync(memory, static_cast<char*>(memory) + copied_bytes, copied_bytes,
                      cudaMemcpyDeviceToDevice);
    cudaDeviceSynchronize();
  });
  cudaFree(memory);
}
#else
inline void measure_peaks(double* gigaflops, double* gigabytes) {
#if defined(__AVX512F__)
  constexpr int lanes = 16;
#elif defined(__AVX__)
  constexpr int lanes = 8;
#else
  constexpr int lanes = 4;
#endif
  using Floats = float __attribute__((vector_size(lanes * sizeof(float))));
  volatile Floats unknown = Floats{} + 0.5F;
  *gigaflops =
      rate_of(2.0 * chains * steps * lanes, [&] { unknown = multiply_adds<Floats>(unknown) * 0.0F + 0.5F; });
  std::vector<char> memory(copied_bytes, 1);
  *gigabytes = rate_of(copied_bytes, [&] {
    std::memcpy(memory.data(), memory.data() + copied_bytes / 2, copied_bytes / 2);
    asm volatile("" : : "r"(memory.data()) : "memory");
  });
}
#endif

}  // namespace onnx2cpp::harness

inline bool onnx2cpp_mark(int kernel) {
  const auto listener = onnx2cpp::harness::mark_listener;
  return listener != nullptr && listener(kernel);
}

// NOLINTBEGIN(misc-definitions-in-headers): a library has one source
ONNX2CPP_PROBE void onnx2cpp_listen(bool (*listener)(int kernel)) {
  onnx2cpp::harness::mark_listener = listener;
}
ONNX2CPP_PROBE void onnx2cpp_peaks(double* gigaflops, double* gigabytes) {
  onnx2cpp::harness::measure_peaks(gigaflops, gigabytes);
}

#if defined(__CUDACC__)
ONNX2CPP_PROBE void* onnx2cpp_device_copy(const void* bytes, std::size_t size) {
  void* copy = nullptr;
  cudaMalloc(&copy, size + 1);
  cudaMemcpy(copy, bytes, size, cudaMemcpyHostToDevice);
  return copy;
}

/// The GPU's microseconds for what `enqueue` puts on a stream: the median of some graphs, which each hold it
/// several times over. Work that can't be captured, which `enqueue` says by false, is timed as it is
/// launched.
ONNX2CPP_PROBE double onnx2cpp_device_time(bool (*enqueue)(void* context, void* stream), void* context,
                                           int graphs) {
  constexpr int calls = 4;
  constexpr float enough_milliseconds = 5;
  static cudaStream_t stream = nullptr;
  static cudaEvent_t start = nullptr;
  static cudaEvent_t end = nullptr;
  if (stream == nullptr) {
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaEventCreate(&start);
    cudaEventCreate(&end);
  }
  cudaDeviceSynchronize();  // A graph doesn't wait for the session's calls on other streams.
  const auto enqueue_all = [&] {
    bool is_done = true;
    for (int call = 0; call < calls; ++call) is_done = is_done && enqueue(context, stream);
    return is_done;
  };
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed);
  const bool is_captured = enqueue_all();
  cudaStreamEndCapture(stream, &graph);
  if (is_captured) cudaGraphInstantiateWithFlags(&executable, graph, 0);
  std::vector<float> times;
  for (float spent = 0; static_cast<int>(times.size()) < graphs && spent < enough_milliseconds;
       spent += times.back()) {
    // The first keeps the GPU busy while the second is launched.
    if (is_captured) cudaGraphLaunch(executable, stream);
    cudaEventRecord(start, stream);
    is_captured ? void(cudaGraphLaunch(executable, stream)) : void(enqueue_all());
    cudaEventRecord(end, stream);
    cudaEventSynchronize(end);
    cudaEventElapsedTime(&times.emplace_back(), start, end);
  }
  if (is_captured) cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
  std::sort(times.begin(), times.end());
  return 1000.0 * times[times.size() / 2] / calls;
}
#endif
// NOLINTEND(misc-definitions-in-headers)
