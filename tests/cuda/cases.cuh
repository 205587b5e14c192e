#pragma once

#include <cstdio>
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "tests/cuda/device_array.cuh"

// Each case runs in a process of its own, since a fault ends CUDA for the whole process.
namespace cases {

inline std::map<std::string, void (*)()>& all() {
  static std::map<std::string, void (*)()> table;
  return table;
}

inline void expect(bool condition, const char* text, int line) {
  if (condition) return;
  std::fprintf(stderr, "line %d: %s is false\n", line, text);
  std::_Exit(1);
}

template <class Function>
bool throws(const std::string& text, Function function) {
  try {
    function();
  } catch (const std::runtime_error& error) {
    std::fprintf(stderr, "it threw: %s\n", error.what());
    return std::string(error.what()).find(text) != std::string::npos;
  }
  return false;
}

template <class Options>
std::vector<Options> all_modes() {
  using Launch = decltype(Options::launch);
  using Memory = decltype(Options::memory);
  std::vector<Options> modes;
  for (const Launch launch : {Launch::stream, Launch::graph, Launch::resident}) {
    for (const Memory memory : {Memory::automatic, Memory::mapped, Memory::copy})
      modes.push_back({launch, memory});
  }
  return modes;
}

/// Calls of operator new so far, in all threads.
std::size_t allocations();

}  // namespace cases

#define EXPECT(...) cases::expect((__VA_ARGS__), #__VA_ARGS__, __LINE__)

#define GPU_CASE(name)                                                                           \
  static void name();                                                                            \
  [[maybe_unused]] static const bool name##_is_listed = (cases::all()[#name] = name) != nullptr; \
  static void name()
