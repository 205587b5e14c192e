#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <exception>
#include <optional>

#include "runtime/cuda/device.cuh"
#include "runtime/cuda/reminder.hpp"
#include "runtime/cuda/resident_client.hpp"
#include "runtime/cuda/row_kernel.cuh"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// Serves host calls to a model that is one kernel over rows. The kernel itself reads and writes the host's
/// memory, and each block says when its rows are done.
class RowPath final : public HostPath, Work {
 public:
  RowPath(Device& device, const RowKernel& kernel, bool is_resident)
      : device_(device),
        kernel_(kernel),
        layout_(kernel.layout),
        is_resident_(is_resident),
        graph_(device.processors) {
    launch_.weights = device.weights();
    launch_.control = device.control(Caller::host);
    const bool is_cluster = kernel.cluster_blocks > 1;
    const int mailboxes = is_cluster ? 1 : most_session_blocks(device.processors.count);
    signals_.reserve(is_resident ? mailboxes * sizeof(Mailbox) : 2 * max_blocks * sizeof(Flag));
    if (!is_resident) return;
    client_.emplace(signals_.on_host<Mailbox>(), mailboxes);
    share_.emplace(device.options.device, resident_budget(device.processors.count),
                   signals_.on_host<Mailbox>(), mailboxes);
    newest_.reserve_zeros(sizeof(Word), resident_streams_[0].get());
    resident_streams_[1].get();
    launch_.order.mailboxes = signals_.on_device<Mailbox>();
    launch_.order.newest = at<Word>(newest_.data(), 0);
    reminder_.emplace(std::chrono::nanoseconds(resident_life_ns * 5 / 6), relieve, this);
  }

  bool has_room(const Call& call) const override { return staging_.holds(staging_bytes(call)); }

  void reserve(const Call& call) override {
    staging_.reserve(staging_bytes(call));
    if (is_resident_) {
      client_->expect(layout_, call.needs.rows);
    } else if (device_.uses_graph(Flow::one_kernel)) {
      graph_.prepare(*this, true);
    }
  }

  void run(const Call& call) override {
    if (switches_ != device_.switches()) follow_switch();
    if (call.needs.rows == 0) return;
    SharedAddress ports[max_request_fields];
    RowTransfer transfer(layout_, call.needs.rows, ports, locate(call, ports));
    Request& request = is_resident_ ? request_ : launch_.order.request;
    request.scalar = call.scalar;
    for (int dim = 0; dim < layout_.dims; ++dim) request.fields[dim] = call.dims[dim];
    if (is_resident_) {
      Driver driver{*this, Watchdog(device_.options.timeout_ms)};
      client_->call(driver, transfer, request);
    } else {
      launch_chunks(transfer);
    }
  }

  bool ends_by(std::chrono::steady_clock::time_point deadline) override {
    reminder_.reset();
    return resident_streams_[0].ends_by(deadline) && resident_streams_[1].ends_by(deadline);
  }

 private:
  static constexpr int max_blocks = 128;

  /// A cluster counts as one block for the client, and as all of its own in the budget.
  struct Driver {
    RowPath& path;
    Watchdog watchdog;

    int renew(Word number, int least, int most) const {
      const int size = path.kernel_.cluster_blocks;
      return path.share_->renew(number, least * size, most * size) / size;
    }
    bool extend(Word number) const { return path.share_->extend(number); }
    void launch(Word number, int blocks, Stay stay) const {
      const ApiScope scope(path.device_.options.device);
      RowLaunch launch = path.launch_;
      launch.order.launch = number;
      launch.order.relieves = stay == Stay::relieving;
      launch.life_ns = stay == Stay::brief ? 0 : resident_life_ns;
      const int stream = path.latest_stream_ ^ (stay == Stay::relieving ? 1 : 0);
      launch_on(path.resident_streams_[stream].get(), path.kernel_launch(launch, blocks));
      path.latest_stream_ = stream;
      if (stay == Stay::lasting) path.reminder_->wind_up();
    }
    void wait() {
      watchdog.spin([this] {
        const ApiScope scope(path.device_.options.device);
        for (Stream& stream : path.resident_streams_) is_idle(stream.get());
      });
    }
  };

  /// What fails here will fail again in a call, which can report it.
  static bool relieve(void* object) {
    RowPath& path = *static_cast<RowPath*>(object);
    Driver driver{path, Watchdog(path.device_.options.timeout_ms)};
#if defined(__cpp_exceptions)
    try {
      return path.client_->relieve(driver);
    } catch (const std::exception&) {
      return false;
    }
#else
    return path.client_->relieve(driver);
#endif
  }

  /// A resident kernel may hold weights in its registers and caches, so it makes way for a new one.
  void follow_switch() {
    Driver driver{*this, Watchdog(device_.options.timeout_ms)};
    if (is_resident_) client_->dismiss(driver, layout_);
    launch_.weights = device_.weights();
    switches_ = device_.switches();
  }

  std::size_t staging_bytes(const Call& call) const {
    std::size_t bytes = RowTransfer::staging_bytes(layout_, call.needs.rows);
    for (int port = 0; port < layout_.inputs; ++port) {
      if (layout_.row_bytes[port] == 0) bytes += padded(call.port_bytes[port], 256);
    }
    return bytes;
  }

