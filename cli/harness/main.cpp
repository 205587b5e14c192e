#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <cstdio>

#include "cli/harness/comparison.hpp"
#include "cli/harness/loaded_model.hpp"
#include "cli/harness/session_options.hpp"

namespace onnx2cpp::harness {
namespace {

using Shape = std::vector<std::uint64_t>;

std::string own_folder() {
  std::string path(PATH_MAX, '\0');
  if (readlink("/proc/self/exe", path.data(), path.size()) <= 0) return "./";
  return path.substr(0, path.rfind('/') + 1);
}

std::string read_file(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "rb");
  if (file == nullptr) throw std::runtime_error(path + " is missing; copy the whole folder");
  std::string bytes;
  std::string piece(1 << 16, '\0');
  while (const std::size_t size = std::fread(piece.data(), 1, piece.size(), file))
    bytes.append(piece, 0, size);
  std::fclose(file);
  return bytes;
}

void write_file(const std::string& path, const std::string& bytes) {
  std::FILE* file = std::fopen(path.c_str(), "wbx");
  const bool is_written = file != nullptr && std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
  if (file == nullptr || std::fclose(file) != 0 || !is_written)
    throw std::runtime_error(path + " can't be written");
}

std::string text_of(const Shape& shape) {
  std::string text;
  for (const std::uint64_t extent : shape) text += (text.empty() ? "" : ", ") + std::to_string(extent);
  return "[" + text + "]";
}

/// A call with its buffers. Each output is followed by bytes that must stay as they are.
class Invocation {
 public:
  Invocation(LoadedModel& model, const Call& call)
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
  }

  void run() {
    if (call_.is_demap) return model_.demap(dims_[0], inputs_[0], inputs_[1], outputs_[0], scale_);
    model_.run(dims_.data(), inputs_.data(), outputs_.data(), counts_.data());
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
  Call with_results() const {
    Call results{call_.label, call_.is_demap, call_.dims, {}, {}, call_.outputs};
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
  const Call& call_;
  float scale_ = 0;
  std::vector<std::size_t> dims_;
  std::vector<std::size_t> counts_;
  std::vector<Shape> bounds_;
  std::vector<std::string> buffers_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
};

void print_verdict(const Output& output, const std::string& fault, const Comparison& result) {
  std::printf("  %s: ", output.name.c_str());
  if (!fault.empty()) {
    std::printf("MISMATCH: %s\n", fault.c_str());
    return;
  }
  if (result.mismatches == 0) {
    std::printf("matches in %zu values", result.elements);
  } else {
    std::printf("MISMATCH in %zu of %zu values, first at %zu: got %.9Lg, expected %.9Lg", result.mismatches,
                result.elements, result.first_mismatch, result.first_got, result.first_expected);
  }
  std::printf("; largest error %.3Lg, largest value %.3Lg\n", result.largest_error, result.largest_value);
}

bool verify(const Invocation& invocation, const Call& call, Task task) {
  if (task == Task::verify) std::printf("%s\n", call.label.c_str());
  bool all_match = true;
  for (std::size_t position = 0; position < call.outputs.size(); ++position) {
    const std::string fault = invocation.fault(position);
    const Comparison result =
        fault.empty() ? compare(call.outputs[position], invocation.data(position)) : Comparison{0, 1};
    all_match = all_match && result.mismatches == 0;
    if (task == Task::verify) {
      print_verdict(call.outputs[position], fault, result);
    } else {
      std::printf("%zu %Lg\n", result.mismatches,
                  result.largest_value > 0 ? result.largest_error / result.largest_value : 0);
    }
  }
  return all_match;
}

/// Sorted microseconds of single calls: as many as fit the time, but never fewer than `least`.
std::vector<double> time_calls(Invocation& invocation, double seconds, std::size_t least) {
  using Clock = std::chrono::steady_clock;
  constexpr std::size_t most = 1'000'000;
  std::vector<double> times;
  times.reserve(most);
  for (double total = 0; times.size() < least || (times.size() < most && total < seconds * 1e6);
       total += times.back()) {
    const auto start = Clock::now();
    invocation.run();
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  return times;
}

void bench(LoadedModel& model, const Call& call, Task task) {
  Invocation invocation(model, call);
  time_calls(invocation, 0.1, 2);
  const std::vector<double> times = time_calls(invocation, 1, 10);
  const double median = times[times.size() / 2];
  const double tail = times[times.size() * 99 / 100];
  if (task == Task::bench) {
    std::printf("%s\n  p50 %.3f us, p99 %.3f us, max %.3f us, over %zu calls\n", call.label.c_str(), median,
                tail, times.back(), times.size());
  } else {
    std::printf(R"(%s{%s "calls": %zu, "p50_us": %.3f, "p99_us": %.3f, "max_us": %.3f%s)",
                call.is_demap ? R"(, "demap": )" : "", call.label.c_str(), times.size(), median, tail,
                times.back(), call.is_demap ? "}" : "");
  }
}

void refuse_idle_options(const std::string& options, const Plan& plan) {
  if (const std::string cause = idle_option(options, plan.device != 0); !cause.empty()) throw Failure(cause);
#if !defined(_OPENMP)
  if (wants_threads(options))
    throw Failure("threads need OpenMP; build this folder again with --session threads=2");
#endif
}

/// A time must not pass for another mode's. Results are the same in all.
void check_launch(const LoadedModel& model, const std::string& options, Task task) {
  const std::string wanted = value_of(options, "launch");
  const bool is_timed = task == Task::bench || task == Task::bench_json;
  if (!is_timed || wanted.empty() || wanted == model.launch()) return;
  throw Failure("launch=" + wanted + " would time " + model.launch() +
                ": it needs a model that is one kernel over rows, and no CUDA_LAUNCH_BLOCKING");
}

int follow_plan(const char* more_options, const char* results_path) {
  const std::string folder = own_folder();
  const Plan plan = decode(read_file(folder + plan_file));
  std::string options = plan.weights.empty() ? "" : "weights=" + folder + plan.weights;
  for (const std::string& more : {plan.session_options, std::string(more_options)}) {
    if (!more.empty()) options += (options.empty() ? "" : ",") + more;
  }
  refuse_idle_options(options, plan);
  LoadedModel model(folder + "lib" + plan.name + ".so", plan.name, plan.device, options);
  check_launch(model, options, plan.task);
  bool all_match = true;
  Plan results;
  for (const Call& call : plan.calls) {
    if (plan.task == Task::verify || plan.task == Task::trace) {
      Invocation invocation(model, call);
      invocation.run();
      all_match = verify(invocation, call, plan.task) && all_match;
      if (results_path != nullptr) results.calls.push_back(invocation.with_results());
    } else {
      bench(model, call, plan.task);
    }
  }
  if (plan.task == Task::bench_json) std::puts("}");
  if (results_path != nullptr) write_file(results_path, encode(results));
  return all_match ? 0 : mismatch_status;
}

}  // namespace
}  // namespace onnx2cpp::harness

/// An optional argument holds further session options, such as "launch=resident". With a second, which is for
/// --dump, that new file receives a plan whose calls expect what the model computed.
int main(int count, char** arguments) {
  try {
    return onnx2cpp::harness::follow_plan(count > 1 ? arguments[1] : "", count > 2 ? arguments[2] : nullptr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return onnx2cpp::harness::failure_status;
  }
}
