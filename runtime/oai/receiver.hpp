#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <memory>
#include <numeric>
#include <string>
#include <type_traits>

#include "runtime/oai/plugin.hpp"
#include "runtime/oai/pool.hpp"
#include "runtime/oai/trial.hpp"
#include "runtime/owner.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace oai {

/// Serves a gNB's allocations from many threads: on the GPU if there is one, and else on the CPU. `Model`
/// also has `form`.
template <class Model>
class Receiver final : public Part<Allocation> {
 public:
  using Call = Allocation;
  static constexpr int bits = Model::form.bits;

  explicit Receiver(const Settings& settings)
      : scale_(settings.receiver_scale),
        deadline_us_(settings.deadline_us),
        counts_llrs_(!settings.metrics_folder.empty()) {
    std::string device = "GPU";
    try {
      if (settings.device != Settings::Device::cpu) start_gpu(settings);
      if (!gpu_) device = "CPU";
    } catch (const std::exception& error) {
      gpu_.reset();
      device = std::string("CPU, because the GPU can't be used: ") + error.what();
    }
    if (!gpu_) start(cpu_, [] { return typename Model::CpuSession(); });
    microseconds_per_tick_ = tick_rate_.microseconds_per_tick();
    const std::string sizes = largest_ == 0
                                  ? "no size within the deadline"
                                  : std::to_string(smallest) + " to " + std::to_string(largest_) + " PRBs";
    std::fprintf(stderr,
                 "onnx2cpp: %s %s loaded: antennas %d, layers %d, bits %d, symbols %d to %d with %d of DMRS, "
                 "%s, on the %s\n",
                 Model::name, Model::fingerprint, form.antennas, form.layers, bits, form.first_symbol,
                 form.first_symbol + form.symbols - 1, form.dmrs_symbols, sizes.c_str(), device.c_str());
  }

  Outcome compute(const Allocation& allocation) noexcept override {
    const std::uint64_t start = ticks();
    if (const Outcome fit = fit_of(allocation, form); fit != Outcome::served) return fit;
    if (allocation.blocks > largest_) return Outcome::deadline;
    if (gpu_ && has_failed_.load(std::memory_order_relaxed)) return Outcome::failure;
    try {
      return gpu_ ? compute_in(*gpu_, allocation, start) : compute_in(*cpu_, allocation, start);
    } catch (const std::exception& error) {
      note_failure(error);
      return Outcome::failure;
    }
  }

  void prepare_thread() noexcept override {
    if (!gpu_ || has_failed_.load()) return;
    try {
      if (const auto loan = gpu_->borrow()) serve(*loan->session, Trial(form).of(smallest));
    } catch (const std::exception& error) {
      note_failure(error);
    }
  }

  void add_to(Totals& totals) const override { add_pools(cpu_.get(), gpu_.get(), totals); }

 private:
  static constexpr ReceiverForm form = Model::form;
  static constexpr int smallest = std::max(form.tile_blocks, 1);
  static constexpr int widest_call = form.tile_blocks != 0 ? form.tile_blocks : most_blocks;

  template <class Session>
  struct Worker {
    Session session;
    Tile tile{form, widest_call};
    Owner registration{};
  };
  // OAI has 8 workers by default, and its receive thread may call too.
  template <class Session>
  using Workers = Pool<Worker<Session>, 10>;

  /// A model of a fixed size takes tiles, of which the last overlaps the one before.
  template <class Session>
  void serve(Worker<Session>& worker, const Allocation& allocation) const {
    const int blocks = std::min(allocation.blocks, widest_call);
    for (int first = 0; first < allocation.blocks; first += blocks)
      worker.tile.compute(worker.session, allocation, std::min(first, allocation.blocks - blocks), blocks,
                          scale_);
  }

