#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>

#include "runtime/error.hpp"
#include "runtime/sizes.hpp"

namespace onnx2cpp_runtime {

#if defined(__linux__) && (defined(__x86_64__) || defined(__aarch64__))
// Under a name of its own, so that the header brings none of the system's macros.
int advise_memory(void* start, std::size_t bytes, int advice) noexcept __asm__("madvise");
#else
inline int advise_memory(void* /*start*/, std::size_t /*bytes*/, int /*advice*/) noexcept { return 0; }
#endif

struct CpuOptions {
  int threads = 1;        ///< Large kernels are split over this many, where the code is compiled with OpenMP.
  std::string weights{};  ///< The side file's path, if the header has one. Empty: its bare name.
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
  ONNX2CPP_TAGGED Workspace(const unsigned char* weights, int threads)
      : weights_(weights), threads_(threads) {
    if (threads < 1 || threads > most_threads) fail("Options::threads must be from 1 to 1024");
  }
  ONNX2CPP_TAGGED Workspace(Workspace&& other) noexcept : weights_(other.weights_), threads_(other.threads_) {
    swap_memory(other);
  }
  ONNX2CPP_TAGGED Workspace& operator=(Workspace&& other) noexcept {
    weights_ = other.weights_;
    threads_ = other.threads_;
    swap_memory(other);
    return *this;
  }
  ONNX2CPP_TAGGED ~Workspace() { std::free(memory_); }

  ONNX2CPP_TAGGED Frame frame(std::size_t arena_bytes, std::size_t scratch_bytes) {
    const std::size_t bytes = arena_bytes + size::extent(size::mul<std::int64_t>(
                                                static_cast<std::int64_t>(scratch_bytes), threads_));
    if (bytes > capacity_) grow(bytes);
    return {weights_, memory_, memory_ + arena_bytes, scratch_bytes, threads_};
  }

 private:
  static constexpr int most_threads = 1024;

  // Every page is touched now, so that no later call meets a page fault.
  ONNX2CPP_TAGGED __attribute__((noinline)) void grow(std::size_t bytes) {
    constexpr std::size_t page = 4096;
    constexpr std::size_t huge_page = 2 << 20;
    constexpr int use_huge_pages = 14;
    const std::size_t alignment = bytes < 4 * huge_page ? 64 : huge_page;
    bytes = (bytes + alignment - 1) / alignment * alignment;
    auto* memory = static_cast<unsigned char*>(std::aligned_alloc(alignment, bytes));
    if (memory == nullptr) fail("out of memory for a call of this size");
    if (alignment == huge_page) advise_memory(memory, bytes, use_huge_pages);
    for (std::size_t offset = 0; offset < bytes; offset += page)
      static_cast<volatile unsigned char*>(memory)[offset] = 0;
    std::free(memory_);
    memory_ = memory;
    capacity_ = bytes;
  }

  ONNX2CPP_TAGGED void swap_memory(Workspace& other) noexcept {
    unsigned char* const memory = memory_;
    const std::size_t capacity = capacity_;
    memory_ = other.memory_;
    capacity_ = other.capacity_;
    other.memory_ = memory;
    other.capacity_ = capacity;
  }

  const unsigned char* weights_;
  int threads_;
  unsigned char* memory_ = nullptr;
  std::size_t capacity_ = 0;
};

inline namespace ONNX2CPP_TARGET {

/// Memory is reused for other types. This keeps the compiler from moving an access past the change.
ONNX2CPP_INLINE void reuse_memory() { asm volatile("" ::: "memory"); }

/// A copy of an input that an output is about to overwrite.
template <class T>
const T* set_aside(const T* input, std::size_t bytes, unsigned char* copy) {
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
