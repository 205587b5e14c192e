#pragma once

#include <cstdint>
#include <string>

#include "runtime/owner.hpp"
#include "runtime/swap/seat.hpp"

namespace onnx2cpp_runtime {

/// What --swappable adds to a session. Any thread may load, prepare and switch, also during a call. A file
/// that is refused changes nothing.
class Swapping {
 public:
  /// Calls that begin after this has returned use the file's weights.
  ONNX2CPP_TAGGED void load_weights(const char* path) { seat().load(path); }
  ONNX2CPP_TAGGED void load_weights(const std::string& path) { seat().load(path.c_str()); }

  /// The slow half of `load_weights`. A later load or preparation takes its place.
  ONNX2CPP_TAGGED void prepare_weights(const char* path) { seat().prepare(path); }
  ONNX2CPP_TAGGED void prepare_weights(const std::string& path) { seat().prepare(path.c_str()); }
  /// The other half, which neither allocates nor waits. False if nothing is prepared.
  ONNX2CPP_TAGGED bool switch_weights() { return seat().slots.offer(); }

  /// The checksum of the weights that the latest call used. For the thread that makes the calls.
  ONNX2CPP_TAGGED std::uint64_t weights_id() const { return seat().in_use().checksum; }

 protected:
  ONNX2CPP_TAGGED Swapping(Hub& hub, const char* path) : seat_(Owner::of(new Seat(hub, path))) {}
  ONNX2CPP_TAGGED Swapping(Swapping&&) noexcept = default;
  ONNX2CPP_TAGGED Swapping& operator=(Swapping&&) noexcept = default;
  ONNX2CPP_TAGGED ~Swapping() = default;

  ONNX2CPP_TAGGED Seat& seat() const { return seat_.as<Seat>(); }
  ONNX2CPP_TAGGED const unsigned char* weights_in_use() const { return weights_after(&seat().in_use()); }
  ONNX2CPP_TAGGED void require_weighting() const {
    if (const char* const cause = seat().in_use().no_weighting; *cause != 0) fail(cause);
  }
  /// Before the device that loaders upload to is gone.
  ONNX2CPP_TAGGED void leave_seat() { seat_ = Owner(); }

 private:
  Owner seat_;
};

}  // namespace onnx2cpp_runtime
