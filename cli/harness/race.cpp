// The program of `profile` and `tune`. It checks its entrants against the first, and times them in turn.

#include <functional>
#include <memory>
#include <optional>

#include "cli/harness/comparison.hpp"
#include "cli/harness/files.hpp"
#include "cli/harness/kernel_times.hpp"

namespace onnx2cpp::harness {
namespace {

/// One call of one entrant, and its times so far.
class Runner {
 public:
  Runner(LoadedModel& model, const PlannedCall& call, Timing& timing)
      : model_(model), call_(call), timing_(timing), invocation_(model, call) {
    invocation_.run();
  }

  PlannedCall results() const { return invocation_.with_results(); }

  /// Empty if the first call has given those results.
  std::string difference_from(const PlannedCall& expected) const {
    const PlannedCall own = results();
    for (std::size_t position = 0; position < expected.outputs.size(); ++position) {
      const Output& output = expected.outputs[position];
      if (own.outputs[position].expected_shape != output.expected_shape ||
          compare(output, invocation_.data(position)).mismatches != 0)
        return "its output " + output.name + " differs";
    }
    return "";
  }

  void take_turn_on_cpu(double seconds) {
    totals_.push_back(time_from_host(invocation_, seconds));
    if (parts_.empty()) count_starts(kernels_started(model_, [&] { invocation_.run(); }));
    parts_.push_back(time_by_clock(model_, invocation_, timing_.kernels, seconds));
  }

  /// Copies blur a call's time and don't depend on the schedule, so a search leaves them out. But a model of
  /// one kernel serves the host with a kernel of its own.
  void take_turn_on_gpu(double seconds, bool is_search) {
    constexpr int graphs = 7;
    if (!device_) count_starts(device_.emplace(model_, call_).started);
    const bool is_one = timing_.kernels.size() == 1;
    totals_.push_back(is_search && !is_one ? device_->time(graphs) : time_from_host(invocation_, seconds));
    if (is_search && is_one) return parts_.push_back({totals_.back()});
    if (!is_search || parts_.empty()) parts_.push_back(device_->time_kernels(timing_.kernels.size(), graphs));
  }

  /// Adds an entry for what a host's call takes without its launches. `open` gives a new session, whose graph
  /// is then built without them.
  void time_copies(const std::function<std::unique_ptr<LoadedModel>()>& open, double seconds,
                   const char* label) {
    // The kernel that serves the host can't be left out.
    const bool has_marks = !kernels_started(model_, [&] { invocation_.run(); }).empty();
    const Cut cut(model_, 0, 1);
    const std::unique_ptr<LoadedModel> model = open();
    Invocation empty(*model, call_);
    const double us = time_from_host(empty, seconds) -
                      (has_marks || timing_.kernels.empty() ? 0 : timing_.kernels.front().us);
    timing_.kernels.push_back({label, 0, 0, 0, std::max(us, 0.0), 1});
  }

  /// Other programs only ever add time, so the better turns count.
  void finish() {
    const auto lower_quartile = [](std::vector<double> values) {
      std::sort(values.begin(), values.end());
      return values[(values.size() - 1) / 4];
    };
    timing_.us = lower_quartile(totals_);
    for (std::size_t kernel = 0; kernel < timing_.kernels.size(); ++kernel) {
      std::vector<double> times;
      times.reserve(parts_.size());
      for (const std::vector<double>& turn : parts_) times.push_back(turn[kernel]);
      timing_.kernels[kernel].us = std::max(lower_quartile(times), 0.0);
    }
  }

 private:
  static double time_from_host(Invocation& invocation, double seconds) {
    time_calls(invocation, seconds / 4, 1);
    return median_of(time_calls(invocation, seconds, 2));
  }

  void count_starts(const std::vector<int>& started) {
    for (const int kernel : started) ++timing_.kernels.at(static_cast<std::size_t>(kernel)).starts;
  }

  LoadedModel& model_;
  const PlannedCall& call_;
  Timing& timing_;
  Invocation invocation_;
  std::optional<DeviceCalls> device_;
  std::vector<double> totals_;
  std::vector<std::vector<double>> parts_;
};

class Race {
 public:
  Race(Plan& plan, std::string folder, std::string options)
      : plan_(plan), folder_(std::move(folder)), options_(std::move(options)) {}

  void run() {
    std::vector<std::pair<const Entrant*, std::unique_ptr<Runner>>> runners;
    for (Entrant& entrant : plan_.entrants) {
      try {
        for (std::unique_ptr<Runner>& runner : admit(entrant))
          runners.emplace_back(&entrant, std::move(runner));
      } catch (const Failure& failure) {
        if (&entrant == plan_.entrants.data()) throw;
        entrant.fault = failure.what();
      }
    }
    const bool on_cuda = plan_.device != 0;
    const bool is_search = plan_.task == Task::tune;
    const double seconds = is_search ? 0.002 : 0.05;
    // A slow model gets fewer turns.
    const auto end =
        std::chrono::steady_clock::now() +
        std::chrono::duration<double>(5 * seconds * static_cast<double>(plan_.turns * runners.size()));
    for (std::uint64_t turn = 0; turn < plan_.turns && (turn < 3 || std::chrono::steady_clock::now() < end);
         ++turn) {
      for (const auto& [entrant, runner] : runners)
        on_cuda ? runner->take_turn_on_gpu(seconds, is_search) : runner->take_turn_on_cpu(seconds);
    }
    for (const auto& [entrant, runner] : runners) {
      runner->finish();
      if (!on_cuda || is_search) continue;
      runner->time_copies([&, own = entrant] { return open(*own); }, seconds,
                          plan_.task == Task::profile
                              ? "(copies and the launch)"
                              : R"json("nodes": [], "method": "copies and the launch",)json");
    }
  }

