#pragma once

#include <cstdio>
#include <cstring>

#include "runtime/error.hpp"
#include "runtime/state/layout.hpp"

namespace onnx2cpp_runtime {

/// One tensor that a session keeps. Until a call or `write` has given it values, it is blank: zeros of
/// whatever shape the next call wants.
class StateTensor {
 public:
  ONNX2CPP_TAGGED StateTensor() {}
  StateTensor(const StateTensor&) = delete;
  StateTensor& operator=(const StateTensor&) = delete;
  ONNX2CPP_TAGGED ~StateTensor() {
    for (const Side& side : sides_) release(side.data);
  }

  ONNX2CPP_TAGGED void open(const StateInfo& info, const StateMemory& memory) {
    info_ = &info;
    memory_ = &memory;
    clear();
  }

  ONNX2CPP_TAGGED const std::size_t* shape() const { return shape_; }

  /// Raises the dimensions from `first` on to its own extents; with `is_exact`, sets them.
  ONNX2CPP_TAGGED void report_dims(std::int64_t* dims, std::size_t first, bool is_exact) const {
    for (std::size_t axis = 0; axis < info_->rank && !is_blank_; ++axis) {
      const std::int64_t dim = ~info_->extents[axis];
      const auto extent = static_cast<std::int64_t>(shape_[axis]);
      if (dim >= static_cast<std::int64_t>(first) && (is_exact || extent > dims[dim])) dims[dim] = extent;
    }
  }

  /// Makes room for a call, and tells whether that leaves the tensor where it is.
  ONNX2CPP_TAGGED bool reserve(const std::int64_t* dims, const std::size_t* next) {
    std::size_t before[most_state_axes];
    shape_for(dims, before);
    const bool stays =
        info_->update != StateUpdate::anew || (memory_->keeps_addresses && are_equal(before, next));
    const std::size_t bytes = bytes_of(before) > bytes_of(next) ? bytes_of(before) : bytes_of(next);
    grow(sides_[0], bytes, is_blank_ ? 0 : bytes_of(shape_));
    if (!stays) grow(sides_[1], bytes, 0);
    return stays;
  }

  ONNX2CPP_TAGGED void begin(const std::int64_t* dims, const std::size_t* next, void** ports) {
    std::size_t before[most_state_axes];
    shape_for(dims, before);
    if (!is_blank_ && !are_equal(before, shape_))
      refuse("has another shape than this call needs; reset() first");
    stays_ = reserve(dims, next);
    if (is_blank_) copy(sides_[0].data, nullptr, bytes_of(before));
    ports[info_->input_port] = sides_[0].data;
    ports[info_->output_port] =
        sides_[stays_ ? 0 : 1].data + (info_->update == StateUpdate::appended ? bytes_of(before) : 0);
  }

  /// The call that has begun will be replayed, without the host.
  ONNX2CPP_TAGGED void pin() {
    if (!stays_ || info_->update == StateUpdate::appended)
      refuse("changes its size, so enqueue can't be captured");
    is_pinned_ = true;
  }

  ONNX2CPP_TAGGED void commit(const std::size_t* next) {
    set_shape(next);
    if (stays_) return;
    const Side written = sides_[1];
    sides_[1] = sides_[0];
    sides_[0] = written;
  }

  ONNX2CPP_TAGGED void clear() {
    if (is_pinned_) return copy(sides_[0].data, nullptr, sides_[0].bytes);
    is_blank_ = true;
    for (std::size_t axis = 0; axis < info_->rank; ++axis)
      shape_[axis] = info_->extents[axis] < 0 ? 0 : static_cast<std::size_t>(info_->extents[axis]);
  }

  ONNX2CPP_TAGGED void read(void* data) const {
    const std::size_t bytes = bytes_of(shape_);
    if (bytes == 0) return;
    if (is_blank_) return void(std::memset(data, 0, bytes));
    if (info_->update != StateUpdate::appended) return copy(data, sides_[0].data, bytes);
    const Scratch stored(bytes);
    copy(stored.data, sides_[0].data, bytes);
    transpose(static_cast<unsigned char*>(data), stored.data, shape_[info_->growing_axis], outer_elements(),
              bytes);
  }

