#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>

#include "runtime/cuda/graph.cuh"
#include "runtime/cuda/model.cuh"
#include "runtime/cuda/options.hpp"
#include "runtime/cuda/registry.cuh"
#include "runtime/cuda/transfer.cuh"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// Throws unless the options can be served here.
inline void validate(const GpuOptions& options) {
  if (options.timeout_ms <= 0) fail("Options::timeout_ms must be positive");
  if (options.staging_threads < 0 || options.staging_threads > 64)
    fail("Options::staging_threads must be from 0 to 64");
  int devices = 0;
  const cudaError_t status = cudaGetDeviceCount(&devices);
  char message[256];
  if (status != cudaSuccess) {
    cudaGetLastError();
    std::snprintf(message, sizeof message, "no GPU is available: %s", cudaGetErrorString(status));
    fail(message);
  }
  if (options.device < 0 || options.device >= devices) {
    std::snprintf(message, sizeof message, "no GPU has the number %d: this machine has %d", options.device,
                  devices);
    fail(message);
  }
}

/// Host calls and enqueued ones fail apart, since only `check` reports the latter.
enum class Caller { host, stream };

/// What all entry points of a session share. Every member that calls CUDA needs an ApiScope.
class Device : Immovable {
 public:
  explicit Device(const GpuOptions& chosen)
      : options(chosen),
        processors{attribute(cudaDevAttrMultiProcessorCount),
                   attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)},
        is_integrated(attribute(cudaDevAttrIntegrated) != 0) {}
  ~Device() { delete library_; }

  void load(const Model& model) {
    message_ = model.message;
    processors.load<Transfer>();
    model.load_kernels(processors);
    if (model.make_library != nullptr) library_ = model.make_library(processors);
    signals_.reserve(2 * sizeof(Signals));
    control_bytes_ = padded(sizeof(Control) + sizeof(std::int64_t) * model.measured_dims, 256);
    controls_.reserve(2 * control_bytes_ + 2 * sizeof(std::uint64_t));
    for (const Caller caller : {Caller::host, Caller::stream}) {
      const Control initial{&device_signals(caller)->failure.word, 0, 0};
      upload(control(caller), &initial, sizeof initial, stream.get());
    }
    const std::uint64_t no_calls[] = {options.seed, 0};
    upload(random_state(), no_calls, sizeof no_calls, stream.get());
    fill(0, model, stream.get());
    // Allocating during a swap would hold up the calls of other threads.
    for (DeviceMemory& slot : slots_) {
      if (model.is_swappable && slot_bytes(model) <= most_spare_bytes) slot.reserve(slot_bytes(model));
    }
  }

  /// Uploads the model's weights to a slot that no call reads, and waits.
  void fill(int slot, const Model& model, cudaStream_t target) {
    slots_[slot].reserve_to_overwrite(slot_bytes(model));
    Byte* const start = slots_[slot].data();
    upload(start, model.weights, model.shared_bytes, target);
    upload(start + model.shared_bytes, model.own_weights, model.weight_bytes - model.shared_bytes, target);
    if (model.has_boards) {
      require(cudaMemsetAsync(start + padded(model.weight_bytes, 256), 0, model.repacked_bytes, target),
              "clear GPU memory");
    }
    StreamLauncher direct = launcher(target, Caller::host);
    model.repack(direct, start);
    await_idle(target, direct.watchdog());
  }

  void use(int slot) {
    slot_ = slot;
    ++switches_;
  }
  std::uint64_t switches() const { return switches_; }
  /// A captured graph will read the present weights for good.
  void keep_weights() { slots_[slot_].keep(); }

  const Byte* weights() const { return slots_[slot_].data(); }
  std::uint64_t* random_state() const { return at<std::uint64_t>(controls_.data(), 2 * control_bytes_); }
  Control* control(Caller caller) const {
    return at<Control>(controls_.data(), static_cast<std::size_t>(caller) * control_bytes_);
  }
  Signals& signals(Caller caller) const { return signals_.on_host<Signals>()[static_cast<int>(caller)]; }
  Signals* device_signals(Caller caller) const {
    return signals_.on_device<Signals>() + static_cast<int>(caller);
  }

  Frame frame(const Call& call, void* const* ports, Caller caller, bool may_alias) const {
    return {call.dims, ports,           call.scalar,    arena.data(),
            weights(), control(caller), random_state(), may_alias};
  }

  StreamLauncher launcher(cudaStream_t target, Caller caller) const {
    return {target, processors, library_, signals(caller), options.timeout_ms};
  }

  bool uses_graph(Flow flow) const {
    return options.launch != GpuLaunch::stream && (flow == Flow::one_kernel || flow == Flow::kernels);
  }

  /// Starts the work, as a graph where the options and its flow allow. Returns whether that graph serves it.
  bool play(StreamLauncher& direct, const Work& work, Flow flow, Graph& graph) const {
    if (uses_graph(flow) && graph.prepare(work, false)) {
      graph.launch(direct.stream());
      return true;
    }
    if (flow == Flow::library && options.launch != GpuLaunch::stream) {
      library_->replay(direct, work);
    } else {
      work.describe(direct);
    }
    return false;
  }

  bool has_failed(Caller caller) const { return load_acquire(&signals(caller).failure.word) != 0; }

  /// Throws, once, what a kernel has reported.
  void raise_failure(Caller caller) const {
    const Word code = load_acquire(&signals(caller).failure.word);
    if (code == 0) return;
    store_relaxed(&signals(caller).failure.word, 0);
    fail(message_(code));
  }

  const GpuOptions options;
  Processors processors;
  const bool is_integrated;
  Stream stream;
  DeviceMemory arena;
  Registry registry;

 private:
  static constexpr std::size_t most_spare_bytes = std::size_t{64} << 20;

  static std::size_t slot_bytes(const Model& model) {
    return padded(model.weight_bytes, 256) + model.repacked_bytes;
  }

  int attribute(cudaDeviceAttr which) const {
    int value = 0;
    require(cudaDeviceGetAttribute(&value, which, options.device), "describe the GPU");
    return value;
  }

  static void upload(void* target, const void* source, std::size_t bytes, cudaStream_t stream) {
    if (bytes == 0) return;
    require(cudaMemcpyAsync(target, source, bytes, cudaMemcpyHostToDevice, stream), "upload the weights");
  }

  DeviceMemory controls_;  ///< Both, and then the random state.
  DeviceMemory slots_[3];  ///< Of weights. Only a swappable model has more than the first.
  int slot_ = 0;
  std::uint64_t switches_ = 0;
  std::size_t control_bytes_ = 0;
  MappedMemory signals_;
  const char* (*message_)(Word) = nullptr;
  Library* library_ = nullptr;
};

/// A way to serve calls with host pointers.
class HostPath : Immovable {
 public:
  virtual ~HostPath() = default;
  /// Allocates and builds what a call of this size needs. Its ports may be null.
  virtual void reserve(const Call& call) = 0;
  /// Whether `run` can do without `reserve`.
  virtual bool has_room(const Call& call) const = 0;
  virtual void run(const Call& call) = 0;
  /// Calls off what waits in the device's stream for the next call.
  virtual void withdraw() {}
  /// Starts no more work, and tells whether that on streams of its own ends in time.
  virtual bool ends_by(std::chrono::steady_clock::time_point) { return true; }
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
