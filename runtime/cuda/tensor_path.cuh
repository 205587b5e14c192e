#pragma once

#include <cstddef>
#include <cstring>
#include <vector>

#include "runtime/cuda/device.cuh"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// Serves host calls to any model, a whole tensor at a time.
///
/// Each port has a far copy in host memory that the GPU reaches: the caller's buffer if it is registered, and
/// else a staging area. Kernels use that, or a near copy in the GPU's memory. The last launch raises a flag,
/// which the host polls.
class TensorPath final : public HostPath, Work {
 public:
  TensorPath(Device& device, const EntryPoint& entry)
      : device_(device),
        entry_(entry),
        has_near_copies_(device.options.memory == GpuMemory::copy ||
                         (device.options.memory == GpuMemory::automatic && !device.is_integrated)),
        graph_(device.processors),
        routes_(entry.ports),
        addresses_(entry.ports) {}

  bool has_room(const Call& call) const override { return staging_bytes(call) <= reserved_bytes_; }

  void reserve(const Call& call) override {
    const std::size_t bytes = greater(reserved_bytes_, staging_bytes(call));
    staging_.reserve(bytes);
    if (has_near_copies_) near_.reserve(bytes);
    reserved_bytes_ = bytes;
    route(call);
    if (device_.uses_graph(entry_.flow)) graph_.prepare(*this, true);
  }

  void run(const Call& call) override {
    const ApiScope scope(device_.options.device);
    StreamLauncher direct = device_.launcher(device_.stream.get(), Caller::host);
    route(call);
    store_relaxed(&progress().word, 0);
    for (int port = 0; port < entry_.inputs; ++port) send(direct, routes_[port]);
    device_.play(direct, *this, entry_.flow, graph_);
    Word signals = 1;
    for (int port = entry_.inputs; port < entry_.ports; ++port) request(direct, routes_[port], signals);

    await_flag(progress(), 1, direct.stream(), direct.watchdog());
    if (!device_.has_failed(Caller::host)) receive(direct, call);
    await_flag(progress(), signals, direct.stream(), direct.watchdog());
  }

 private:
  /// A longer tensor moves in chunks outside the graph, so that the host's copying overlaps the bus's.
  static constexpr std::size_t chunk_bytes = std::size_t{256} << 10;

  struct Route {
    Byte* caller;
    Byte* staged;  ///< Null for a registered buffer.
    Byte* far;
    Byte* near;
    std::size_t bytes;
    bool is_chunked;
  };

  static std::size_t room_for(std::size_t bytes) { return padded(bytes + sizeof(Packet), 256); }

  std::size_t staging_bytes(const Call& call) const {
    std::size_t bytes = 0;
    for (int port = 0; port < entry_.ports; ++port)
      bytes += entry_.is_state(port) ? 0 : room_for(call.port_bytes[port]);
    return bytes;
  }

  Flag& progress() const { return device_.signals(Caller::host).progress; }
  void signal(Copier& copier, Word value) const {
    copier.finish_and_signal(frame_.control, &device_.device_signals(Caller::host)->progress.word, value);
  }

  void route(const Call& call) {
    std::size_t offset = 0;
    for (int port = 0; port < entry_.ports; ++port) {
      if (entry_.is_state(port)) {
        addresses_[port] = call.ports == nullptr ? nullptr : call.ports[port];
        continue;
      }
      Route& route = routes_[port];
      route.bytes = call.port_bytes[port];
      route.caller = call.ports == nullptr ? nullptr : static_cast<Byte*>(call.ports[port]);
      const bool is_trimmed = port >= entry_.inputs && entry_.trim != nullptr;
      Byte* registered = is_trimmed ? nullptr : device_.registry.find(route.caller, route.bytes);
      route.staged = registered != nullptr ? nullptr : staging_.address().host + offset;
      route.far = registered != nullptr ? registered : staging_.address().device + offset;
      route.near = has_near_copies_ ? near_.data() + offset + misalignment(route.far) : route.far;
      route.is_chunked = has_near_copies_ && registered == nullptr && route.bytes > 2 * chunk_bytes;
      addresses_[port] = route.near;
      offset += room_for(route.bytes);
    }
    frame_ = device_.frame(call, addresses_.data(), Caller::host);
  }

  void describe(Launcher& launcher) const override {
    Copier copier(launcher);
    for (int port = 0; has_near_copies_ && port < entry_.inputs; ++port) {
      const Route& route = routes_[port];
      if (!entry_.is_state(port)) copier.add(route.near, route.far, route.is_chunked ? 0 : route.bytes);
    }
    copier.finish();
    entry_.describe(launcher, frame_);
    for (int port = entry_.inputs; has_near_copies_ && port < entry_.ports; ++port) {
      const Route& route = routes_[port];
      if (!entry_.is_state(port)) copier.add(route.far, route.near, route.is_chunked ? 0 : route.bytes);
    }
    signal(copier, 1);
  }

  static void send(Launcher& direct, const Route& route) {
    for (std::size_t done = 0; route.staged != nullptr && done < route.bytes; done += chunk_bytes) {
      const std::size_t bytes = lesser(chunk_bytes, route.bytes - done);
      std::memcpy(route.staged + done, route.caller + done, bytes);
      if (!route.is_chunked) continue;
      Copier copier(direct);
      copier.add(route.near + done, route.far + done, bytes);
      copier.finish();
    }
  }

  void request(Launcher& direct, const Route& route, Word& signals) const {
    for (std::size_t done = 0; route.is_chunked && done < route.bytes; done += chunk_bytes) {
      Copier copier(direct);
      copier.add(route.far + done, route.near + done, lesser(chunk_bytes, route.bytes - done));
      signal(copier, ++signals);
    }
  }

  void receive(StreamLauncher& direct, const Call& call) {
    if (entry_.trim != nullptr) {
      for (int port = 0; port < entry_.ports; ++port) addresses_[port] = routes_[port].staged;
      entry_.trim(call.dims, addresses_.data(), call.port_bytes);
    }
    Word signals = 1;
    for (int port = entry_.inputs; port < entry_.ports; ++port) {
      const Route& route = routes_[port];
      const std::size_t wanted = lesser(route.bytes, call.port_bytes[port]);
      for (std::size_t done = 0; route.staged != nullptr && done < route.bytes; done += chunk_bytes) {
        if (route.is_chunked) await_flag(progress(), ++signals, direct.stream(), direct.watchdog());
        if (done < wanted)
          std::memcpy(route.caller + done, route.staged + done, lesser(chunk_bytes, wanted - done));
      }
    }
  }

  Device& device_;
  const EntryPoint& entry_;
  const bool has_near_copies_;
  Graph graph_;
  MappedMemory staging_;
  DeviceMemory near_;
  std::size_t reserved_bytes_ = 0;
  std::vector<Route> routes_;
  std::vector<void*> addresses_;
  Frame frame_{};
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
