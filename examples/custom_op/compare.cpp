// Compares the network that has the custom operator with the one of standard operators: on the CPU, and under
// nvcc on the GPU too. The exit status is 1 if they differ, or if a call on the GPU isn't one graph launch.
#include <cmath>
#include <cstdio>
#include <random>
#include <vector>

#include "standard.hxx"
#include "with_cuda.hxx"
#if defined(__CUDACC__)
#include "with_triton.hxx"
#endif

namespace {

constexpr std::size_t sizes[] = {1, 1000, 7, 333};
constexpr double tolerance = 1e-5;

int graph_launches = 0;
int kernel_launches = 0;

/// The largest difference, over the largest value. NaN if there is any.
double difference(const std::vector<float>& got, const std::vector<float>& wanted) {
  double error = 0;
  double largest = 0;
  for (std::size_t position = 0; position < wanted.size(); ++position) {
    if (std::isnan(got[position])) return NAN;
    error = std::fmax(error, std::abs(got[position] - wanted[position]));
    largest = std::fmax(largest, std::abs(wanted[position]));
  }
  return error / largest;
}

template <class Custom, class Standard>
bool agree(const char* title, int graphs_per_call) {
  Custom custom;
  Standard standard;
  custom.reserve(1000);
  std::mt19937 random;
  bool all_agree = true;
  for (const std::size_t rows : sizes) {
    std::vector<float> input(Standard::template input_size<0>(rows));
    for (float& value : input) value = std::normal_distribution<float>()(random);
    const std::vector<float> wanted = standard.infer(rows, input.data());
    graph_launches = kernel_launches = 0;
    const double error = difference(custom.infer(rows, input.data()), wanted);
    std::printf("%-7s %4zu rows: difference %.1e, %d graph launches, %d other launches\n", title, rows, error,
                graph_launches, kernel_launches);
    all_agree = all_agree && error <= tolerance && graph_launches == graphs_per_call && kernel_launches == 0;
  }
  return all_agree;
}

}  // namespace

#if defined(__CUDACC__)
// The linker's --wrap sends calls of these functions here.
#define COUNT_CALLS(counter, function, parameters, arguments) \
  extern "C" cudaError_t __real_##function parameters;        \
  extern "C" cudaError_t __wrap_##function parameters {       \
    ++counter;                                                \
    return __real_##function arguments;                       \
  }
COUNT_CALLS(graph_launches, cudaGraphLaunch, (cudaGraphExec_t graph, cudaStream_t stream), (graph, stream))
COUNT_CALLS(kernel_launches, cudaLaunchKernel,
            (const void* kernel, dim3 grid, dim3 block, void** values, size_t shared, cudaStream_t stream),
            (kernel, grid, block, values, shared, stream))
COUNT_CALLS(kernel_launches, cudaLaunchKernelExC,
            (const cudaLaunchConfig_t* launch, const void* kernel, void** values), (launch, kernel, values))
#endif

int main() try {
  bool all_agree = agree<with_cuda::Session, standard::Session>("C++", 0);
#if defined(__CUDACC__)
  all_agree &= agree<with_cuda::gpu::Session, standard::gpu::Session>("CUDA", 1);
  all_agree &= agree<with_triton::gpu::Session, standard::gpu::Session>("Triton", 1);
#endif
  std::puts(all_agree ? "The custom operator equals the standard ones." : "FAILED");
  return all_agree ? 0 : 1;
} catch (const standard::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
