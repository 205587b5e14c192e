#pragma once

#include <cstdint>

#include "runtime/cuda/model.cuh"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// The GPU counts a session's calls itself, so that each replay of a captured call draws new numbers.
struct CountCall {
  static constexpr int threads = 32;
  static constexpr int shared_bytes = 0;
  std::uint64_t* random_state;

  __device__ void operator()(const Place& place) const {
    if (place.thread(threads) == 0) ++random_state[1];
  }
};

/// The first launch of a call that draws random numbers.
inline const std::uint64_t* begin_draws(Launcher& launcher, const Frame& frame) {
  launcher.launch(CountCall{frame.random_state}, 1);
  return frame.random_state;
}

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
