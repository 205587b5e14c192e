// Selects GPUs of the machine in three_gpus.c, from a thread that has chosen none.
#include <cstdio>
#include <new>

#include "runtime/cuda/api.cuh"

extern "C" int contexts[3];

namespace {

void show_device(const char* when) {
  int device = -1;
  cudaGetDevice(&device);
  std::printf("%s: %d\n", when, device);
}

}  // namespace

int main() {
  using onnx2cpp_runtime::cuda::ApiScope;
  {
    const ApiScope outer(1);
    { const ApiScope inner(1); }
    show_device("inside");
  }
  show_device("after");
  try {
    const ApiScope scope(2);
  } catch (const onnx2cpp_runtime::Error& error) {
    std::puts(error.what());
  }
  std::printf("a destructor stays out: %d\n", ApiScope(2, std::nothrow).is_entered() ? 0 : 1);
  show_device("after");
  std::printf("contexts: %d %d %d\n", contexts[0], contexts[1], contexts[2]);
}
