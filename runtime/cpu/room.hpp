#pragma once

#include <cstddef>
#include <new>

#include "runtime/error.hpp"

namespace onnx2cpp_runtime {

#if defined(__linux__) && (defined(__x86_64__) || defined(__aarch64__))
// Under a name of its own, so that the header brings none of the system's macros.
int advise_memory(void* start, std::size_t bytes, int advice) noexcept __asm__("madvise");
#else
inline int advise_memory(void* /*start*/, std::size_t /*bytes*/, int /*advice*/) noexcept { return 0; }
#endif

/// A block of memory that only grows, and loses its contents when it does.
class Room {
 public:
  ONNX2CPP_TAGGED Room() {}
  Room(const Room&) = delete;
  Room& operator=(const Room&) = delete;
  ONNX2CPP_TAGGED ~Room() { release(); }

  ONNX2CPP_TAGGED unsigned char* data() const { return memory_; }
  ONNX2CPP_TAGGED std::size_t capacity() const { return capacity_; }

  ONNX2CPP_TAGGED void reserve(std::size_t bytes) {
    if (bytes > capacity_) grow(bytes);
  }

  ONNX2CPP_TAGGED void swap(Room& other) noexcept {
    unsigned char* const memory = memory_;
    const std::size_t capacity = capacity_;
    memory_ = other.memory_;
    capacity_ = other.capacity_;
    other.memory_ = memory;
    other.capacity_ = capacity;
  }

 private:
  static constexpr std::size_t huge_page = 2 << 20;

  ONNX2CPP_TAGGED static std::size_t alignment_of(std::size_t bytes) {
    return bytes < 4 * huge_page ? 64 : huge_page;
  }
  ONNX2CPP_TAGGED void release() { ::operator delete (memory_, std::align_val_t{alignment_of(capacity_)}); }

  // Every page is touched now, so that no later call meets a page fault.
  ONNX2CPP_TAGGED __attribute__((noinline)) void grow(std::size_t bytes) {
    constexpr std::size_t page = 4096;
    constexpr int use_huge_pages = 14;
    bytes = (bytes + alignment_of(bytes) - 1) / alignment_of(bytes) * alignment_of(bytes);
    const std::size_t alignment = alignment_of(bytes);
    auto* memory =
        static_cast<unsigned char*>(::operator new (bytes, std::align_val_t{alignment}, std::nothrow));
    if (memory == nullptr) fail("out of memory for a call of this size");
    release();
    memory_ = memory;
    capacity_ = bytes;
    if (alignment == huge_page) advise_memory(memory, bytes, use_huge_pages);
    for (std::size_t offset = 0; offset < bytes; offset += page)
      static_cast<volatile unsigned char*>(memory)[offset] = 0;
  }

  unsigned char* memory_ = nullptr;
  std::size_t capacity_ = 0;
};

}  // namespace onnx2cpp_runtime
