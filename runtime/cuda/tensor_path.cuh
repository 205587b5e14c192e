#pragma once

#include <cstddef>
#include <cstring>
#include <optional>
#include <vector>

#include "runtime/cuda/device.cuh"
#include "runtime/cuda/gate.cuh"
#include "runtime/cuda/staging.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// Serves host calls to any model, a whole tensor at a time.
///
/// Each port has a far copy in host memory that the GPU reaches: the caller's buffer if it is registered, and
/// else a staging area. Kernels use that, or a near copy in the GPU's memory. The last launch raises flags,
/// which the host polls. In resident mode the first is a Gate, and a call that is like the one before it
/// launches the next.
class TensorPath final : public HostPath, Work {
 public:
  TensorPath(Device& device, const EntryPoint& entry, bool is_resident)
      : device_(device),
        entry_(entry),
        has_near_copies_(device.options.memory == GpuMemory::copy ||
                         (device.options.memory == GpuMemory::automatic && !device.is_integrated)),
        graph_(device.processors),
        routes_(entry.ports),
        addresses_(entry.ports),
        key_(3 + entry.dims + 3 * entry.ports) {
    flags_.reserve(sizeof(Flag) * 2 * most_blocks);
    if (is_resident) gatekeeper_.emplace(device.options.device, device.processors.count, device.stream.get());
  }

  bool has_room(const Call& call) const override { return staging_bytes(call) <= reserved_bytes_; }

  void reserve(const Call& call) override {
    const std::size_t bytes = greater(reserved_bytes_, staging_bytes(call));
    staging_.reserve(bytes);
    if (has_near_copies_) near_.reserve(bytes);
    reserved_bytes_ = bytes;
    if (gatekeeper_) gatekeeper_->reserve(entry_.ports + static_cast<std::int64_t>(bytes / piece_bytes) + 1);
    route(call);
    if (gatekeeper_ && outgrows_cache_ && !stagers_) stagers_.emplace(device_.options.staging_threads);
    is_prepared_ = device_.uses_graph(entry_.flow) && graph_.prepare(*this, true);
  }

  void run(const Call& call) override {
    const ApiScope scope(device_.options.device);
    StreamLauncher direct = device_.launcher(device_.stream.get(), Caller::host);
    const bool repeats = route(call);
    if (gatekeeper_) {
      pass_gate(direct, repeats);
    } else {
      stage_ahead(direct);
      launch(direct);
      await_reply(direct);
    }
    if (!device_.has_failed(Caller::host)) receive(direct, call);
    await_all_pieces(direct);
    store_relaxed(&fetched_.flag_of(fetched_.pieces - 1).word, 0);
    for (int block = 0; block < sent_.blocks; ++block) store_relaxed(&sent_.flags[block].word, 0);
  }

  void withdraw() override {
    if (gatekeeper_) gatekeeper_->withdraw();
  }

 private:
  /// Without a Gate a longer input moves in chunks ahead of the graph, so that the host's copying overlaps
  /// the bus's.
  static constexpr std::size_t chunk_bytes = std::size_t{256} << 10;
  static constexpr auto piece_bytes = static_cast<std::size_t>(Copies::piece_bytes);
  static constexpr int most_blocks = 32;  ///< Each way.
  static_assert(max_resident_blocks <= most_blocks);
  static constexpr std::size_t core_cache_bytes = std::size_t{1} << 20;

  /// The pieces that go one way, and the flags of the blocks that take them in turns.
  struct Traffic {
    Flag* flags;
    std::int64_t pieces;
    int blocks;

    Flag& flag_of(std::int64_t piece) const { return flags[piece % blocks]; }
    bool has_moved(std::int64_t piece) const {
      return load_acquire(&flag_of(piece).word) > static_cast<Word>(piece);
    }
  };

  static std::size_t room_for(std::size_t bytes) { return padded(bytes + sizeof(Packet), 256); }

  std::size_t staging_bytes(const Call& call) const {
    std::size_t bytes = 0;
    for (int port = 0; port < entry_.ports; ++port)
      bytes += entry_.is_state(port) ? 0 : room_for(call.port_bytes[port]);
    return bytes;
  }

