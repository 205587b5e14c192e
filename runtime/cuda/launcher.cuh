#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/cuda/api.cuh"
#include "runtime/cuda/kernel.cuh"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace cuda {

struct KernelLaunch {
  const void* function;
  unsigned blocks;
  unsigned threads;
  unsigned shared_bytes;
  bool cooperative;
  const void* argument;
  std::size_t argument_bytes;
};

/// output[m] = left[m] * right[m] for each matrix m; all are dense and row-major.
struct LibraryProduct {
  float* output;
  const float* left;
  const float* right;
  std::int64_t matrices;
  std::int64_t rows;
  std::int64_t depth;
  std::int64_t columns;
  std::int64_t half_operands;
};

/// Loading a kernel waits for all that run, so it is done before any becomes resident.
inline void load_function(const void* function, int shared_bytes) {
  cudaFuncAttributes attributes;
  require(cudaFuncGetAttributes(&attributes, function), "load a kernel (was it compiled for this GPU?)");
  if (shared_bytes + attributes.sharedSizeBytes <= 48 << 10) return;
  require(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes),
          "give a kernel its shared memory");
}

template <class Kernel>
const void* function_of() {
  return reinterpret_cast<const void*>(&run_kernel<Kernel>);
}

template <class Kernel>
void load_kernel() {
  load_function(function_of<Kernel>(), Kernel::shared_bytes);
}

/// Takes the launches of a call in order, to run them or to put them in a graph.
class Launcher {
 public:
  explicit Launcher(int processors) : processors_(processors) {}

  /// Kernels stride over their work, so any number of blocks is right. None is ever left out for want of
  /// work, which keeps a graph's shape the same at all sizes.
  template <class Kernel>
  void launch(const Kernel& kernel, std::int64_t blocks) {
    submit_kernel(kernel, lesser<std::int64_t>(blocks, std::int64_t{processors_} * 32), false);
  }

  /// For a kernel with barriers over its grid: all blocks must run at once.
  template <class Kernel>
  void launch_together(const Kernel& kernel, std::int64_t blocks) {
    submit_kernel(kernel, lesser<std::int64_t>(blocks, processors_), true);
  }

  /// Waits for the launches so far, and fetches a value. After a failure it is 0.
  template <class T>
  T read(const T* address) {
    T value{};
    read_bytes(&value, address, sizeof(T));
    return value;
  }

  virtual void submit(const KernelLaunch& launch) = 0;
  virtual void multiply(const LibraryProduct&) {}

 protected:
  ~Launcher() = default;
  virtual void read_bytes(void*, const void*, std::size_t) {}

 private:
  template <class Kernel>
  void submit_kernel(const Kernel& kernel, std::int64_t blocks, bool cooperative) {
    submit({function_of<Kernel>(), static_cast<unsigned>(greater<std::int64_t>(blocks, 1)), Kernel::threads,
            Kernel::shared_bytes, cooperative, &kernel, sizeof(Kernel)});
  }

  int processors_;
};

/// For a check that the host makes in the middle of a call, when it is too late to throw.
inline bool halts(bool fails, Launcher& launcher, Control* control, Word code) {
  if (fails) launcher.launch(Halt{control, code}, 1);
  return fails;
}

/// Something that can list its launches, as often as it is asked.
class Work {
 public:
  virtual void describe(Launcher& launcher) const = 0;

 protected:
  ~Work() = default;
};

inline void launch_on(cudaStream_t stream, const KernelLaunch& launch) {
  void* arguments[] = {const_cast<void*>(launch.argument)};
  const dim3 grid(launch.blocks);
  const dim3 block(launch.threads);
  require(
      launch.cooperative
          ? cudaLaunchCooperativeKernel(launch.function, grid, block, arguments, launch.shared_bytes, stream)
          : cudaLaunchKernel(launch.function, grid, block, arguments, launch.shared_bytes, stream),
      "launch a kernel");
}

class StreamLauncher;

/// cuBLAS, where a header calls it.
class Library {
 public:
  virtual ~Library() = default;
  virtual void multiply(cudaStream_t stream, const LibraryProduct& product) = 0;
  /// Runs work that calls the library, through a graph where it can.
  virtual void replay(StreamLauncher& direct, const Work& work) = 0;
};

/// The host's words that kernels of one kind of call write.
struct Signals {
  Flag failure;
  Flag progress;
  Flag fetched;
};

class StreamLauncher final : public Launcher {
 public:
  StreamLauncher(cudaStream_t stream, int processors, Library* library, Signals& signals, int timeout_ms)
      : Launcher(processors), stream_(stream), library_(library), signals_(signals), watchdog_(timeout_ms) {}

  cudaStream_t stream() const { return stream_; }
  void redirect(cudaStream_t stream) { stream_ = stream; }
  Watchdog& watchdog() { return watchdog_; }

  void submit(const KernelLaunch& launch) override { launch_on(stream_, launch); }
  void multiply(const LibraryProduct& product) override { library_->multiply(stream_, product); }

 private:
  void read_bytes(void* value, const void* address, std::size_t bytes) override {
    require(cudaMemcpyAsync(&signals_.fetched, address, bytes, cudaMemcpyDefault, stream_),
            "fetch a condition");
    await_idle(stream_, watchdog_);
    if (load_acquire(&signals_.failure.word) == 0) std::memcpy(value, &signals_.fetched, bytes);
  }

  cudaStream_t stream_;
  Library* library_;
  Signals& signals_;
  Watchdog watchdog_;
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
