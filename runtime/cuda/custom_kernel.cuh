#pragma once

#include <cstddef>
#include <cstring>

#include "runtime/cuda/launcher.cuh"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// The kernel of a custom operator, which has parameters and a grid of its own.
template <class... Parameters>
class CustomKernel {
 public:
  CustomKernel(void (*function)(Parameters...), dim3 block, int shared_bytes)
      : function_(reinterpret_cast<const void*>(function)), block_(block), shared_bytes_(shared_bytes) {}

  void load() const { load_function(function_, shared_bytes_); }

  void launch(Launcher& launcher, dim3 grid, Parameters... arguments) const {
    if (grid.x == 0 || grid.y == 0 || grid.z == 0) return;
    // Graphs compare these words to see whether a launch has changed, so the grid is among them.
    Word words[passed + 3] = {word_of(arguments)...};
    words[passed] = grid.x;
    words[passed + 1] = grid.y;
    words[passed + 2] = grid.z;
    void* addresses[passed];
    for (std::size_t position = 0; position < passed; ++position) addresses[position] = &words[position];

    const KernelLaunch::Custom custom{grid, block_, addresses};
    KernelLaunch launch{};
    launch.function = function_;
    launch.shared_bytes = static_cast<unsigned>(shared_bytes_);
    launch.argument = words;
    launch.argument_bytes = sizeof words;
    launch.custom = &custom;
    launcher.submit(launch);
  }

 protected:
  CustomKernel(dim3 block, int shared_bytes) : block_(block), shared_bytes_(shared_bytes) {}

  const void* function_ = nullptr;

 private:
  /// Two null pointers follow the arguments, for Triton's scratch memory. Other kernels don't read them.
  static constexpr std::size_t passed = sizeof...(Parameters) + 2;

  template <class Value>
  static Word word_of(Value value) {
    Word word = 0;
    std::memcpy(&word, &value, sizeof value);
    return word;
  }

  dim3 block_;
  int shared_bytes_;
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
