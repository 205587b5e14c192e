#include <atomic>
#include <new>

#include "tests/cuda/cases.cuh"

static std::atomic<std::size_t> allocation_count{0};

#if !defined(__CUDA_ARCH__)
void* operator new(std::size_t bytes) {
  ++allocation_count;
  void* memory = std::malloc(bytes + 1);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
#endif

std::size_t cases::allocations() { return allocation_count; }

int main(int count, char** arguments) {
  if (count != 2) return 2;
  const std::string name = arguments[1];
  int devices = 0;
  const bool has_gpu = cudaGetDeviceCount(&devices) == cudaSuccess && devices > 0;
  if (!has_gpu && name.rfind("without_gpu", 0) != 0) return 77;
  cases::all().at(name)();
}