  /// Inputs that aren't read by rows are staged whole, which also keeps them from an output that is the same
  /// buffer. Returns the staging area that is left.
  SharedAddress locate(const Call& call, SharedAddress* ports) const {
    SharedAddress free = staging_.address();
    for (int port = 0; port < layout_.ports; ++port) {
      const std::size_t bytes = call.port_bytes[port];
      if (layout_.row_bytes[port] != 0) {
        ports[port] = {static_cast<Byte*>(call.ports[port]), device_.registry.find(call.ports[port], bytes)};
        continue;
      }
      ports[port] = free;
      if (bytes != 0) std::memcpy(free.host, call.ports[port], bytes);
      free = {free.host + padded(bytes, 256), free.device + padded(bytes, 256)};
    }
    return free;
  }

  KernelLaunch kernel_launch(const RowLaunch& launch, int blocks) const {
    return {kernel_.function,
            static_cast<unsigned>(blocks * kernel_.cluster_blocks),
            static_cast<unsigned>(kernel_.threads),
            static_cast<unsigned>(kernel_.shared_bytes),
            Start::plain,
            &launch,
            sizeof launch,
            nullptr,
            static_cast<unsigned>(kernel_.cluster_blocks)};
  }

  void describe(Launcher& launcher) const override { launcher.submit(kernel_launch(launch_, blocks_)); }

  struct Chunk {
    std::int64_t first;
    std::int64_t end;
    std::int64_t share;
    int first_flag;
  };

  /// While the GPU computes one chunk, the host collects the one before and stages the one after.
  void launch_chunks(RowTransfer& transfer) {
    const ApiScope scope(device_.options.device);
    StreamLauncher direct = device_.launcher(device_.stream.get(), Caller::host);
    const std::int64_t step = transfer.in_place() ? std::int64_t{1} << 30 : transfer.chunk_rows();
    Chunk previous{0, 0, 1, max_blocks};
    for (std::int64_t first = 0; first < transfer.rows(); first += step) {
      const std::int64_t end = lesser(first + step, transfer.rows());
      const Chunk chunk{first, end, padded(pieces(end - first, max_blocks), layout_.tile_rows),
                        max_blocks - previous.first_flag};
      start(direct, transfer, chunk);
      collect(direct, transfer, previous);
      previous = chunk;
    }
    collect(direct, transfer, previous);
  }

  void start(StreamLauncher& direct, RowTransfer& transfer, const Chunk& chunk) {
    RowOrder& order = launch_.order;
    transfer.select_chunk(chunk.first, order.request);
    transfer.stage_inputs(chunk.first, chunk.end - chunk.first);
    order.request.first = static_cast<std::int32_t>(chunk.first);
    order.request.count = static_cast<std::int32_t>(chunk.end - chunk.first);
    order.share = chunk.share;
    order.flags = signals_.on_device<Flag>() + chunk.first_flag;
    blocks_ = static_cast<int>(pieces(chunk.end - chunk.first, chunk.share));
    Flag* flags = signals_.on_host<Flag>() + chunk.first_flag;
    for (int block = 0; block < blocks_; ++block) store_relaxed(&flags[block].word, 0);
    if (chunk.first == 0) {
      device_.play(direct, *this, Flow::one_kernel, graph_);
    } else {
      describe(direct);
    }
  }

  void collect(StreamLauncher& direct, RowTransfer& transfer, const Chunk& chunk) const {
    const Flag* flags = signals_.on_host<Flag>() + chunk.first_flag;
    transfer.select_chunk(chunk.first);
    const auto first_row = [&](int block) { return lesser(chunk.first + block * chunk.share, chunk.end); };
    collect_in_runs(
        static_cast<int>(pieces(chunk.end - chunk.first, chunk.share)),
        [&](int block) { return &flags[block].word; }, [](int) { return Word{1}; },
        [&](int) { direct.watchdog().spin([&] { is_idle(direct.stream()); }); },
        [&](int from, int to) {
          transfer.unstage_outputs(first_row(from), first_row(to) - first_row(from));
        });
  }

  Device& device_;
  const RowKernel& kernel_;
  const RowLayout& layout_;
  const bool is_resident_;
  MappedMemory staging_;
  MappedMemory signals_;  ///< Mailboxes, or flags for two chunks.
  RowLaunch launch_{};
  std::uint64_t switches_ = 0;
  int blocks_ = 1;
  Graph graph_;
  Stream resident_streams_[2];  ///< A relief starts on the other one.
  int latest_stream_ = 0;
  DeviceMemory newest_;
  std::optional<ResidentShare> share_;
  std::optional<ResidentClient> client_;
  Request request_{};
  std::optional<Reminder> reminder_;
};

inline HostPath* make_row_path(Device& device, const RowKernel& kernel, bool is_resident) {
  const bool is_for_hopper = load_function(kernel.function, kernel.shared_bytes);
  const bool can_run = kernel.cluster_blocks == 1 || (is_for_hopper && device.processors.has_clusters &&
                                                      fits_cluster(kernel.function, kernel.cluster_blocks,
                                                                   kernel.threads, kernel.shared_bytes));
  return can_run ? new RowPath(device, kernel, is_resident) : nullptr;
}

template <class Rows>
RowKernel row_kernel() {
  constexpr int job_bytes = Rows::cluster_blocks > 1 ? sizeof(SharedJob<Rows>) : 0;
  return {reinterpret_cast<const void*>(&serve_rows<Rows>),
          Rows::threads,
          shared_job_offset<Rows> + job_bytes,
          RowLayout::of<Rows>(Rows::tile_rows),
          Rows::cluster_blocks,
          make_row_path};
}

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
