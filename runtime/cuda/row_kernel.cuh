#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/cuda/kernel.cuh"
#include "runtime/cuda/row_server.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// A resident kernel leaves after this long, busy or idle. While it runs, other threads' calls that wait for
/// the whole device can't finish.
constexpr std::uint64_t resident_life_ns = 18'000'000;

/// The threads of a block, as a RowServer sees them.
template <int Size>
class BlockTeam {
 public:
  static constexpr int size = Size;

  __device__ explicit BlockTeam(std::uint64_t life_ns) : deadline_(now() + life_ns) {}

  __device__ int rank() const { return static_cast<int>(threadIdx.x); }
  __device__ void synchronize() const { __syncthreads(); }
  __device__ bool all(bool condition) const { return __syncthreads_and(condition) != 0; }
  __device__ void pause(unsigned cycles) const {
    const auto start = static_cast<unsigned>(clock());
    while (static_cast<unsigned>(clock()) - start < cycles) {
    }
  }
  __device__ bool expired() const { return !all(rank() != 0 || now() < deadline_); }

 private:
  __device__ static std::uint64_t now() {
    std::uint64_t nanoseconds;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
    return nanoseconds;
  }

  std::uint64_t deadline_;
};

struct RowLaunch {
  const Byte* weights;
  Control* control;
  std::uint64_t life_ns;
  RowOrder order;
};

/// `Rows` is a RowPorts with `threads`, `shared_bytes`, `tile_rows` and `compute`.
template <class Rows>
__global__ void __launch_bounds__(Rows::threads) serve_rows(const RowLaunch launch) {
  serve_order(BlockTeam<Rows::threads>(launch.life_ns), static_cast<int>(blockIdx.x), launch.order,
              *shared_at<RowScratch<Rows>>(padded(Rows::shared_bytes, 16)),
              [&](const RowJob& job) { Rows::compute(job, launch.weights, launch.control); });
}

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
