// Lets models.py check and time one generated header on device data.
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

}  // namespace

/// Fills the outputs among the host's `data`, and returns the median time in microseconds, or 0 after an
/// error.
extern "C" double time_model(const std::size_t* dims, char* const* data, const std::size_t* bytes) try {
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
  return time;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 0;
}
