#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/cuda/api.cuh"
#include "runtime/cuda/kernel.cuh"
#include "runtime/cuda/layout.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

enum class Start {
  plain,
  together,  ///< All blocks run at once.
  early,     ///< Possibly before the previous kernel has ended, if the kernel was compiled to wait for that.
};

struct KernelLaunch {
  const void* function;
  unsigned blocks;
  unsigned threads;
  unsigned shared_bytes;
  Start start;
  const void* argument;
  std::size_t argument_bytes;

  /// What a custom operator's kernel has in place of `blocks`, `threads` and one argument.
  struct Custom {
    dim3 grid;
    dim3 block;
    void** arguments;
  };
  const Custom* custom = nullptr;
  unsigned cluster_blocks = 1;
  const Word* verdict = nullptr;  ///< As run_kernel takes it.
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
/// Returns whether it may start early.
inline bool load_function(const void* function, int shared_bytes) {
  cudaFuncAttributes attributes;
  require(cudaFuncGetAttributes(&attributes, function), "load a kernel (was it compiled for this GPU?)");
  if (shared_bytes + attributes.sharedSizeBytes > layout::most_block_bytes) {
    require(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes),
            "give a kernel its shared memory");
  }
  return attributes.ptxVersion >= 90;
}

/// Each file has its own copy of a kernel. This picks one for all, so that the one loaded is the one
/// launched.
template <class Kernel>
const void* function_of() {
  static const void* const volatile function = reinterpret_cast<const void*>(&run_kernel<Kernel>);
  return function;
}

inline cudaLaunchAttribute cluster_attribute(unsigned blocks) {
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeClusterDimension;
  attribute.val.clusterDim = {blocks, 1, 1};
  return attribute;
}

/// A GPU that has clusters may still have no group of multiprocessors that holds this one.
inline bool fits_cluster(const void* function, unsigned blocks, unsigned threads, unsigned shared_bytes) {
  cudaLaunchAttribute attribute = cluster_attribute(blocks);
  const cudaLaunchConfig_t configuration{dim3(blocks), dim3(threads), shared_bytes, nullptr, &attribute, 1};
  int clusters = 0;
  if (cudaOccupancyMaxActiveClusters(&clusters, function, &configuration) != cudaSuccess) cudaGetLastError();
  return clusters > 0;
}

/// What launches need to know of the GPU.
struct Processors {
  int count;
  int shared_bytes;                             ///< The most that a block can have.
  bool starts_early = true;                     ///< All kernels loaded so far can.
  bool has_clusters = CUDART_VERSION >= 12010;  ///< For all kernels loaded so far that want them.

  template <class Kernel>
  void load() {
    starts_early = load_function(function_of<Kernel>(), Kernel::shared_bytes) && starts_early;
  }

  template <class Kernel>
  void load_for_bands() {
    starts_early = load_function(function_of<Kernel>(), shared_bytes) && starts_early;
  }

  template <class Kernel>
  void load_for_clusters() {
    load<Kernel>();
    has_clusters =
        has_clusters && starts_early &&
        fits_cluster(function_of<Kernel>(), Kernel::team_blocks, Kernel::threads, Kernel::shared_bytes);
  }
};

/// Takes the launches of a call in order, to run them or to put them in a graph.
class Launcher {
 public:
  explicit Launcher(const Processors& processors) : processors_(processors) {}

  /// Kernels stride over their work, so any number of blocks is right. None is ever left out for want of
  /// work, which keeps a graph's shape the same at all sizes.
  template <class Kernel>
  void launch(const Kernel& kernel, std::int64_t blocks) {
    submit_kernel(kernel, granted(blocks), any_start());
  }

  /// For a kernel that divides its blocks among independent parts, each of which has had them `granted`.
  template <class Kernel>
  void launch_parts(const Kernel& kernel, std::int64_t blocks) {
    submit_kernel(kernel, blocks, any_start());
  }

  std::int64_t granted(std::int64_t blocks) const {
    return lesser(blocks, std::int64_t{processors_.count} * 32);
  }

  /// For a kernel with barriers over its grid: all blocks must run at once.
  template <class Kernel>
  void launch_together(const Kernel& kernel, std::int64_t blocks) {
    submit_kernel(kernel, lesser<std::int64_t>(blocks, processors_.count), Start::together);
  }

