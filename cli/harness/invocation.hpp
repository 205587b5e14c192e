#pragma once

#include <algorithm>
#include <chrono>

#include "cli/harness/loaded_model.hpp"
#include "cli/harness/plan.hpp"
#include "cli/harness/session_options.hpp"

namespace onnx2cpp::harness {

using Shape = std::vector<std::uint64_t>;

inline std::string text_of(const Shape& shape) {
  std::string text;
  for (const std::uint64_t extent : shape) text += (text.empty() ? "" : ", ") + std::to_string(extent);
  return "[" + text + "]";
}

/// A call with its buffers. Each output is followed by bytes that must stay as they are.
class Invocation {
 public:
  Invocation(LoadedModel& model, const PlannedCall& call)
      : model_(model), call_(call), dims_(call.dims.begin(), call.dims.end()) {
    for (const std::string& input : call.inputs) inputs_.push_back(input.data());
    for (const std::uint64_t position : call.absent) inputs_.at(position) = nullptr;
    if (call.is_demap) std::memcpy(&scale_, inputs_.at(2), sizeof scale_);
    for (const Output& output : call.outputs) {
      std::vector<std::size_t> bound(output.expected_shape.begin(), output.expected_shape.end());
      bound.resize(output.counts.size());
      if (!call.is_demap) model.output_shape(bounds_.size(), dims_.data(), bound.data());
      auto bits = static_cast<std::size_t>(output.bits);
      for (const std::size_t extent : bound) {
        if (__builtin_mul_overflow(bits, extent, &bits)) throw std::runtime_error("an output is too large");
      }
      buffers_.emplace_back(bits / 8 + (bits % 8 != 0 ? 1 : 0) + guard_size, filler);
      bounds_.emplace_back(bound.begin(), bound.end());
      counts_.resize(counts_.size() + bound.size());
    }
    for (std::string& buffer : buffers_) outputs_.push_back(buffer.data());
    model.reset();
  }

  void run() {
    if (call_.is_demap) return model_.demap(dims_[0], inputs_[0], inputs_[1], outputs_[0], scale_);
    if (call_.starts_anew) model_.reset();
    model_.run(dims_.data(), inputs_.data(), outputs_.data(), counts_.data());
  }

  /// For `enqueue`. `copy` gives a device's copy of some bytes.
  void move_to_device(void* (*copy)(const void* bytes, std::size_t size)) {
    for (std::size_t input = 0; input < inputs_.size(); ++input) {
      if (inputs_[input] != nullptr) inputs_[input] = copy(inputs_[input], call_.inputs[input].size());
    }
    for (std::size_t output = 0; output < outputs_.size(); ++output)
      outputs_[output] = copy(outputs_[output], buffers_[output].size());
    device_counts_ = static_cast<std::size_t*>(copy(counts_.data(), counts_.size() * sizeof(std::size_t)));
  }

  void enqueue(void* stream) {
    if (call_.is_demap)
      return model_.enqueue_demap(stream, dims_[0], inputs_[0], inputs_[1], outputs_[0], scale_);
    model_.enqueue(stream, dims_.data(), inputs_.data(), outputs_.data(), device_counts_);
  }

  const char* data(std::size_t output) const { return buffers_[output].data(); }

  /// What is wrong with an output apart from its values; empty if nothing is.
  std::string fault(std::size_t position) const {
    const Output& output = call_.outputs[position];
    const Shape shape = true_shape(position);
    if (shape != output.expected_shape)
      return "its shape is " + text_of(shape) + ", not " + text_of(output.expected_shape);
    const std::string& buffer = buffers_[position];
    const std::size_t size = buffer.size() - guard_size;
    const bool fits =
        output.expected.size() <= size && buffer.find_first_not_of(filler, size) == std::string::npos;
    return fits ? "" : "bytes past its end were written";
  }

  /// The call, as if it had expected just what it got.
  PlannedCall with_results() const {
    PlannedCall results{call_.label, call_.is_demap, call_.dims, {}, {}, call_.outputs};
    for (std::size_t position = 0; position < results.outputs.size(); ++position) {
      Output& output = results.outputs[position];
      output.expected_shape = true_shape(position);
      auto bits = static_cast<std::size_t>(output.bits);
      for (const std::uint64_t extent : output.expected_shape) bits *= extent;
      output.expected = buffers_[position].substr(0, (bits + 7) / 8);
    }
    return results;
  }

 private:
  Shape true_shape(std::size_t position) const {
    const std::vector<std::int64_t>& counts = call_.outputs[position].counts;
    Shape shape = bounds_[position];
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (counts[axis] >= 0) shape[axis] = counts_[static_cast<std::size_t>(counts[axis])];
    }
    return shape;
  }

  static constexpr std::size_t guard_size = 256;
  static constexpr char filler = '\x7b';  // A huge number in every type.

  LoadedModel& model_;
  const PlannedCall& call_;
  float scale_ = 0;
  std::vector<std::size_t> dims_;
  std::vector<std::size_t> counts_;
  std::size_t* device_counts_ = nullptr;
  std::vector<Shape> bounds_;
  std::vector<std::string> buffers_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
};

/// Sorted microseconds of single calls: as many as fit the time, but never fewer than `least`.
inline std::vector<double> time_calls(Invocation& invocation, double seconds, std::size_t least) {
  using Clock = std::chrono::steady_clock;
  constexpr std::size_t most = 1'000'000;
  std::vector<double> times;
  for (double total = 0; times.size() < least || (times.size() < most && total < seconds * 1e6);
       total += times.back()) {
    const auto start = Clock::now();
    invocation.run();
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  return times;
}

inline void refuse_idle_options(const std::string& options, const Plan& plan) {
  if (const std::string cause = idle_option(options, plan.device != 0); !cause.empty()) throw Failure(cause);
}

/// A time must not pass for another mode's. Results are the same in all.
inline void check_launch(const LoadedModel& model, const std::string& options, Task task) {
  const std::string wanted = value_of(options, "launch");
  const bool is_timed = task != Task::verify && task != Task::trace;
  if (!is_timed || wanted.empty() || wanted == model.launch()) return;
  throw Failure("launch=" + wanted + " would time " + model.launch() + ": " + model.launch_reason());
}

/// Of a session. `weights` is relative to the folder, or empty.
inline std::string options_for(const Plan& plan, const std::string& folder, const std::string& weights,
                               const std::string& more_options) {
  std::string options = weights.empty() ? "" : "weights=" + folder + weights;
  for (const std::string& more : {plan.session_options, more_options}) {
    if (!more.empty()) options += (options.empty() ? "" : ",") + more;
  }
  refuse_idle_options(options, plan);
  return options;
}

}  // namespace onnx2cpp::harness
