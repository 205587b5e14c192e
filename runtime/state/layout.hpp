#pragma once

#include <cstddef>
#include <cstdint>

// What a generated header and a device tell the runtime about the tensors that a session keeps.
namespace onnx2cpp_runtime {

constexpr std::size_t most_state_axes = 32;

enum class StateUpdate {
  anew,      ///< A call writes all of it.
  in_place,  ///< A call reads and changes it where it is.
  appended,  ///< It is stored with its growing axis first, and a call writes only what it adds.
};

struct StateInfo {
  const char* name;
  std::size_t element_bytes;
  std::size_t rank;
  const std::int64_t* extents;  ///< Each is fixed, or ~K for the call's dimension K.
  StateUpdate update;
  std::size_t growing_axis;
  std::size_t input_port;
  std::size_t output_port;
};

/// A call's dimensions are those that it states, and then the state's own.
struct StateLayout {
  const StateInfo* tensors;
  std::size_t count;
  std::size_t stated_dims;
  std::size_t own_dims;
  void (*start)(std::int64_t* dims);  ///< Sets the state's own as a first call has them.
  void (*next_shapes)(const std::int64_t* dims, std::size_t* extents);  ///< One shape after the other.
};

/// The functions return when they are done.
struct StateMemory {
  void* device;
  unsigned char* (*allocate)(void* device, std::size_t bytes);
  void (*release)(unsigned char* memory);  ///< Null where the device does so when it ends.
  void (*copy)(void* device, void* target, const void* source, std::size_t bytes);  ///< No source: zeros.
  /// Whether addresses should stay the same from call to call, at the price of a copy within it.
  bool keeps_addresses;
};

}  // namespace onnx2cpp_runtime