  ONNX2CPP_TAGGED void write(const std::size_t* shape, const void* data) {
    for (std::size_t axis = 0; axis < info_->rank; ++axis) {
      const bool is_fixed = info_->extents[axis] >= 0;
      if (is_fixed ? shape[axis] != static_cast<std::size_t>(info_->extents[axis])
                   : is_pinned_ && shape[axis] != shape_[axis])
        refuse("can't have that shape");
    }
    const std::size_t bytes = bytes_of(shape);
    if (bytes != 0 && data == nullptr) refuse("can't be written from a null pointer");
    const Scratch stored(info_->update == StateUpdate::appended ? bytes : 0);
    grow(sides_[0], bytes, 0);
    set_shape(shape);
    if (stored.data != nullptr)
      transpose(stored.data, static_cast<const unsigned char*>(data), outer_elements(),
                shape[info_->growing_axis], bytes);
    copy(sides_[0].data, stored.data != nullptr ? stored.data : data, bytes);
  }

 private:
  struct Side {
    unsigned char* data;
    std::size_t bytes;
  };
  struct Scratch {
    ONNX2CPP_TAGGED explicit Scratch(std::size_t bytes)
        : data(bytes != 0 ? new unsigned char[bytes] : nullptr) {}
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;
    ONNX2CPP_TAGGED ~Scratch() { delete[] data; }

    unsigned char* data;
  };

  [[noreturn]] ONNX2CPP_TAGGED void refuse(const char* cause) const {
    char message[400];
    std::snprintf(message, sizeof message, "the state '%.200s' %.100s", info_->name, cause);
    fail(message);
  }

  ONNX2CPP_TAGGED void shape_for(const std::int64_t* dims, std::size_t* shape) const {
    for (std::size_t axis = 0; axis < info_->rank; ++axis) {
      const std::int64_t extent = info_->extents[axis];
      shape[axis] = static_cast<std::size_t>(extent < 0 ? dims[~extent] : extent);
    }
  }
  ONNX2CPP_TAGGED void set_shape(const std::size_t* shape) {
    for (std::size_t axis = 0; axis < info_->rank; ++axis) shape_[axis] = shape[axis];
    is_blank_ = false;
  }
  ONNX2CPP_TAGGED bool are_equal(const std::size_t* first, const std::size_t* second) const {
    return std::memcmp(first, second, info_->rank * sizeof *first) == 0;
  }
  ONNX2CPP_TAGGED std::size_t bytes_of(const std::size_t* shape) const {
    std::size_t bytes = info_->element_bytes;
    for (std::size_t axis = 0; axis < info_->rank; ++axis) {
      if (__builtin_mul_overflow(bytes, shape[axis], &bytes) || bytes > SIZE_MAX / 4)
        refuse("would be too large");
    }
    return bytes;
  }
  ONNX2CPP_TAGGED std::size_t outer_elements() const {
    std::size_t count = 1;
    for (std::size_t axis = 0; axis < info_->growing_axis; ++axis) count *= shape_[axis];
    return count;
  }

  /// From [rows][columns] to [columns][rows], in blocks that make up the bytes.
  ONNX2CPP_TAGGED static void transpose(unsigned char* target, const unsigned char* source, std::size_t rows,
                                        std::size_t columns, std::size_t bytes) {
    const std::size_t block = bytes / rows / columns;
    for (std::size_t next = 0; next < rows * columns; ++next)
      std::memcpy(target + (next % columns * rows + next / columns) * block, source + next * block, block);
  }

  ONNX2CPP_TAGGED void copy(void* target, const void* source, std::size_t bytes) const {
    if (bytes != 0) memory_->copy(memory_->device, target, source, bytes);
  }
  ONNX2CPP_TAGGED void release(unsigned char* data) const {
    if (data != nullptr && memory_->release != nullptr) memory_->release(data);
  }
  ONNX2CPP_TAGGED void grow(Side& side, std::size_t bytes, std::size_t kept_bytes) {
    if (bytes <= side.bytes) return;
    if (is_pinned_) refuse("can't grow, since a captured graph uses its memory");
    if (bytes < 2 * side.bytes) bytes = 2 * side.bytes;
    unsigned char* const larger = memory_->allocate(memory_->device, bytes);
    copy(larger, side.data, kept_bytes);
    release(side.data);
    side = {larger, bytes};
  }

  const StateInfo* info_ = nullptr;
  const StateMemory* memory_ = nullptr;
  Side sides_[2] = {};  ///< What holds the values, and where a call writes those that don't stay.
  std::size_t shape_[most_state_axes] = {};
  bool is_blank_ = true;
  bool stays_ = false;
  bool is_pinned_ = false;
};

}  // namespace onnx2cpp_runtime
