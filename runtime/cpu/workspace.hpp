#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "runtime/cpu/layout.hpp"
#include "runtime/cpu/processor.hpp"
#include "runtime/cpu/room.hpp"
#include "runtime/cpu/threads.hpp"
#include "runtime/error.hpp"
#include "runtime/sizes.hpp"

namespace onnx2cpp_runtime {

struct CpuOptions {
  int threads = 1;               ///< Large kernels are split over this many, of which the caller is one.
  std::string weights{};         ///< The side file's path, if the header has one. Empty: its bare name.
  std::uint64_t seed = 0;        ///< Of random operators. Sessions with one seed draw the same numbers.
  std::string cores{};           ///< To which the other threads are pinned, as in "2,4-6". Empty: any.
  std::size_t state_length = 0;  ///< The longest that `reserve` expects a growing state to be before a call.
};

// By itself, so that a call with a Frame finds only the functions of its own instruction set.
namespace frames {
/// What the kernels of one call work in.
struct Frame {
  const unsigned char* weights;
  unsigned char* arena;
  unsigned char* scratch;  ///< `scratch_bytes` for each thread: the tiles of a kernel's local values.
  std::size_t scratch_bytes;
  Pool* pool;  ///< Null for one thread.
};
}  // namespace frames
using frames::Frame;

/// A session's memory. It only grows.
class Workspace {
 public:
  ONNX2CPP_TAGGED Workspace(const unsigned char* weights, int threads, const char* cores, std::uint64_t seed)
      : weights_(weights), threads_(threads, cores), random_state_{seed, 0} {
    processor::has(processor::is_known);  // So that no call has to ask.
  }
  ONNX2CPP_TAGGED Workspace(Workspace&& other) noexcept
      : weights_(other.weights_),
        threads_(static_cast<Threads&&>(other.threads_)),
        random_state_{other.random_state_[0], other.random_state_[1]} {
    swap_memory(other);
  }
  ONNX2CPP_TAGGED Workspace& operator=(Workspace&& other) noexcept {
    weights_ = other.weights_;
    threads_ = static_cast<Threads&&>(other.threads_);
    random_state_[0] = other.random_state_[0];
    random_state_[1] = other.random_state_[1];
    swap_memory(other);
    return *this;
  }
  ONNX2CPP_TAGGED ~Workspace() { delete[] elastic_; }

  ONNX2CPP_TAGGED Frame frame(std::size_t arena_bytes, std::size_t scratch_bytes) {
    const std::size_t bytes = arena_bytes + size::extent(size::mul<std::int64_t>(
                                                static_cast<std::int64_t>(scratch_bytes), threads_.count()));
    grow(memory_, bytes);
    return {weights_, memory_.data(), memory_.data() + arena_bytes, scratch_bytes, threads_.pool()};
  }

  ONNX2CPP_TAGGED void use_weights(const unsigned char* weights) { weights_ = weights; }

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
    grow(elastic_[slot], padded(size::extent(bytes)));
  }

  ONNX2CPP_TAGGED unsigned char* elastic(std::size_t slot) const { return elastic_[slot].data(); }

  /// Counts a call that draws random numbers.
  ONNX2CPP_TAGGED const std::uint64_t* begin_draws() {
    ++random_state_[1];
    return random_state_;
  }

 private:
  ONNX2CPP_TAGGED static std::size_t padded(std::size_t bytes) { return bytes / 256 * 256 + 256; }

  // What grows by little, in a loop or from call to call, would otherwise move every time.
  ONNX2CPP_TAGGED static void grow(Room& room, std::size_t needed) {
    const std::size_t ample = room.capacity() + room.capacity() / 4;
    if (needed > room.capacity()) room.reserve(needed > ample ? needed : ample);
  }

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
  Threads threads_;
  Room memory_;
  Room* elastic_ = nullptr;
  std::size_t elastic_count_ = 0;
  std::uint64_t random_state_[2];  ///< The seed, and the number of calls that have begun.
};

inline namespace ONNX2CPP_TARGET {

/// Memory is reused for other types. This keeps the compiler from moving an access past the change.
ONNX2CPP_INLINE void reuse_memory() { asm volatile("" ::: "memory"); }

/// A pointer that may lie outside its array, from which only elements inside will be reached.
template <class T>
ONNX2CPP_INLINE T* shifted(T* pointer, std::int64_t elements) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic may not leave the array
  return reinterpret_cast<T*>(reinterpret_cast<std::uintptr_t>(pointer) +
                              static_cast<std::uintptr_t>(elements) * sizeof(T));
}

/// The body is copied: then the compiler knows that no store changes the pointers in it.
template <std::int64_t TileRows, class Body>
void run_tiles(const void* shared, std::int64_t first, std::int64_t end, unsigned char* scratch) {
  const Body body = *static_cast<const Body*>(shared);
  for (; first < end; first += TileRows) {
    reuse_memory();
    body(first, end - first < TileRows ? end - first : TileRows, scratch);
  }
}

/// Whether other threads can and should help with so many multiply-adds.
ONNX2CPP_INLINE bool is_worth_sharing(const Frame& frame, double work) {
  return frame.pool != nullptr && work >= layout::least_shared_work && frame.pool->is_free();
}

/// Calls `body(first, count, scratch)` for each tile of rows. `work` is about the multiply-adds of one row.
///
/// Results are the same for any number of threads, since they take whole tiles. Where results don't depend on
/// the tiles, FewestDivided or more rows are cut anew, so that each thread gets as many.
template <std::int64_t TileRows, std::int64_t FewestDivided = 0, class Body>
ONNX2CPP_INLINE void for_tiles(const Frame& frame, std::int64_t rows, double work, const Body& body) {
  if (rows < (FewestDivided > 0 ? FewestDivided : TileRows + 1) ||
      !is_worth_sharing(frame, work * static_cast<double>(rows)))
    return run_tiles<TileRows, Body>(&body, 0, rows, frame.scratch);
  std::int64_t step = TileRows;
  if constexpr (FewestDivided > 0) {
    const std::int64_t threads = frame.pool->size();
    const std::int64_t tiles = ((rows - 1) / (threads * TileRows) + 1) * threads;
    const std::int64_t even =
        ((rows - 1) / (tiles * layout::fewest_block_rows) + 1) * layout::fewest_block_rows;
    step = even > TileRows ? TileRows : even < FewestDivided / 2 ? FewestDivided / 2 : even;
  }
  frame.pool->run({run_tiles<TileRows, Body>, &body, rows, step, frame.scratch, frame.scratch_bytes},
                  work * static_cast<double>(rows));
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