  /// Returns whether the launches are those of the call before.
  bool route(const Call& call) {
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
      route.is_chunked = has_near_copies_ && !gatekeeper_ && port < entry_.inputs && registered == nullptr &&
                         route.bytes > 2 * chunk_bytes;
      addresses_[port] = route.near;
      offset += room_for(route.bytes);
    }
    frame_ = device_.frame(call, addresses_.data(), Caller::host, !has_near_copies_ || entry_.states != 0);
    plan_staging();
    fetched_ = traffic(0, entry_.inputs, 0,
                       gatekeeper_ ? most_session_blocks(device_.processors.count) : most_blocks);
    sent_ = traffic(entry_.inputs, entry_.ports, most_blocks, most_blocks);
    const bool repeats = update_key();
    is_prepared_ = is_prepared_ && repeats;
    return repeats;
  }

  /// A core writes to its cache about twice as fast as the GPU reads from there. So where the two overlap for
  /// long, the last third goes past it.
  void plan_staging() {
    std::size_t left = 0;
    for (int port = 0; port < entry_.inputs; ++port) left += routes_[port].bytes;
    outgrows_cache_ = has_near_copies_ && left > core_cache_bytes;
    if (has_near_copies_ && gatekeeper_ && left > 4 * piece_bytes) left -= left / 3;
    if (outgrows_cache_) left = 0;
    for (int port = 0; port < entry_.inputs; ++port) {
      routes_[port].cached_bytes = lesser(padded(left, piece_bytes), routes_[port].bytes);
      left -= lesser(left, routes_[port].bytes);
    }
  }

  /// There is always one, so that a flag rises.
  template <class Visit>
  void for_each_copy(int first_port, int end_port, Visit visit) const {
    bool has_any = false;
    for (int port = first_port; has_near_copies_ && port < end_port; ++port) {
      if (!entry_.is_state(port)) visit(routes_[port]);
      has_any = has_any || !entry_.is_state(port);
    }
    if (!has_any) visit(Route{});
  }

  Traffic traffic(int first_port, int end_port, int first_flag, int block_limit) const {
    std::int64_t pieces = 0;
    for_each_copy(first_port, end_port,
                  [&](const Route& route) { pieces += Copies::pieces_of(route.graph_bytes()); });
    return {flags_.on_host<Flag>() + first_flag, pieces,
            static_cast<int>(lesser<std::int64_t>(pieces, block_limit))};
  }

  bool update_key() {
    bool is_same = true;
    auto next = key_.begin();
    const auto note = [&](const auto& value) {
      Word bits = 0;
      std::memcpy(&bits, static_cast<const void*>(&value), sizeof value);
      is_same = is_same && next->bits == bits;
      (next++)->bits = bits;
    };
    note(frame_.scalar);
    note(frame_.arena);
    note(frame_.weights);
    for (int dim = 0; dim < entry_.dims; ++dim) note(frame_.dims[dim]);
    for (int port = 0; port < entry_.ports; ++port) {
      note(addresses_[port]);
      note(routes_[port].far);
      note(routes_[port].bytes);
    }
    return is_same;
  }

  void describe(Launcher& launcher) const override {
    Flag* const flags = flags_.on_device<Flag>();
    Copier inputs([&](const Copies& copies) {
      if (!gatekeeper_ || copies.first_piece != 0)
        return launcher.launch(Transfer{copies, flags, 0}, fetched_.blocks);
      launcher.obey(nullptr);
      launcher.launch(gatekeeper_->gate(copies, flags), fetched_.blocks);
      launcher.obey(gatekeeper_->verdict());
    });
    for_each_copy(0, entry_.inputs,
                  [&](const Route& route) { inputs.add(route.near, route.far, route.graph_bytes()); });
    inputs.finish();
    entry_.describe(launcher, frame_);
    bool is_paced = entry_.trim == nullptr;
    for_each_copy(entry_.inputs, entry_.ports, [&](const Route& route) {
      is_paced = is_paced && (route.staged != nullptr || route.bytes < piece_bytes);
    });
    Copier outputs([&](const Copies& copies) {
      launcher.launch(Transfer{copies, flags + most_blocks, 1, is_paced}, sent_.blocks);
    });
    for_each_copy(entry_.inputs, entry_.ports,
                  [&](const Route& route) { outputs.add(route.far, route.near, route.bytes); });
    outputs.finish();
  }

  void launch(StreamLauncher& direct) {
    if (gatekeeper_) gatekeeper_->count_launch();
    if (is_prepared_) return graph_.launch(direct.stream());
    is_prepared_ = device_.play(direct, *this, entry_.flow, graph_);
  }

  /// A gate that leaves just before its call comes is followed by one that finds the call waiting.
  void pass_gate(StreamLauncher& direct, bool repeats) {
    if (!repeats) withdraw();
    const bool is_ahead = gatekeeper_->begin();
    // Only a graph that is ready is so quick to launch that the inputs had better wait for it.
    const bool launches_first = !is_ahead && is_prepared_;
    if (launches_first) launch(direct);
    stage_for_gate();
    if (!is_ahead && !launches_first) launch(direct);
    if (repeats && is_prepared_ && gatekeeper_->may_wait(fetched_.blocks)) launch(direct);
    while (!await_reply(direct)) {
      const bool is_launched = gatekeeper_->begin();
      gatekeeper_->post(0, fetched_.pieces);
      if (!is_launched) launch(direct);
    }
  }

  void stage_ahead(Launcher& direct) const {
    for (int port = 0; port < entry_.inputs; ++port) {
      const Route& route = routes_[port];
      for (std::size_t done = 0; done < route.bytes; done += chunk_bytes) {
        const std::size_t bytes = lesser(chunk_bytes, route.bytes - done);
        route.stage(done, bytes);
        if (!route.is_chunked) continue;
        Copier<PlainTransfer> copier({direct});
        copier.add(route.near + done, route.far + done, bytes);
        copier.finish();
      }
    }
  }

  /// A Gate must wait for all that it doesn't fetch itself.
  void stage_for_gate() const {
    const int ports = entry_.inputs - entry_.states;
    const bool fetches_all = has_near_copies_ && ports > 0 && ports <= Copies::capacity;
    std::int64_t first = 0;
    for (int port = 0; port < ports; ++port) {
      const Route& route = routes_[port];
      const auto stage = [&](std::int64_t piece) {
        const std::size_t done = static_cast<std::size_t>(piece) * piece_bytes;
        route.stage(done, lesser(piece_bytes, route.bytes - done));
        if (fetches_all) gatekeeper_->post(first + piece, first + piece + 1);
      };
      const std::int64_t count = Copies::pieces_of(route.bytes);
      // What fits in the caller's cache is there already, and other cores would read it slowly.
      if (stagers_ && outgrows_cache_ && route.staged != nullptr && route.bytes > chunk_bytes) {
        stagers_->share(count, stage);
      } else {
        for (std::int64_t piece = 0; piece < count; ++piece) stage(piece);
      }
      first += count;
    }
    if (!fetches_all) gatekeeper_->post(0, fetched_.pieces);
  }

  /// Returns false if the gate had left. Lines that the GPU has read are slow to write, so meanwhile this
  /// core claims those of the inputs for the next call.
  bool await_reply(StreamLauncher& direct) const {
    constexpr std::size_t step = 2048;
    int port = has_near_copies_ ? 0 : entry_.inputs;
    std::size_t done = 0;
    for (;;) {
      const bool is_over = gatekeeper_ && gatekeeper_->is_over();
      if (sent_.has_moved(0)) return true;
      if (is_over) return false;
      direct.watchdog().spin([&] { is_idle(direct.stream()); });
      if (port == entry_.inputs || !fetched_.has_moved(fetched_.pieces - 1)) continue;
      const Route& route = routes_[port];
      const std::size_t bytes = lesser(step, route.cached_bytes - done);
      prefetch_to_write((route.staged != nullptr ? route.staged : route.caller) + done,
                        static_cast<std::int64_t>(bytes));
      if ((done += bytes) == route.cached_bytes) done = 0, ++port;
    }
  }

  void await_piece(StreamLauncher& direct, std::int64_t piece) const {
    await_flag(sent_.flag_of(piece), static_cast<Word>(piece + 1), direct.stream(), direct.watchdog());
  }
  void await_all_pieces(StreamLauncher& direct) const {
    for (std::int64_t piece = sent_.pieces - sent_.blocks; piece < sent_.pieces; ++piece)
      await_piece(direct, piece);
  }

  void receive(StreamLauncher& direct, const Call& call) {
    if (entry_.trim != nullptr) {
      await_all_pieces(direct);
      for (int port = 0; port < entry_.ports; ++port) addresses_[port] = routes_[port].staged;
      entry_.trim(call.dims, addresses_.data(), call.port_bytes);
    }
    std::int64_t pieces = 0;
    for (int port = entry_.inputs; port < entry_.ports; ++port) {
      if (entry_.is_state(port)) continue;
      const Route& route = routes_[port];
      const std::size_t wanted = route.staged != nullptr ? lesser(route.bytes, call.port_bytes[port]) : 0;
      for (std::size_t done = 0; done < wanted; done += piece_bytes) {
        if (has_near_copies_) await_piece(direct, pieces + static_cast<std::int64_t>(done / piece_bytes));
        std::memcpy(route.caller + done, route.staged + done, lesser(piece_bytes, wanted - done));
      }
      pieces += Copies::pieces_of(route.bytes);
    }
  }

  struct KeyWord {
    Word bits;
  };

  Device& device_;
  const EntryPoint& entry_;
  const bool has_near_copies_;
  Graph graph_;
  bool is_prepared_ = false;  ///< The graph does the present call.
  std::optional<Gatekeeper> gatekeeper_;
  std::optional<Stagers> stagers_;
  bool outgrows_cache_ = false;  ///< The present inputs do.
  MappedMemory staging_;
  MappedMemory flags_;
  DeviceMemory near_;
  std::size_t reserved_bytes_ = 0;
  std::vector<Route> routes_;
  std::vector<void*> addresses_;
  std::vector<KeyWord> key_;  ///< All that the launches depend on.
  Frame frame_{};
  Traffic fetched_{};
  Traffic sent_{};
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
