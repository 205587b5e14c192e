#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <forward_list>
#include <new>
#include <vector>

#include "runtime/cuda/call_order.cuh"
#include "runtime/cuda/device.cuh"
#include "runtime/cuda/tensor_path.cuh"
#include "runtime/turn.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// All of a gpu::Session that doesn't depend on the model. Its calls are virtual, so that they run in the
/// code that made it, wherever the session has been passed.
class Engine : Immovable {
 public:
  virtual ~Engine() = default;

  static Owner create(const Model& model, const GpuOptions& options) {
    validate(options);
    if (!ApiScope::is_current(options.device)) ContextSwitch::prepare(options.device);
    const ApiScope scope(options.device);
    auto* engine = new Engine(model, options);
    Owner handle(engine, destroy);
    engine->device_.load(model);
    engine->order_.prepare();
    if (model.is_swappable) engine->loader_stream_.get();
    for (int entry = 0; entry < model.entry_count; ++entry) engine->open(entry);
    return handle;
  }

  static Engine& of(const Owner& handle) { return handle.as<Engine>(); }

  GpuLaunch launch(const char** reason = nullptr) const {
    if (reason != nullptr) *reason = refusal_;
    return device_.options.launch;
  }

  virtual void reserve(int entry, const std::int64_t* dims) {
    const Turn turn(is_busy_);
    admit(entries_[entry], dims, nullptr, 0, Use::both);
  }

  virtual void run(int entry, const std::int64_t* dims, void* const* ports, float scalar) {
    const Turn turn(is_busy_);
    const Call call = admit(entries_[entry], dims, ports, scalar, Use::host);
    if (HostPath* other = entries_[1 - entry].path) other->withdraw();
    if (order_.is_ahead_of_host()) {
      withdraw();
      const ApiScope scope(device_.options.device);
      order_.follow_on_host(device_.stream.get());
    }
    is_unsettled_ = true;
    entries_[entry].path->run(call);
    is_unsettled_ = false;
    device_.raise_failure(Caller::host);
  }

  virtual void enqueue(int entry, cudaStream_t stream, const std::int64_t* dims, void* const* ports,
                       float scalar) {
    const Turn turn(is_busy_);
    Entry& state = entries_[entry];
    const ApiScope scope(device_.options.device);
    const bool is_captured = is_capturing(stream);
    const Flow flow = state.point->flow;
    if (is_captured && flow == Flow::branches)
      fail("the host must follow a branch on data in this model, so enqueue can't be captured");
    // Freeing would wait for the device, which a capture doesn't allow.
    if (is_captured) device_.arena.keep();
    const Call call = admit(state, dims, ports, scalar, Use::stream);
    if (is_captured) device_.arena.keep();
    if (is_captured) device_.keep_weights();

    const EnqueuedWork work(*state.point, device_.frame(call, ports, Caller::stream, !is_captured));
    StreamLauncher direct = device_.launcher(stream, Caller::stream);
    const bool is_ordered =
        !is_captured && (writes_session_memory(*state.point, call) || model_.is_swappable);
    if (is_ordered) order_.follow(stream);
    if (is_captured || flow == Flow::one_kernel) {
      work.describe(direct);
    } else {
      device_.play(direct, work, flow, state.graph);
    }
    if (is_ordered) order_.finish(stream);
  }

  virtual void check() {
    const Turn turn(is_busy_);
    const ApiScope scope(device_.options.device);
    is_idle(device_.stream.get());
    device_.raise_failure(Caller::stream);
  }

  virtual Owner register_buffer(const void* pointer, std::size_t bytes) {
    const Turn turn(is_busy_);
    const ApiScope scope(device_.options.device);
    withdraw();
    return device_.registry.add(device_.options.device, pointer, bytes);
  }

  virtual bool is_capturing(cudaStream_t stream) const {
    const ApiScope scope(device_.options.device);
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    require(cudaStreamIsCapturing(stream, &capture), "use the caller's stream");
    return capture != cudaStreamCaptureStatusNone;
  }

