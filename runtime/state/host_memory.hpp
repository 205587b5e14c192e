#pragma once

#include <cstring>
#include <new>

#include "runtime/error.hpp"
#include "runtime/state/layout.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

inline StateMemory host_state_memory() {
  const auto allocate = [](void*, std::size_t bytes) {
    void* const memory = ::operator new (bytes, std::align_val_t{64}, std::nothrow);
    if (memory == nullptr) fail("out of memory for the state");
    return static_cast<unsigned char*>(std::memset(memory, 0, bytes));  // So that no call meets a page fault.
  };
  const auto release = [](unsigned char* memory) { ::operator delete (memory, std::align_val_t{64}); };
  const auto copy = [](void*, void* target, const void* source, std::size_t bytes) {
    source != nullptr ? std::memcpy(target, source, bytes) : std::memset(target, 0, bytes);
  };
  return {nullptr, allocate, release, copy, false};
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
