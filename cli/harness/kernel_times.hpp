#pragma once

#include <functional>
#include <memory>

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
inline std::vector<int> kernels_started(const LoadedModel& model, Invocation& invocation) {
  static std::vector<int> started;
  invocation.run();  // A first call may go through its launches more than once.
  const Listening listening(model, [](int kernel) { return started.push_back(kernel), false; });
  started.clear();
  invocation.run();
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

/// On a GPU each launch overlaps the next, and anything put between them would undo that. So calls are cut
/// short after each launch in turn, and a launch's time is what it adds. Each length needs a graph, and so a
/// session.
inline std::vector<double> time_by_cuts(const LoadedModel& any,
                                        const std::function<std::unique_ptr<LoadedModel>()>& open,
                                        const PlannedCall& call, const std::vector<int>& started,
                                        std::size_t kernels, double seconds) {
  // A session may list a call's launches several times, each time up to the cut or the end.
  static std::size_t position = 0;
  static std::size_t length = 0;
  static std::size_t whole = 0;
  const Listening listening(any, [](int) {
    const bool is_cut = position == length;
    position = is_cut || position + 1 == whole ? 0 : position + 1;
    return is_cut;
  });
  whole = started.size();
  const auto time_of = [&](std::size_t launches) {
    position = 0;
    length = launches;
    const std::unique_ptr<LoadedModel> model = open();
    Invocation invocation(*model, call);
    time_calls(invocation, 0, 5);
    return median_of(time_calls(invocation, seconds / static_cast<double>(whole + 1), 31));
  };
  // A loop on the host may start thousands, which then share their times.
  const std::size_t stride = whole / 256 + 1;
  std::vector<double> times(kernels);
  double before = time_of(0);
  for (std::size_t first = 0; first < whole; first += stride) {
    const std::size_t end = std::min(first + stride, whole);
    const double after = time_of(end);
    for (std::size_t next = first; next < end; ++next)
      times[static_cast<std::size_t>(started[next])] += (after - before) / static_cast<double>(end - first);
    before = after;
  }
  return times;
}

}  // namespace onnx2cpp::harness
