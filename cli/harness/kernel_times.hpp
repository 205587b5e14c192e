#pragma once

#include "cli/harness/invocation.hpp"

// The time of each kernel in a call, by way of the marks that a header has before each.

namespace onnx2cpp::harness {

using Listener = bool (*)(int kernel);

/// Hears the marks of a model's library while it lives.
class Listening {
 public:
  Listening(const LoadedModel& model, Listener listener)
      : listen_(model.function<void(Listener)>("onnx2cpp_listen")) {
    listen_(listener);
  }
  ~Listening() { listen_(nullptr); }
  Listening(const Listening&) = delete;
  Listening& operator=(const Listening&) = delete;

 private:
  void (*listen_)(Listener);
};

inline double median_of(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

/// The kernels that one call starts, in order.
template <class Action>
std::vector<int> kernels_started(const LoadedModel& model, const Action& call) {
  static std::vector<int> started;
  call();  // A first call may go through its launches more than once.
  const Listening listening(model, [](int kernel) { return started.push_back(kernel), false; });
  started.clear();
  call();
  return started;
}

/// On the CPU the clock is read at each mark, and what that costs is taken off.
inline std::vector<double> time_by_clock(const LoadedModel& model, Invocation& invocation,
                                         const std::vector<KernelTime>& kernels, double seconds) {
  using Clock = std::chrono::steady_clock;
  static std::vector<double> spent;  // The last is for what comes before any kernel.
  static std::size_t running = 0;
  static Clock::time_point since;
  const volatile Listener lap = [](int kernel) {
    const Clock::time_point now = Clock::now();
    spent[running] += std::chrono::duration<double, std::micro>(now - since).count();
    since = now;
    running = static_cast<std::size_t>(kernel);
    return false;
  };
  const auto outside = static_cast<int>(kernels.size());
  const auto time = [&](const auto& action) {
    spent.assign(kernels.size() + 1, 0);
    running = kernels.size();
    since = Clock::now();
    action();
    lap(outside);
  };
  constexpr int idle_laps = 16;
  std::vector<double> lap_costs;
  std::vector<std::vector<double>> samples(kernels.size());
  const Listening listening(model, lap);
  const Clock::time_point end =
      Clock::now() + std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
  while (lap_costs.size() < 2 || Clock::now() < end) {
    time([&] {
      for (int next = 1; next < idle_laps; ++next) lap(outside);
    });
    lap_costs.push_back(spent.back() / idle_laps);
    time([&] { invocation.run(); });
    for (std::size_t kernel = 0; kernel < kernels.size(); ++kernel) samples[kernel].push_back(spent[kernel]);
  }
  const double lap_cost = median_of(lap_costs);
  std::vector<double> times;
  for (const KernelTime& kernel : kernels)
    times.push_back(std::max(median_of(samples[times.size()]) - kernel.starts * lap_cost, 0.0));
  return times;
}

/// Ends each call after that many of its launches, while it lives.
class Cut {
 public:
  Cut(const LoadedModel& model, std::size_t launches, std::size_t all) : listening_(model, hear) {
    state() = {0, launches, all};
  }

 private:
  struct State {
    std::size_t position;
    std::size_t launches;
    std::size_t all;
  };
  static State& state() {
    static State only{};
    return only;
  }
  static bool hear(int /*kernel*/) {
    State& now = state();
    const bool is_cut = now.position == now.launches;
    now.position = is_cut || now.position + 1 == now.all ? 0 : now.position + 1;
    return is_cut;
  }

  Listening listening_;
};

/// Calls on device data. Each launch overlaps the next, and anything put between them would undo that. So
/// calls are cut short after each launch in turn, and a launch's time is what it adds.
class DeviceCalls {
 public:
  DeviceCalls(LoadedModel& model, const PlannedCall& call) : model_(model), invocation_(model, call) {
    invocation_.move_to_device(model.function<void*(const void*, std::size_t)>("onnx2cpp_device_copy"));
    started = kernels_started(model, [&] { invocation_.enqueue(nullptr); });
  }

  double time(int graphs) {
    using Enqueue = bool (*)(void*, void*);
    const Enqueue enqueue = [](void* invocation, void* stream) {
      try {
        static_cast<Invocation*>(invocation)->enqueue(stream);
        return true;
      } catch (const Failure&) {
        return false;
      }
    };
    return model_.function<double(Enqueue, void*, int)>("onnx2cpp_device_time")(enqueue, &invocation_,
                                                                                graphs);
  }

  std::vector<double> time_kernels(std::size_t kernels, int graphs) {
    // A loop on the host may start thousands, which then share their times.
    const std::size_t stride = started.size() / 256 + 1;
    std::vector<double> times(kernels);
    double before = 0;
    for (std::size_t first = 0; first < started.size(); first += stride) {
      const std::size_t end = std::min(first + stride, started.size());
      const Cut cut(model_, end, started.size());
      const double after = time(graphs);
      for (std::size_t next = first; next < end; ++next)
        times[static_cast<std::size_t>(started[next])] += (after - before) / static_cast<double>(end - first);
      before = after;
    }
    return times;
  }

  std::vector<int> started;

 private:
  LoadedModel& model_;
  Invocation invocation_;
};

}  // namespace onnx2cpp::harness
