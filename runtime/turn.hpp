#pragma once

#include "runtime/error.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

/// One call's hold on a session. A call that finds the session held fails, and disturbs nothing.
class Turn {
 public:
  explicit Turn(bool& is_busy) : is_busy_(is_busy) {
    if (__atomic_exchange_n(&is_busy_, true, __ATOMIC_ACQUIRE))
      fail("another thread is using this session; give each thread its own");
  }
  ~Turn() { __atomic_store_n(&is_busy_, false, __ATOMIC_RELEASE); }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  bool& is_busy_;
};

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
