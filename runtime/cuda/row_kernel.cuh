#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/cuda/cluster.cuh"
#include "runtime/cuda/row_server.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// The threads of a block, as a RowServer sees them.
template <int Size>
class BlockTeam {
 public:
  static constexpr int size = Size;

  __device__ explicit BlockTeam(std::uint64_t life_ns) : deadline_(nanoseconds_now() + life_ns) {}

  __device__ int rank() const { return static_cast<int>(threadIdx.x); }
  __device__ void synchronize() const { __syncthreads(); }
  __device__ bool all(bool condition) const { return __syncthreads_and(condition) != 0; }
  __device__ void pause(unsigned cycles) const { pause_for(cycles); }
  __device__ bool is_expired() const { return nanoseconds_now() >= deadline_; }

 private:
  std::uint64_t deadline_;
};

struct RowLaunch {
  const Byte* weights;
  Control* control;
  std::uint64_t life_ns;
  RowOrder order;
};

/// What the first block of a cluster hands to the others. Its addresses hold for all of them.
template <class Rows>
struct SharedJob {
  void* ports[Rows::ports];
  std::int64_t dims[greater(Rows::dims, 1)];
  float scalar;
  std::int64_t first;
  std::int64_t end;  ///< 0 once the cluster is to leave.
};

template <class Rows>
constexpr int row_scratch_offset = padded(Rows::shared_bytes, 16);
template <class Rows>
constexpr int shared_job_offset = row_scratch_offset<Rows> + static_cast<int>(sizeof(RowScratch<Rows>));

/// The first block talks to the host, and all compute on the rows in its shared memory.
template <class Rows, class Compute>
__device__ __forceinline__ void serve_as_cluster(const RowLaunch& launch, Compute compute) {
  auto* const own = shared_at<SharedJob<Rows>>(shared_job_offset<Rows>);
  const auto share = [&](const RowJob& job) {
    if (threadIdx.x < Rows::cluster_blocks) {
      SharedJob<Rows>& theirs = *in_block(own, threadIdx.x);
#pragma unroll
      for (int port = 0; port < Rows::ports; ++port) {
        const std::int64_t skipped = job.first * Rows::row_bytes(port);
        Byte* const start = static_cast<Byte*>(job.ports[port]) + skipped;
        theirs.ports[port] = Rows::row_bytes(port) == 0 ? start : in_block(start, 0) - skipped;
      }
#pragma unroll
      for (int dim = 0; dim < Rows::dims; ++dim) theirs.dims[dim] = job.dims[dim];
      theirs.scalar = job.scalar;
      theirs.first = job.first;
      theirs.end = job.end;
    }
    synchronize_cluster();
    compute(job);
    synchronize_cluster();
  };
  if (blockIdx.x % Rows::cluster_blocks == 0) {
    serve_order(BlockTeam<Rows::threads>(launch.life_ns), static_cast<int>(blockIdx.x / Rows::cluster_blocks),
                launch.order, *shared_at<RowScratch<Rows>>(row_scratch_offset<Rows>), share);
    if (threadIdx.x < Rows::cluster_blocks) in_block(own, threadIdx.x)->end = 0;
    return synchronize_cluster();
  }
  for (synchronize_cluster(); own->end != 0; synchronize_cluster()) {
    compute(RowJob{own->ports, own->dims, own->scalar, own->first, own->end});
    synchronize_cluster();
  }
}

/// `Rows` is a RowPorts with `threads`, `shared_bytes`, `tile_rows` and `cluster_blocks`. Its `start` loads
/// what stays in registers, and then calls its last argument with the function that computes a RowJob.
template <class Rows>
__global__ void __launch_bounds__(Rows::threads) serve_rows(const RowLaunch launch) {
  Rows::start(launch.weights, launch.control, [&](auto compute) ONNX2CPP_INLINED {
    if constexpr (Rows::cluster_blocks > 1) {
      serve_as_cluster<Rows>(launch, compute);
    } else {
      serve_order(BlockTeam<Rows::threads>(launch.life_ns), static_cast<int>(blockIdx.x), launch.order,
                  *shared_at<RowScratch<Rows>>(row_scratch_offset<Rows>), compute);
    }
  });
}

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
