#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "runtime/cuda/mailbox.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// A row kernel's ports as the host sees them. See RowPorts.
struct RowLayout {
  int tile_rows;  ///< The fewest rows that keep a block busy.
  int span_rows;
  int dims;
  int inputs;
  int ports;
  int row_bytes[max_request_fields];

  template <class Ports>
  static constexpr RowLayout of(int tile_rows) {
    RowLayout layout{tile_rows, Ports::span_rows, Ports::dims, Ports::inputs, Ports::ports, {}};
    for (int port = 0; port < Ports::ports; ++port) layout.row_bytes[port] = Ports::row_bytes(port);
    return layout;
  }

  constexpr int bytes_per_row(int first_port, int end_port) const {
    int bytes = 0;
    for (int port = first_port; port < end_port; ++port) bytes += row_bytes[port];
    return bytes;
  }

  constexpr bool reads_only_rows() const {
    for (int port = 0; port < inputs; ++port) {
      if (row_bytes[port] == 0) return false;
    }
    return true;
  }
};

/// Memory that both sides address.
struct SharedAddress {
  Byte* host;
  Byte* device;
};

/// Staged calls are cut into chunks of this size, so that the host copies one while the GPU computes another.
constexpr std::int64_t row_chunk_bytes = std::int64_t{256} << 10;

/// The data of one call to a row kernel. Ports that the GPU can't reach pass through a staging area with room
/// for two chunks.
class RowTransfer {
 public:
  /// `ports` holds the caller's pointers, with a null device address where they must be staged.
  RowTransfer(const RowLayout& layout, std::int64_t rows, const SharedAddress* ports, SharedAddress staging)
      : layout_(layout),
        rows_(rows),
        chunk_rows_(chunk_rows(layout, rows)),
        ports_(ports),
        staging_(staging) {}

  static std::int64_t chunk_rows(const RowLayout& layout, std::int64_t rows) {
    const std::int64_t bytes = layout.bytes_per_row(0, layout.ports);
    if (rows <= layout.span_rows || rows * bytes <= row_chunk_bytes) return rows;
    return lesser(rows, padded(row_chunk_bytes / bytes + 1, layout.span_rows));
  }

  static std::size_t staging_bytes(const RowLayout& layout, std::int64_t rows) {
    return RowTransfer(layout, rows, nullptr, {}).area_offset(layout.ports);
  }

  const RowLayout& layout() const { return layout_; }
  std::int64_t rows() const { return rows_; }
  std::int64_t chunk_rows() const { return chunk_rows_; }
  Byte* caller_row(int port, std::int64_t row) const {
    return ports_[port].host + row * layout_.row_bytes[port];
  }

  bool in_place() const {
    for (int port = 0; port < layout_.ports; ++port) {
      if (is_staged(port)) return false;
    }
    return true;
  }

  /// Selects the chunk that starts at a row, and points a request at it.
  void select_chunk(std::int64_t first, Request& request) {
    select_chunk(first);
    for (int port = 0; port < layout_.ports; ++port) {
      request.fields[layout_.dims + port] =
          is_staged(port) ? reinterpret_cast<std::int64_t>(staging_.device) + origins_[port]
                          : reinterpret_cast<std::int64_t>(ports_[port].device);
    }
  }

  void select_chunk(std::int64_t first) {
    const std::int64_t skipped = first == 0 ? 0 : first - first / chunk_rows_ % 2 * chunk_rows_;
    for (int port = 0; port < layout_.ports; ++port) {
      origins_[port] = static_cast<std::int64_t>(area_offset(port)) - skipped * layout_.row_bytes[port];
    }
  }

  /// Both take rows of the selected chunk.
  void stage_inputs(std::int64_t first, std::int64_t count) const {
    for (int port = 0; port < layout_.inputs; ++port) {
      if (is_staged(port))
        std::memcpy(staged_row(port, first), caller_row(port, first), bytes_of(port, count));
    }
  }

  void unstage_outputs(std::int64_t first, std::int64_t count) const {
    for (int port = layout_.inputs; port < layout_.ports; ++port) {
      if (is_staged(port))
        std::memcpy(caller_row(port, first), staged_row(port, first), bytes_of(port, count));
    }
  }

 private:
  bool is_staged(int port) const { return ports_[port].device == nullptr && layout_.row_bytes[port] != 0; }
  std::size_t bytes_of(int port, std::int64_t rows) const {
    return static_cast<std::size_t>(rows * layout_.row_bytes[port]);
  }
  Byte* staged_row(int port, std::int64_t row) const {
    return staging_.host + (origins_[port] + row * layout_.row_bytes[port]);
  }
  std::size_t area_offset(int port) const {
    std::size_t offset = 0;
    for (int earlier = 0; earlier < port; ++earlier) {
      offset += padded(bytes_of(earlier, lesser(rows_, 2 * chunk_rows_)), 256);
    }
    return offset;
  }

  const RowLayout& layout_;
  std::int64_t rows_;
  std::int64_t chunk_rows_;
  const SharedAddress* ports_;
  SharedAddress staging_;
  std::int64_t origins_[max_request_fields] = {};  ///< Where row 0 would be, from the staging area's start.
};

/// Waits until each block's flag has its value, and passes on each run of blocks that have finished. Blocks
/// end at nearly the same time, so the cache misses of their flags can overlap, and those of their outputs.
template <class FlagOf, class ValueOf, class Wait, class Take>
void collect_in_runs(int blocks, FlagOf flag_of, ValueOf value_of, Wait wait, Take take) {
  const auto has_finished = [&](int block) { return load_acquire(flag_of(block)) == value_of(block); };
  for (int first = 0, end = 0; first < blocks; first = end) {
    while (!has_finished(first)) wait(first);
    for (int block = first + 1; block < blocks; ++block) __builtin_prefetch(flag_of(block));
    for (end = first + 1; end < blocks && has_finished(end);) ++end;
    take(first, end);
  }
}

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