  template <class Sessions>
  Outcome compute_in(Sessions& pool, const Allocation& allocation, std::uint64_t start) {
    const auto loan = pool.borrow();
    if (!loan) return Outcome::busy;
    serve(*loan->session, allocation);
    if (counts_llrs_) {
      const std::int16_t* const elements = allocation.data_elements + form.first_symbol;
      loan->tally.record_llrs(
          allocation.llrs,
          std::accumulate(elements, elements + form.symbols, std::size_t{0}) * form.layers * bits);
    }
    const double limit_us = deadline_us_ != 0 ? deadline_us_ : std::ldexp(1000.0, -allocation.numerology);
    const std::uint64_t duration = ticks() - start;
    loan->tally.record_call(duration, limit_us / microseconds_per_tick_);
    const double took_us = static_cast<double>(duration) * microseconds_per_tick_;
    if (deadline_us_ == 0 && took_us > limit_us && !has_warned_.exchange(true)) {
      std::fprintf(stderr,
                   "onnx2cpp: %s: %d PRBs took %.0f us, and a slot lasts %.0f. ONNX2CPP_DEADLINE_US leaves "
                   "such sizes to the built-in receiver.\n",
                   Model::name, allocation.blocks, took_us, limit_us);
    }
    return Outcome::served;
  }

  /// The CPU is no stand-in for a GPU here: it would take many slots.
  void note_failure(const std::exception& error) {
    if (has_failed_.exchange(true)) return;
    std::fprintf(stderr, "onnx2cpp: %s: %s: %s\n", Model::name,
                 gpu_ ? "the built-in receiver serves from now on, because the GPU failed" : "a call failed",
                 error.what());
  }

  void start_gpu([[maybe_unused]] const Settings& settings) {
    if constexpr (Model::has_gpu) {
      const auto options = settings.gpu_options<typename Model::GpuOptions>();
      start(gpu_, [&] { return typename Model::GpuSession(options); });
    } else if (settings.device == Settings::Device::cuda) {
      fail("this plugin was built without CUDA");
    }
  }

  template <class Sessions, class Make>
  void start(std::unique_ptr<Sessions>& pool, Make make_session) {
    using Session = decltype(make_session());
    Trial trial(form);
    pool = std::make_unique<Sessions>([&] {
      Worker<Session> worker{make_session()};
      if constexpr (!std::is_same_v<Session, typename Model::CpuSession>) {
        const std::vector<std::int16_t>& memory = worker.tile.memory();
        worker.registration =
            worker.session.register_buffer(memory.data(), memory.size() * sizeof(std::int16_t));
      }
      if constexpr (form.tile_blocks == 0) worker.session.reserve(widest_call);
      serve(worker, trial.of(smallest));
      return worker;
    });
    if (deadline_us_ == 0) return;
    const auto loan = pool->borrow();
    largest_ = most_blocks_in_time(smallest,
                                   [&](int blocks) { return is_in_time(*loan->session, trial.of(blocks)); });
  }

  /// Two calls may be late, since anything can interrupt a thread that isn't real-time.
  template <class Session>
  bool is_in_time(Worker<Session>& worker, const Allocation& allocation) const {
    constexpr int calls = 12;
    int late = 0;
    for (int call = 0; call < calls && late <= 2; ++call) {
      const auto start = std::chrono::steady_clock::now();
      serve(worker, allocation);
      late +=
          std::chrono::steady_clock::now() - start > std::chrono::duration<double, std::micro>(deadline_us_)
              ? 1
              : 0;
    }
    return late <= 2;
  }

  const float scale_;
  const double deadline_us_;
  const bool counts_llrs_;
  const TickRate tick_rate_;
  double microseconds_per_tick_ = 0;
  int largest_ = most_blocks;
  std::unique_ptr<Workers<typename Model::CpuSession>> cpu_;
  std::unique_ptr<Workers<typename Model::GpuSession>> gpu_;
  std::atomic<bool> has_failed_{false};
  std::atomic<bool> has_warned_{false};
};

}  // namespace oai
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
