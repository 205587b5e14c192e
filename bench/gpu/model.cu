// Lets models.py check and time one generated header on device data.
#include <cxxabi.h>

#include <deque>
#include <utility>

#include "bench/gpu/timing.hpp"
#include "model.hxx"
#include "tests/cuda/device_array.cuh"

namespace {

using model::gpu::Session;
using on_gpu::must;
using std::chrono::milliseconds;

constexpr std::size_t input_count = Session::inputs.size();
constexpr std::size_t port_count = input_count + Session::outputs.size();

struct AnyPointer {
  void* address;

  template <class T>
  operator T*() const {
    return static_cast<T*>(address);
  }
};

using Ports = std::deque<on_gpu::Array<char>>;

template <std::size_t... Dim, std::size_t... Port>
void enqueue(Session& session, cudaStream_t stream, [[maybe_unused]] const std::size_t* dims,
             const Ports& ports, std::index_sequence<Dim...>, std::index_sequence<Port...>) {
  session.enqueue(stream, dims[Dim]..., AnyPointer{ports[Port].data()}...);
}

template <class Function>
double median_of(milliseconds duration, const Function& call) {
  call();
  bench::Samples samples;
  bench::sample_for(duration, samples, call);
  return samples.quantile(0.5);
}

/// The innermost name in that of `run_kernel<...>`.
std::string name_of(const void* function) {
  const char* mangled = "";
  must(cudaFuncGetName(&mangled, function));
  char* readable = abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr);
  std::string name = readable == nullptr ? mangled : readable;
  std::free(readable);
  name.erase(std::min(name.find('('), name.size()));
  const std::size_t start = name.rfind("::") + 2;
  return name.substr(start, name.rfind('>') - start);
}

/// Kernels overlap, so each is charged what it adds to a graph of those before it.
void print_kernels(cudaGraph_t graph, const on_gpu::Stream& stream) {
  std::size_t count = 0;
  must(cudaGraphGetNodes(graph, nullptr, &count));
  std::vector<cudaGraphNode_t> nodes(count);
  must(cudaGraphGetNodes(graph, nodes.data(), &count));
  double before = 0;
  for (std::size_t last = 0; last < count; ++last) {
    cudaGraph_t prefix = nullptr;
    must(cudaGraphClone(&prefix, graph));
    for (std::size_t later = last + 1; later < count; ++later) {
      cudaGraphNode_t node = nullptr;
      must(cudaGraphNodeFindInClone(&node, nodes[later], prefix));
      must(cudaGraphDestroyNode(node));
    }
    const on_gpu::Graph runnable(stream, prefix);
    const double time = median_of(milliseconds(6), [&] { runnable.run(); });
    cudaKernelNodeParams kernel{};
    must(cudaGraphKernelNodeGetParams(nodes[last], &kernel));
    std::printf("    %8.1f us %5u x %4u  %s\n", time - std::exchange(before, time), kernel.gridDim.x,
                kernel.blockDim.x, name_of(kernel.func).c_str());
  }
  std::fflush(stdout);
}

}  // namespace

/// Fills the outputs among the host's `data`, and returns the median time in microseconds, or 0 after an
/// error.
extern "C" double time_model(const std::size_t* dims, char* const* data, const std::size_t* bytes,
                             bool lists_kernels) try {
  Ports ports;
  for (std::size_t port = 0; port < port_count; ++port)
    ports.emplace_back(std::vector<char>(data[port], data[port] + bytes[port]));
  const on_gpu::Stream stream;
  Session session;
  const auto start = [&] {
    enqueue(session, stream, dims, ports, std::make_index_sequence<Session::dimensions.size()>(),
            std::make_index_sequence<port_count>());
  };
  const double time = median_of(milliseconds(40), [&] {
    start();
    stream.wait();
  });
  session.check();
  for (std::size_t port = input_count; port < port_count; ++port)
    must(cudaMemcpy(data[port], ports[port].data(), bytes[port], cudaMemcpyDeviceToHost));
  if (lists_kernels) {
    cudaGraph_t graph = on_gpu::capture(stream, [&] {
      try {
        start();
      } catch (const model::Error& error) {
        std::printf("    %s\n", error.what());
      }
    });
    print_kernels(graph, stream);
    cudaGraphDestroy(graph);
  }
  return time;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 0;
}
