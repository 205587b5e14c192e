// Times calls for stopwatch.py, so that no time includes Python's. Each function returns a median in
// microseconds, or -1 after printing why it failed.
#include <cstdio>
#include <deque>
#include <optional>
#include <stdexcept>
#include <vector>

#include "bench/gpu/timing.hpp"
#include "tests/cuda/device_array.cuh"

/// A session of a library with the C interface, and the arguments of a call in host memory.
struct Call {
  int (*run)(void* session, const std::size_t* dims, void* const* inputs, void* const* outputs, void* counts);
  int (*enqueue)(void* session, void* stream, const std::size_t* dims, void* const* inputs,
                 void* const* outputs, void* counts);
  const char* (*last_error)();
  void* session;
  const std::size_t* dims;
  void* const* tensors;  ///< The inputs, then the outputs.
  const std::size_t* bytes;
  std::size_t input_count;
  std::size_t tensor_count;

  void require(int status) const {
    if (status != 0) throw std::runtime_error(last_error());
  }
};

namespace {

using on_gpu::must;

template <class Function>
double median_of(const Function& call) {
  constexpr int fewest_samples = 9;
  call();
  bench::Samples samples;
  for (int sample = 0; sample < fewest_samples; ++sample) samples.take(call);
  bench::sample_for(std::chrono::milliseconds(150), samples, call);
  return samples.quantile(0.5);
}

bool can_capture(const Call& call, const std::vector<void*>& tensors) {
  const on_gpu::Stream stream;
  must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed));
  const int status = call.enqueue(call.session, stream, call.dims, tensors.data(),
                                  tensors.data() + call.input_count, nullptr);
  cudaGraph_t graph = nullptr;
  must(cudaStreamEndCapture(stream, &graph));
  must(cudaGraphDestroy(graph));
  return status == 0;
}

double report(const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return -1;
}

}  // namespace

extern "C" double time_graph(cudaGraphExec_t graph, cudaStream_t stream) try {
  return median_of([&] {
    must(cudaGraphLaunch(graph, stream));
    must(cudaStreamSynchronize(stream));
  });
} catch (const std::exception& error) {
  return report(error);
}

extern "C" double time_run(const Call* call) try {
  void* const* outputs = call->tensors + call->input_count;
  return median_of(
      [&] { call->require(call->run(call->session, call->dims, call->tensors, outputs, nullptr)); });
} catch (const std::exception& error) {
  return report(error);
}

/// Times a graph of `repeats` calls on copies of the tensors in the GPU's memory, and fetches the outputs.
/// Where the host must read a condition there can be no graph, and its part counts too.
extern "C" double time_enqueue(const Call* call, int repeats) try {
  std::deque<on_gpu::Array<char>> copies;
  std::vector<void*> tensors;
  for (std::size_t index = 0; index < call->tensor_count; ++index) {
    const char* data = static_cast<const char*>(call->tensors[index]);
    tensors.push_back(copies.emplace_back(std::vector<char>(data, data + call->bytes[index])).data());
  }

  const on_gpu::Stream stream;
  const auto enqueue = [&](int count) {
    for (int index = 0; index < count; ++index) {
      call->require(call->enqueue(call->session, stream, call->dims, tensors.data(),
                                  tensors.data() + call->input_count, nullptr));
    }
  };
  enqueue(2);  // The first calls allocate, which a capture forbids.
  stream.wait();
  std::optional<on_gpu::Graph> graph;
  if (can_capture(*call, tensors)) graph.emplace(stream, [&] { enqueue(repeats); });
  const double time = median_of([&] {
    if (graph) return graph->run();
    enqueue(repeats);
    stream.wait();
  });

  for (std::size_t index = call->input_count; index < call->tensor_count; ++index)
    must(cudaMemcpy(call->tensors[index], tensors[index], call->bytes[index], cudaMemcpyDeviceToHost));
  return time;
} catch (const std::exception& error) {
  return report(error);
}
