#include "lookup.hxx"

/// -1 without a GPU.
extern "C" int look_up(int position) {
  int devices = 0;
  if (cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) return -1;
  const std::int64_t index = position;
  return static_cast<int>(lookup::gpu::Session().infer(1, &index)[0]);
}
