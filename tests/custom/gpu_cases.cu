// Custom kernels on a GPU. gpu_cases.py writes the headers. All values are small integers, so results are
// exact.
#include <cstdio>
#include <string>
#include <vector>

#include "filtered.hxx"
#include "from_cubin.hxx"
#include "from_ptx.hxx"
#include "from_source.hxx"
#include "looped.hxx"
#include "other_gpu.hxx"
#include "other_signature.hxx"
#include "product.hxx"

namespace {

using Values = std::vector<float>;
using from_cubin::gpu::Launch;
using from_cubin::gpu::Memory;

int failures = 0;

void expect(bool holds, const std::string& what) {
  if (!holds) std::printf("FAILED: %s\n", what.c_str());
  failures += holds ? 0 : 1;
}

template <class Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const from_cubin::Error& error) {
    std::printf("error: %s\n", error.what());
    return error.what();
  }
  return "";
}

Values pattern(std::size_t count) {
  Values values(count);
  for (std::size_t position = 0; position < count; ++position) values[position] = position * 7 % 11;
  return values;
}

Values ramped(Values values, std::size_t columns) {
  for (std::size_t position = 0; position < values.size(); ++position)
    values[position] = 2 * values[position] - 3 + position / columns;
  return values;
}

template <class Session>
void host_calls(Launch launch, Memory memory) {
  from_cubin::gpu::Options options;
  options.launch = launch;
  options.memory = memory;
  Session session(options);
  const std::size_t shapes[][2] = {{0, 5}, {9, 700}, {3, 700}, {9, 1}, {4, 0}, {40, 1100}};
  for (const auto& [rows, columns] : shapes) {
    Values values = pattern(rows * columns);
    const Values wanted = ramped(values, columns);
    expect(session.infer(rows, columns, values.data()) == wanted,
           "a call of " + std::to_string(rows) + " rows");
    session.run(rows, columns, values.data(), values.data());
    expect(values == wanted, "a call in place");
  }
}

template <class Session>
void captured_call_at_odd_address() {
  constexpr std::size_t rows = 5, columns = 1024;
  Values values = pattern(rows * columns);
  const Values wanted = ramped(ramped(ramped(values, columns), columns), columns);
  const std::size_t bytes = values.size() * sizeof(float);
  float* memory = nullptr;
  cudaStream_t stream = nullptr;
  cudaMalloc(&memory, bytes + sizeof(float));
  cudaStreamCreate(&stream);
  cudaMemcpyAsync(memory + 1, values.data(), bytes, cudaMemcpyDefault, stream);
  Session session;
  session.enqueue(stream, rows, columns, memory + 1, memory + 1);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
  session.enqueue(stream, rows, columns, memory + 1, memory + 1);
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiateWithFlags(&executable, graph, 0);
  cudaGraphLaunch(executable, stream);
  cudaGraphLaunch(executable, stream);
  cudaMemcpyAsync(values.data(), memory + 1, bytes, cudaMemcpyDefault, stream);
  expect(cudaStreamSynchronize(stream) == cudaSuccess && values == wanted, "a captured call");
}

template <class Session>
void all_calls() {
  host_calls<Session>(Launch::graph, Memory::automatic);
  host_calls<Session>(Launch::stream, Memory::mapped);
  host_calls<Session>(Launch::resident, Memory::copy);
  captured_call_at_odd_address<Session>();
}

void in_a_loop() {
  looped::gpu::Session session;
  for (const std::size_t rows : {6, 2, 9}) {
    const Values input = pattern(rows * 50);
    Values wanted = input;
    for (std::size_t trip = 0; trip < rows; ++trip) wanted = ramped(wanted, 50);
    expect(session.infer(rows, 50, input.data()) == wanted, "a loop");
  }
}

void sized_by_data() {
  const Values input = pattern(4 * 30);
  const bool keep[] = {false, true, true, false};
  Values output(input.size());
  std::size_t kept = 0;
  filtered::gpu::Session().run(4, 30, input.data(), keep, output.data(), kept);
  output.resize(kept * 30);
  expect(output == ramped({&input[30], &input[90]}, 30), "a size from data");
}

void with_much_shared_memory() {
  const Values factor = pattern(128 * 64);
  Values wanted(128 * 128);
  for (std::size_t position = 0; position < wanted.size(); ++position) {
    for (std::size_t term = 0; term < 64; ++term)
      wanted[position] += factor[position / 128 * 64 + term] * factor[term * 128 + position % 128];
  }
  expect(product::gpu::Session().infer(factor.data(), factor.data()) == wanted, "a product");
}

void refusals() {
  const auto says = [](const std::string& error, const char* part) {
    expect(error.find(part) != error.npos, part);
  };
  says(error_of([] { other_gpu::gpu::Session(); }), "was compiled for sm_");
  says(error_of([] { other_signature::gpu::Session(); }), "parameter 4 has 8 bytes, not 4");
  says(error_of([] { from_cubin::gpu::Session().infer(65536, 1, pattern(65536).data()); }), "0 to 65535");
}

}  // namespace

int main() {
  for (const auto test :
       {refusals, all_calls<from_cubin::gpu::Session>, all_calls<from_ptx::gpu::Session>,
        all_calls<from_source::gpu::Session>, in_a_loop, sized_by_data, with_much_shared_memory}) {
    expect(error_of(test).empty(), "a test threw");
  }
  std::printf("%d failures\n", failures);
  return failures == 0 ? 0 : 1;
}
