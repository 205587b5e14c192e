#pragma once

#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

// The harness is the program that the commands which run a model build beside a model's library. It is C++17
// and needs only the standard library. A plan tells it what to do.
namespace onnx2cpp::harness {

constexpr const char* plan_file = "plan.bin";
constexpr const char* times_file = "times.bin";
constexpr int mismatch_status = 1;
constexpr int failure_status = 2;

enum class Task : std::uint8_t {
  verify,
  trace,  ///< Prints, for each output, its number of mismatches and its error relative to its largest value.
  bench,
  bench_json,
  profile,
  profile_json,
  tune,
};

struct Output {
  std::string name;
  int type = 0;  ///< As ONNX numbers them.
  int bits = 0;
  /// For each axis, the position of the count that gives its true extent, or -1.
  std::vector<std::int64_t> counts;
  std::vector<std::uint64_t> expected_shape;
  std::string expected;
  double relative_tolerance = 0;
  double absolute_tolerance = 0;
  double tolerance_of_largest = 0;  ///< Times the largest expected magnitude; added to the absolute one.
};

struct PlannedCall {
  std::string label;  ///< Under bench_json, JSON members that end in a comma.
  bool is_demap = false;
  std::vector<std::uint64_t> dims;
  std::vector<std::string> inputs;
  std::vector<std::uint64_t> absent;  ///< The positions of inputs that are passed as null.
  std::vector<Output> outputs;
  bool starts_anew = false;  ///< Each time, since its state might grow without end.
};

struct KernelTime {
  std::string label;  ///< Under profile_json, JSON members that end in a comma.
  double flops = 0;   ///< These two are of one start.
  double bytes = 0;
  std::uint64_t is_swept = 0;  ///< Then they are of all starts.
  double us = 0;               ///< These two are measured, for a whole call.
  double starts = 0;
};

struct Timing {
  std::vector<KernelTime> kernels;
  double us = 0;
};

/// One of several builds of a model, which are timed in turn.
struct Entrant {
  std::string name;
  std::string library;  ///< Relative to the program, like the weights.
  std::string weights;
  std::vector<Timing> timings;  ///< For each call.
  std::string fault;            ///< Why it has no times.
};

struct Plan {
  Task task = Task::verify;
  std::vector<PlannedCall> calls;
  std::string name;
  int device = 0;
  std::string session_options;
  std::string weights;  ///< Relative to the program.
  /// For `profile` and `tune`. The others must compute what the first does.
  std::vector<Entrant> entrants;
  std::uint64_t turns = 0;
  std::string identity;  ///< Of the entrants' code and calls.
};

/// Writes values to bytes, or reads them back. The plan is made with its program, so it has no version.
template <bool is_writing>
class Archive {
 public:
  explicit Archive(std::string& bytes) : bytes_(bytes) {}

  void one(Plan& plan) {
    all(plan.task, plan.calls, plan.name, plan.device, plan.session_options, plan.weights, plan.entrants,
        plan.turns, plan.identity);
  }

 private:
  template <class... Values>
  void all(Values&... values) {
    (one(values), ...);
  }
  void one(PlannedCall& call) {
    all(call.label, call.is_demap, call.dims, call.inputs, call.absent, call.outputs, call.starts_anew);
  }
  void one(KernelTime& kernel) {
    all(kernel.label, kernel.flops, kernel.bytes, kernel.is_swept, kernel.us, kernel.starts);
  }
  void one(Timing& timing) { all(timing.kernels, timing.us); }
  void one(Entrant& entrant) {
    all(entrant.name, entrant.library, entrant.weights, entrant.timings, entrant.fault);
  }
  void one(Output& output) {
    all(output.name, output.type, output.bits, output.counts, output.expected_shape, output.expected,
        output.relative_tolerance, output.absolute_tolerance, output.tolerance_of_largest);
  }
  void one(std::string& text) {
    text.resize(length(text.size()));
    raw(text.data(), text.size());
  }
  template <class Item>
  void one(std::vector<Item>& items) {
    items.resize(length(items.size()));
    for (Item& item : items) one(item);
  }
  template <class Number, class = std::enable_if_t<std::is_scalar_v<Number>>>
  void one(Number& number) {
    raw(&number, sizeof number);
  }

  std::uint64_t length(std::uint64_t count) {
    one(count);
    require(count);
    return count;
  }
  void require(std::uint64_t size) const {
    if (!is_writing && size > bytes_.size() - position_) throw std::runtime_error("plan.bin is cut off");
  }
  void raw(void* data, std::size_t size) {
    require(size);
    if (is_writing) {
      bytes_.append(static_cast<const char*>(data), size);
    } else {
      std::memcpy(data, bytes_.data() + position_, size);
    }
    position_ += size;
  }

  std::string& bytes_;
  std::size_t position_ = 0;
};

inline std::string encode(Plan& plan) {
  std::string bytes;
  Archive<true>(bytes).one(plan);
  return bytes;
}

inline Plan decode(std::string bytes) {
  Plan plan;
  Archive<false>(bytes).one(plan);
  return plan;
}

}  // namespace onnx2cpp::harness