  /// A Seat's Upload. Enqueued calls may still be reading the slot, so it follows them.
  static void upload(void* object, int slot, const Byte* weights) {
    Engine& engine = *static_cast<Engine*>(object);
    const ApiScope scope(engine.device_.options.device);
    Model model = engine.model_;
    model.weights = weights;
    model.own_weights = weights + model.shared_bytes;
    engine.order_.wait(engine.loader_stream_.get());
    engine.device_.fill(slot, model, engine.loader_stream_.get());
  }
  void use_weights(int slot) { device_.use(slot); }

  /// It stays until the session ends, since freeing waits for the whole device.
  Byte* allocate(std::size_t bytes) {
    const ApiScope scope(device_.options.device);
    allocations_.emplace_front().reserve(bytes);
    return allocations_.front().data();
  }

  /// After all earlier calls, and between any kinds of memory. Without a source it writes zeros.
  void copy(void* target, const void* source, std::size_t bytes) {
    const ApiScope scope(device_.options.device);
    const cudaStream_t stream = device_.stream.get();
    withdraw();
    if (order_.is_ahead_of_host()) order_.follow_on_host(stream);
    require(source != nullptr ? cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, stream)
                              : cudaMemsetAsync(target, 0, bytes, stream),
            "move the state");
    Watchdog watchdog(device_.options.timeout_ms);
    await_idle(stream, watchdog);
  }

 private:
  enum class Use { host, stream, both };

  /// The largest value of each dimension so far.
  class HighWater {
   public:
    bool is_exceeded(const std::int64_t* dims) const {
      bool exceeded = !is_set_;
      for (std::size_t dim = 0; dim < marks_.size(); ++dim)
        exceeded = exceeded || dims[dim] > marks_[dim].value;
      return exceeded;
    }
    void raise(const std::int64_t* dims, int count) {
      marks_.resize(count);
      for (int dim = 0; dim < count; ++dim) marks_[dim].value = greater(marks_[dim].value, dims[dim]);
      is_set_ = true;
    }

   private:
    struct Mark {
      std::int64_t value;
    };
    std::vector<Mark> marks_;
    bool is_set_ = false;
  };

  struct Entry {
    explicit Entry(const Processors& processors) : graph(processors) {}
    ~Entry() { delete path; }

    const EntryPoint* point = nullptr;
    HostPath* path = nullptr;
    Graph graph;  ///< Of enqueued calls.
    std::vector<std::size_t> port_bytes;
    HighWater host_sizes;
    HighWater stream_sizes;
  };

  class EnqueuedWork final : public Work {
   public:
    EnqueuedWork(const EntryPoint& point, const Frame& frame) : point_(point), frame_(frame) {}
    void describe(Launcher& launcher) const override { point_.describe(launcher, frame_); }

   private:
    const EntryPoint& point_;
    Frame frame_;
  };

  Engine(const Model& model, const GpuOptions& options)
      : model_(model),
        refusal_(options.launch == GpuLaunch::resident ? obstacle_to_residence(model) : nullptr),
        device_(refusal_ != nullptr ? with_graphs(options) : options),
        entries_{Entry(device_.processors), Entry(device_.processors)} {}

  static const char* obstacle_to_residence(const Model& model) {
    for (int entry = 0; entry < model.entry_count; ++entry) {
      if (model.entries[entry].obstacle != nullptr) return model.entries[entry].obstacle;
    }
    const char* blocking = std::getenv("CUDA_LAUNCH_BLOCKING");
    return blocking != nullptr && std::atoi(blocking) != 0
               ? "under CUDA_LAUNCH_BLOCKING a launch would wait for a resident kernel's whole life"
               : nullptr;
  }

  static GpuOptions with_graphs(GpuOptions options) {
    options.launch = GpuLaunch::graph;
    return options;
  }

  /// Whether a call writes state, the arena, a board, or the sizes and barriers in its Control.
  bool writes_session_memory(const EntryPoint& point, const Call& call) const {
    return point.flow != Flow::one_kernel || point.states != 0 || call.needs.arena_bytes != 0 ||
           model_.measured_dims != 0 || model_.has_boards;
  }

  /// Memory that a stalled kernel may yet touch is leaked, since freeing it would wait without end.
  static void destroy(void* object) {
    auto* engine = static_cast<Engine*>(object);
    const ApiScope scope(engine->device_.options.device, std::nothrow);
    if (!scope.is_entered()) return;
    const int patience_ms = greater(engine->device_.options.timeout_ms, 100);
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(patience_ms);
    engine->withdraw();
    bool has_ended = engine->device_.stream.ends_by(deadline) && engine->loader_stream_.ends_by(deadline);
    for (const Entry& entry : engine->entries_) {
      has_ended = (entry.path == nullptr || entry.path->ends_by(deadline)) && has_ended;
    }
    if (has_ended) delete engine;
  }

  /// Comes before anything else is put in the session's stream, and before what waits for the device.
  void withdraw() {
    for (const Entry& entry : entries_) {
      if (entry.path != nullptr) entry.path->withdraw();
    }
  }

  void open(int entry) {
    Entry& state = entries_[entry];
    state.point = &model_.entries[entry];
    state.port_bytes.resize(state.point->ports);
    const RowKernel& rows = state.point->row_kernel;
    const bool is_resident = launch() == GpuLaunch::resident;
    if (rows.function != nullptr &&
        (is_resident || (rows.layout.reads_only_rows() && device_.options.memory != GpuMemory::copy)))
      state.path = rows.make_path(device_, rows, is_resident);
    if (state.path != nullptr) return;
    if (is_resident) device_.processors.load<Gate>();
    state.path = new TensorPath(device_, *state.point, is_resident);
  }

  /// Checks a call's sizes, and makes room for them. It calls CUDA only for sizes that are new.
  Call admit(Entry& state, const std::int64_t* dims, void* const* ports, float scalar, Use use) {
    if (is_unsettled_) fail("an earlier call of this session never finished on the GPU; make a new session");
    const Call call{dims, ports, scalar, state.port_bytes.data(),
                    state.point->measure(dims, state.port_bytes.data(), use == Use::both)};
    const bool grows_host =
        use != Use::stream && (state.host_sizes.is_exceeded(dims) || !state.path->has_room(call));
    const bool grows_stream = use != Use::host && state.stream_sizes.is_exceeded(dims);
    if (!grows_host && !grows_stream && device_.arena.holds(call.needs.arena_bytes)) return call;

    const ApiScope scope(device_.options.device);
    withdraw();
    device_.arena.reserve(call.needs.arena_bytes);
    if (grows_host) {
      state.path->reserve(call);
      state.host_sizes.raise(dims, state.point->dims);
    }
    if (grows_stream) {
      if (state.point->flow == Flow::kernels && device_.uses_graph(Flow::kernels)) build_graph(state, call);
      state.stream_sizes.raise(dims, state.point->dims);
    }
    return call;
  }

  void build_graph(Entry& state, const Call& call) {
    const std::vector<void*> no_ports(state.point->ports);
    void* const* ports = call.ports == nullptr ? no_ports.data() : call.ports;
    state.graph.prepare(EnqueuedWork(*state.point, device_.frame(call, ports, Caller::stream, true)), true);
  }

  const Model model_;
  const char* const refusal_;  ///< Why it isn't resident, if it was asked to be.
  Device device_;
  Entry entries_[2];
  CallOrder order_;
  Stream loader_stream_;
  std::forward_list<DeviceMemory> allocations_;
  bool is_busy_ = false;
  bool is_unsettled_ = false;  ///< A call ended while the GPU may have been at work on it.
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