  const LoadedModel& first_model() const { return *models_.front(); }

 private:
  std::unique_ptr<LoadedModel> open(const Entrant& entrant) const {
    const std::string options = options_for(plan_, folder_, entrant.weights, options_);
    auto model =
        std::make_unique<LoadedModel>(folder_ + entrant.library, entrant.name, plan_.device, options);
    check_launch(*model, options, plan_.task);
    return model;
  }

  std::vector<std::unique_ptr<Runner>> admit(Entrant& entrant) {
    LoadedModel& model = *models_.emplace_back(open(entrant));
    std::vector<std::unique_ptr<Runner>> runners;
    for (std::size_t call = 0; call < plan_.calls.size(); ++call) {
      const Runner& runner =
          *runners.emplace_back(std::make_unique<Runner>(model, plan_.calls[call], entrant.timings[call]));
      if (expected_.size() == call) expected_.push_back(runner.results());
      if (const std::string fault = runner.difference_from(expected_[call]); !fault.empty())
        throw Failure(fault);
    }
    return runners;
  }

  Plan& plan_;
  std::string folder_;
  std::string options_;
  std::vector<std::unique_ptr<LoadedModel>> models_;
  std::vector<PlannedCall> expected_;
};

struct Peaks {
  double gigaflops = 0;
  double gigabytes = 0;
};

void print_profile(const PlannedCall& call, const Timing& timing, const Peaks& peaks, bool as_json) {
  double in_kernels = 0;
  for (const KernelTime& kernel : timing.kernels) in_kernels += kernel.us;
  const double other = std::max(timing.us - in_kernels, 0.0);
  if (as_json) {
    std::printf(
        R"(%s{%s "p50_us": %.3f, "other_us": %.3f, "peak_gflops": %.1f, "peak_gbytes_per_s": %.1f, "kernels": [)",
        call.is_demap ? R"(, "demap": )" : "", call.label.c_str(), timing.us, other, peaks.gigaflops,
        peaks.gigabytes);
  } else {
    std::printf(
        "%s\n  %.2f us a call, of which %.2f outside the kernels; peaks of %.0f GFLOP/s in float32 and %.0f "
        "GB/s\n",
        call.label.c_str(), timing.us, other, peaks.gigaflops, peaks.gigabytes);
    std::printf("    #         us  share  starts   GFLOP/s  of peak      GB/s  nodes\n");
  }
  for (std::size_t number = 0; number < timing.kernels.size(); ++number) {
    const KernelTime& kernel = timing.kernels[number];
    const double per_nanosecond =
        kernel.us > 0 ? (kernel.is_swept != 0 ? 1 : kernel.starts) / kernel.us / 1000 : 0;
    const double gigaflops = kernel.flops * per_nanosecond;
    const double share = kernel.us / std::max(timing.us, in_kernels);
    const double of_peak = peaks.gigaflops > 0 ? gigaflops / peaks.gigaflops : 0;
    if (as_json) {
      std::printf(
          R"(%s{%s "us": %.3f, "share": %.4f, "starts": %.0f, "gflops": %.2f, "of_peak": %.4f, "gbytes_per_s": %.2f})",
          number == 0 ? "" : ", ", kernel.label.c_str(), kernel.us, share, kernel.starts, gigaflops, of_peak,
          kernel.bytes * per_nanosecond);
    } else {
      std::printf("  %3zu %10.2f %5.1f%% %7.0f %9.1f %7.1f%% %9.1f  %s\n", number, kernel.us, 100 * share,
                  kernel.starts, gigaflops, 100 * of_peak, kernel.bytes * per_nanosecond,
                  kernel.label.c_str());
    }
  }
  if (as_json) std::printf("]%s", call.is_demap ? "}" : "");
}

void print_standings(const Plan& plan) {
  for (const Entrant& entrant : plan.entrants) {
    double us = 0;
    for (const Timing& timing : entrant.timings) us += timing.us;
    entrant.fault.empty() ? std::printf("%s: %.2f us\n", entrant.name.c_str(), us)
                          : std::printf("%s: %s\n", entrant.name.c_str(), entrant.fault.c_str());
  }
}

void follow_plan(const char* more_options) {
  const std::string folder = own_folder();
  Plan plan = decode(read_file(folder + plan_file));
  Race race(plan, folder, more_options);
  race.run();
  if (plan.task == Task::tune) {
    print_standings(plan);
    plan.calls.clear();
    return write_file(folder + times_file, encode(plan), "wb");
  }
  Peaks peaks;
  race.first_model().function<void(double*, double*)>("onnx2cpp_peaks")(&peaks.gigaflops, &peaks.gigabytes);
  for (std::size_t call = 0; call < plan.calls.size(); ++call)
    print_profile(plan.calls[call], plan.entrants[0].timings[call], peaks, plan.task == Task::profile_json);
  if (plan.task == Task::profile_json) std::puts("}");
}

}  // namespace
}  // namespace onnx2cpp::harness

/// An optional argument holds further session options.
int main(int count, char** arguments) {
  try {
    onnx2cpp::harness::follow_plan(count > 1 ? arguments[1] : "");
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return onnx2cpp::harness::failure_status;
  }
}