  /// Of two ways to do some work, whether to take the one for small calls, which serves any call.
  virtual bool takes_small_way(bool is_needed) { return is_needed; }

  /// For a kernel whose teams wait for their own blocks: as clusters, or else all blocks at once. Either
  /// leaves multiprocessors idle, so a call that is too large for teams has a plain launch where it can.
  template <class Kernel>
  void launch_teams(const Kernel& kernel, std::int64_t blocks, bool wants_clusters, bool needs_teams) {
    if (!takes_small_way(needs_teams)) return launch(kernel, blocks);
    constexpr std::int64_t team = Kernel::team_blocks;
    blocks = padded(greater<std::int64_t>(granted(blocks), 1), team);
    if (wants_clusters && processors_.has_clusters) return submit_kernel(kernel, blocks, any_start(), team);
    const std::int64_t most = processors_.count;
    submit_kernel(kernel, most < team ? most : lesser(blocks, most / team * team), Start::together);
  }

  /// For a kernel whose blocks take bands of rows, as high as suits the call and this GPU's shared memory.
  template <class Kernel>
  void launch_bands(Kernel kernel, std::int64_t rows) {
    kernel.band_rows = Kernel::bands.height(rows, processors_.count, processors_.shared_bytes);
    submit_kernel(kernel, pieces(rows, kernel.band_rows), any_start(), 1,
                  static_cast<unsigned>(Kernel::bands.bytes(kernel.band_rows)));
  }

  /// Waits for the launches so far, and fetches a value. After a failure it is 0.
  template <class T>
  T read(const T* address) {
    T value{};
    read_bytes(&value, address, sizeof(T));
    return value;
  }

  /// The launches from here on are behind a Gate or a Fork with that verdict, or behind none.
  void obey(const Word* verdict) { verdict_ = verdict; }
  const Word* verdict() const { return verdict_; }

  virtual void submit(const KernelLaunch& launch) = 0;
  virtual void multiply(const LibraryProduct&) {}

 protected:
  ~Launcher() = default;
  virtual void read_bytes(void*, const void*, std::size_t) {}

 private:
  Start any_start() const { return processors_.starts_early ? Start::early : Start::plain; }

  template <class Kernel>
  void submit_kernel(const Kernel& kernel, std::int64_t blocks, Start start, unsigned cluster_blocks = 1,
                     unsigned shared_bytes = Kernel::shared_bytes) {
    submit({function_of<Kernel>(), static_cast<unsigned>(greater<std::int64_t>(blocks, 1)), Kernel::threads,
            shared_bytes, start, &kernel, sizeof(Kernel), nullptr, cluster_blocks, verdict_});
  }

  const Processors& processors_;
  const Word* verdict_ = nullptr;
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
  if (const KernelLaunch::Custom* custom = launch.custom) {
    return require(cudaLaunchKernel(launch.function, custom->grid, custom->block, custom->arguments,
                                    launch.shared_bytes, stream),
                   "launch a custom operator's kernel");
  }
  void* arguments[] = {const_cast<void*>(launch.argument), const_cast<const Word**>(&launch.verdict)};
  cudaLaunchAttribute attributes[2] = {};
  unsigned count = 0;
  if (launch.start == Start::together) {
    attributes[count].id = cudaLaunchAttributeCooperative;
    attributes[count++].val.cooperative = 1;
  } else if (launch.start == Start::early) {
    attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[count++].val.programmaticStreamSerializationAllowed = 1;
  }
  if (launch.cluster_blocks > 1) attributes[count++] = cluster_attribute(launch.cluster_blocks);
  const cudaLaunchConfig_t configuration{
      dim3(launch.blocks), dim3(launch.threads), launch.shared_bytes, stream, attributes, count};
  require(cudaLaunchKernelExC(&configuration, launch.function, arguments), "launch a kernel");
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
  Flag fetched;
};

class StreamLauncher final : public Launcher {
 public:
  StreamLauncher(cudaStream_t stream, const Processors& processors, Library* library, Signals& signals,
                 int timeout_ms)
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
