// What launches cost, on a model of short kernels that don't fuse. Under CUDA_LAUNCH_BLOCKING=1 the driver
// waits after each kernel of a stream.
#include <cstdlib>

#include "bench/gpu/race.cuh"
#include "short_kernels.hxx"

int main() {
  using short_kernels::gpu::Launch;
  using short_kernels::gpu::Session;
  constexpr std::size_t size = 64;
  const std::vector<float> values(size * size, 0.5F);
  const on_gpu::Array<float> input(values);
  const on_gpu::Array<float> output(values.size());
  const on_gpu::Stream stream;
  short_kernels::gpu::Options options;
  Session graph(options);
  options.launch = Launch::stream;
  Session plain(options);
  const auto run = [&](Session& session) {
    session.enqueue(stream, size, input.data(), output.data());
    stream.wait();
  };
  run(plain);
  const std::vector<float> expected = output.read();
  run(graph);
  if (output.read() != expected) throw std::runtime_error("the graph and the stream disagree");

  std::vector<bench::Contender> contenders;
  if (std::getenv("CUDA_LAUNCH_BLOCKING") != nullptr) {
    const on_gpu::Graph captured(stream, [&] { plain.enqueue(stream, size, input.data(), output.data()); });
    std::printf("%zu short kernels\n", captured.nodes());
    contenders = {{"a wait after each kernel", [&] { run(plain); }}};
  } else {
    contenders = {{"one wait at the end", [&] { run(plain); }}, {"one graph", [&] { run(graph); }}};
  }
  bench::race(contenders);
}
