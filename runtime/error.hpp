#pragma once

#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "runtime/config.hpp"

namespace onnx2cpp_runtime {

class Error : public std::runtime_error {
 public:
  ONNX2CPP_TAGGED explicit Error(const char* message) : std::runtime_error(message) {}
};

inline namespace ONNX2CPP_TARGET {

[[noreturn]] __attribute__((noinline, cold)) inline void fail(const char* message) {
#if defined(__cpp_exceptions)
  throw Error(message);
#else
  std::fprintf(stderr, "%s\n", message);
  std::abort();
#endif
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
