#pragma once

#include "runtime/owner.hpp"
#include "runtime/state/tensor.hpp"
#include "runtime/turn.hpp"

namespace onnx2cpp_runtime {

/// All the tensors that a session keeps. Only a call that succeeds is committed.
class State {
 public:
  ONNX2CPP_TAGGED State(const StateLayout& layout, const StateMemory& memory, std::size_t expected_length)
      : layout_(layout),
        memory_(memory),
        expected_length_(expected_length),
        tensors_(new StateTensor[layout.count]) {
    for (std::size_t next = 0; next < layout.count; ++next)
      tensors_[next].open(layout.tensors[next], memory_);
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ONNX2CPP_TAGGED ~State() { delete[] tensors_; }

  ONNX2CPP_TAGGED std::size_t count() const { return layout_.count; }
  ONNX2CPP_TAGGED std::size_t rank(std::size_t position) const { return layout_.tensors[position].rank; }
  ONNX2CPP_TAGGED StateTensor& at(std::size_t position) const {
    if (position >= layout_.count) fail("the model has no state at that position");
    return tensors_[position];
  }

  /// Sets the state's own dimensions to the largest that are expected. `shapes` is room for those after a
  /// call.
  ONNX2CPP_TAGGED void reserve(std::int64_t* dims, std::size_t* shapes) {
    layout_.start(dims);
    for (std::size_t dim = layout_.stated_dims; dim < layout_.stated_dims + layout_.own_dims; ++dim) {
      if (dims[dim] == 0) dims[dim] = static_cast<std::int64_t>(expected_length_);
    }
    complete(dims, false, shapes);
    for (std::size_t next = 0; next < count(); shapes += rank(next++)) tensors_[next].reserve(dims, shapes);
  }

  /// Sets the state's own dimensions and ports, and the shapes that `commit` will need.
  ONNX2CPP_TAGGED void begin(std::int64_t* dims, void** ports, std::size_t* shapes) {
    layout_.start(dims);
    complete(dims, true, shapes);
    for (std::size_t next = 0; next < count(); shapes += rank(next++))
      tensors_[next].begin(dims, shapes, ports);
  }

  ONNX2CPP_TAGGED void pin() {
    for (std::size_t next = 0; next < count(); ++next) tensors_[next].pin();
  }

  ONNX2CPP_TAGGED void commit(const std::size_t* shapes) {
    for (std::size_t next = 0; next < count(); shapes += rank(next++)) tensors_[next].commit(shapes);
  }

 private:
  ONNX2CPP_TAGGED void complete(std::int64_t* dims, bool is_exact, std::size_t* shapes) const {
    for (std::size_t next = 0; next < count(); ++next)
      tensors_[next].report_dims(dims, layout_.stated_dims, is_exact);
    layout_.next_shapes(dims, shapes);
  }

  const StateLayout& layout_;
  const StateMemory memory_;
  const std::size_t expected_length_;
  StateTensor* const tensors_;
};

/// What --state adds to a session. A position is one of `states`, and data is in the host's memory.
class Keeping {
 public:
  /// The next call starts from zeros.
  ONNX2CPP_TAGGED void reset() {
    const Turn turn(is_busy_);
    for (std::size_t position = 0; position < state().count(); ++position) state().at(position).clear();
  }

  /// Writes one extent per axis. After a reset, a free axis has 0.
  ONNX2CPP_TAGGED void state_shape(std::size_t position, std::size_t* shape) {
    const Turn turn(is_busy_);
    const std::size_t* const extents = state().at(position).shape();
    for (std::size_t axis = 0; axis < state().rank(position); ++axis) shape[axis] = extents[axis];
  }

  /// As the model's output would hold it.
  ONNX2CPP_TAGGED void read_state(std::size_t position, void* data) {
    const Turn turn(is_busy_);
    state().at(position).read(data);
  }

  ONNX2CPP_TAGGED void write_state(std::size_t position, const std::size_t* shape, const void* data) {
    const Turn turn(is_busy_);
    state().at(position).write(shape, data);
  }

 protected:
  ONNX2CPP_TAGGED Keeping() {}
  ONNX2CPP_TAGGED Keeping(Keeping&&) noexcept = default;
  ONNX2CPP_TAGGED Keeping& operator=(Keeping&&) noexcept = default;
  ONNX2CPP_TAGGED ~Keeping() = default;

  ONNX2CPP_TAGGED void keep(const StateLayout& layout, const StateMemory& memory,
                            std::size_t expected_length) {
    state_ = Owner::of(new State(layout, memory, expected_length));
  }
  ONNX2CPP_TAGGED State& state() const { return state_.as<State>(); }

  bool is_busy_ = false;

 private:
  Owner state_;
};

}  // namespace onnx2cpp_runtime
