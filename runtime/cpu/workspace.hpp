#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>

#include "runtime/cpu/room.hpp"
#include "runtime/error.hpp"
#include "runtime/sizes.hpp"

namespace onnx2cpp_runtime {

struct CpuOptions {
  int threads = 1;        ///< Large kernels are split over this many, where the code is compiled with OpenMP.
  std::string weights{};  ///< The side file's path, if the header has one. Empty: its bare name.
  std::uint64_t seed = 0;  ///< Of random operators. Sessions with one seed draw the same numbers.
};

/// What the kernels of one call work in.
struct Frame {
  const unsigned char* weights;
  unsigned char* arena;
  unsigned char* scratch;  ///< `scratch_bytes` for each thread: the tiles of a kernel's local values.
  std::size_t scratch_bytes;
  int threads;
};

/// A session's memory. It only grows.
class Workspace {
 public:
  ONNX2CPP_TAGGED Workspace(const unsigned char* weights, int threads, std::uint64_t seed = 0)
      : weights_(weights), threads_(threads), random_state_{seed, 0} {
    if (threads < 1 || threads > most_threads) fail("Options::threads must be from 1 to 1024");
  }
  ONNX2CPP_TAGGED Workspace(Workspace&& other) noexcept
      : weights_(other.weights_),
        threads_(other.threads_),
        random_state_{other.random_state_[0], other.random_state_[1]} {
    swap_memory(other);
  }
  ONNX2CPP_TAGGED Workspace& operator=(Workspace&& other) noexcept {
    weights_ = other.weights_;
    threads_ = other.threads_;
    random_state_[0] = other.random_state_[0];
    random_state_[1] = other.random_state_[1];
    swap_memory(other);
    return *this;
  }
  ONNX2CPP_TAGGED ~Workspace() { delete[] elastic_; }

  ONNX2CPP_TAGGED Frame frame(std::size_t arena_bytes, std::size_t scratch_bytes) {
    const std::size_t bytes = arena_bytes + size::extent(size::mul<std::int64_t>(
                                                static_cast<std::int64_t>(scratch_bytes), threads_));
    memory_.reserve(bytes);
    return {weights_, memory_.data(), memory_.data() + arena_bytes, scratch_bytes, threads_};
  }

  /// Elastic slots hold what data decides the size of. This gives each its bound, unless that is above
  /// `most`.
  ONNX2CPP_TAGGED void open_elastic(const std::size_t* bounds, std::size_t count,
                                    std::size_t most = 1 << 20) {
    if (count > elastic_count_) {
      Room* const rooms = new Room[count];
      for (std::size_t slot = 0; slot < elastic_count_; ++slot) rooms[slot].swap(elastic_[slot]);
      delete[] elastic_;
      elastic_ = rooms;
      elastic_count_ = count;
    }
    for (std::size_t slot = 0; slot < count; ++slot)
      elastic_[slot].reserve(bounds[slot] <= most ? padded(bounds[slot]) : 0);
  }

  /// Before each write of a tenant. Only the first can make the slot grow, when nothing lives in it.
  ONNX2CPP_TAGGED void stretch(std::size_t slot, std::int64_t bytes) {
    Room& room = elastic_[slot];
    const std::size_t needed = padded(size::extent(bytes));
    // A tensor that grows in a loop would otherwise move in every iteration.
    const std::size_t ample = room.capacity() + room.capacity() / 4;
    if (needed > room.capacity()) room.reserve(needed > ample ? needed : ample);
  }

  ONNX2CPP_TAGGED unsigned char* elastic(std::size_t slot) const { return elastic_[slot].data(); }

  /// Counts a call that draws random numbers.
  ONNX2CPP_TAGGED const std::uint64_t* begin_draws() {
    ++random_state_[1];
    return random_state_;
  }

 private:
  static constexpr int most_threads = 1024;

  ONNX2CPP_TAGGED static std::size_t padded(std::size_t bytes) { return bytes / 256 * 256 + 256; }

  ONNX2CPP_TAGGED void swap_memory(Workspace& other) noexcept {
    memory_.swap(other.memory_);
    Room* const rooms = elastic_;
    const std::size_t count = elastic_count_;
    elastic_ = other.elastic_;
    elastic_count_ = other.elastic_count_;
    other.elastic_ = rooms;
    other.elastic_count_ = count;
  }

  const unsigned char* weights_;
  int threads_;
  Room memory_;
  Room* elastic_ = nullptr;
  std::size_t elastic_count_ = 0;
  std::uint64_t random_state_[2];  ///< The seed, and the number of calls that have begun.
};

inline namespace ONNX2CPP_TARGET {

/// Memory is reused for other types. This keeps the compiler from moving an access past the change.
ONNX2CPP_INLINE void reuse_memory() { asm volatile("" ::: "memory"); }

/// A copy of an input that an output is about to overwrite.
template <class T>
__attribute__((noinline)) const T* set_aside(const T* input, std::size_t bytes, unsigned char* copy) {
  if (bytes != 0) std::memcpy(copy, input, bytes);
  return reinterpret_cast<const T*>(copy);
}

/// The body comes by value: then the compiler knows that no store changes the pointers in it.
template <class Body>
void run_tiles(std::int64_t first, std::int64_t end, std::int64_t tile_rows, unsigned char* scratch,
               const Body body) {
  for (; first < end; first += tile_rows) {
    reuse_memory();
    body(first, end - first < tile_rows ? end - first : tile_rows, scratch);
  }
}

/// Calls `body(first, count, scratch)` for each tile of rows. Threads take runs of whole tiles, so the tiles
/// and the results are the same for any number of them. `work` is about the multiply-adds of one row.
template <class Body>
ONNX2CPP_INLINE void for_tiles(const Frame& frame, std::int64_t rows, std::int64_t tile_rows,
                               [[maybe_unused]] double work, const Body& body) {
#if defined(_OPENMP)
  constexpr double least_work_to_split = 2e5;
  if (frame.threads > 1 && rows > tile_rows && work * static_cast<double>(rows) >= least_work_to_split) {
    const std::int64_t share =
        ((rows + tile_rows - 1) / tile_rows + frame.threads - 1) / frame.threads * tile_rows;
#pragma omp parallel for num_threads(frame.threads) schedule(static, 1)
    for (int part = 0; part < frame.threads; ++part) {
      run_tiles(part * share, (part + 1) * share < rows ? (part + 1) * share : rows, tile_rows,
                frame.scratch + part * frame.scratch_bytes, body);
    }
    return;
  }
#endif
  run_tiles(0, rows, tile_rows, frame.scratch, body);
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
