#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <memory>
#include <string>
#include <vector>

#include "runtime/error.hpp"
#include "runtime/oai/crossover.hpp"
#include "runtime/oai/latency.hpp"
#include "runtime/oai/plugin.hpp"
#include "runtime/oai/pool.hpp"
#include "runtime/oai/settings.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace oai {

struct DemapperCall {
  std::size_t count;
  const std::int16_t* symbols;
  const std::int16_t* magnitudes;
  std::int16_t* llrs;
};

ONNX2CPP_HIDDEN inline Plugin<DemapperCall> demapper_plugin("demapper");

/// Serves a gNB's demapper calls from many threads, each call on the device that is faster for its size.
template <class Model>
class Demapper final : public Part<DemapperCall> {
 public:
  using Call = DemapperCall;
  static constexpr std::size_t bits = Model::CpuSession::bits_per_symbol;

  explicit Demapper(const Settings& settings)
      : scale_(settings.llr_scale),
        counts_llrs_(!settings.metrics_folder.empty()),
        cpu_([this] { return warmed(CpuSession(), one_block); }) {
    std::string devices = "CPU";
    try {
      if (settings.device != Settings::Device::cpu) start_gpu(settings, devices);
    } catch (const std::exception& error) {
      devices = std::string("CPU, because the GPU can't be used: ") + error.what();
    }
    constexpr float usual_slot_us = 500;
    limit_ticks_ = (settings.deadline_us != 0 ? settings.deadline_us : usual_slot_us) /
                   tick_rate_.microseconds_per_tick();
    char scaling[32] = "LLRs weighted for the decoder";
    if (scale_ != 0) std::snprintf(scaling, sizeof scaling, "LLR scale %g", static_cast<double>(scale_));
    std::fprintf(stderr, "onnx2cpp: %s %s loaded: %d bits per symbol, %s, on the %s\n", Model::name,
                 Model::fingerprint, static_cast<int>(bits), scaling, devices.c_str());
  }

  Outcome compute(const Call& call) noexcept override {
    return compute_on_gpu(call) || compute_on_cpu(call) ? Outcome::served : Outcome::failure;
  }

  void prepare_thread() noexcept override {
    if (gpu_from_.load() == never) return;
    std::int16_t llrs[one_block * bits];
    try {
      if (const auto loan = gpu_->borrow())
        demap(*loan->session, {one_block, trial_input_.data(), trial_input_.data(), llrs});
    } catch (const std::exception& error) {
      abandon_gpu(error);
    }
  }

  void add_to(Totals& totals) const override {
    add_pools(&cpu_, gpu_.get(), totals);
    totals.untimed += overflows_.load();
  }

 private:
  using CpuSession = typename Model::CpuSession;
  using GpuSession = typename Model::GpuSession;
  // OAI has 8 workers by default, and its receive thread may call too.
  using CpuPool = Pool<CpuSession, 32>;
  using GpuPool = Pool<GpuSession, 12>;
  static constexpr std::size_t one_block = 12;

  template <class Session>
  void demap(Session& session, const Call& call) const {
    for (std::size_t done = 0; done < call.count; done += largest_call) {
      session.demap(std::min(largest_call, call.count - done), call.symbols + 2 * done,
                    call.magnitudes + 2 * done, call.llrs + bits * done, scale_);
    }
  }

  template <class Sessions>
  bool compute_in(Sessions& pool, const Call& call) {
    const std::uint64_t start = ticks();
    const auto loan = pool.borrow();
    if (!loan) return false;
    demap(*loan->session, call);
    if (counts_llrs_) loan->tally.record_llrs(call.llrs, bits * call.count);
    loan->tally.record_call(ticks() - start, limit_ticks_);
    return true;
  }

  void abandon_gpu(const std::exception& error) {
    if (gpu_from_.exchange(never) == never) return;
    std::fprintf(stderr, "onnx2cpp: %s: on the CPU from now on, because the GPU failed: %s\n", Model::name,
                 error.what());
  }

  bool compute_on_gpu(const Call& call) noexcept {
    if (!Model::has_gpu || call.count < gpu_from_.load(std::memory_order_relaxed)) return false;
    try {
      return compute_in(*gpu_, call);
    } catch (const std::exception& error) {
      abandon_gpu(error);
      return false;
    }
  }

  bool compute_on_cpu(const Call& call) noexcept {
    try {
      if (compute_in(cpu_, call)) return true;
      CpuSession spare;
      demap(spare, call);
      overflows_.fetch_add(1, std::memory_order_relaxed);
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  Call trial(std::size_t count) {
    return {count, trial_input_.data(), trial_input_.data(), trial_output_.data()};
  }

  template <class Session>
  Session warmed(Session session, std::size_t count) {
    session.reserve(largest_call);
    demap(session, trial(count));
    return session;
  }

  template <class Sessions>
  double time_in(Sessions& pool, std::size_t count) {
    const auto loan = pool.borrow();
    return median_ticks([&] { demap(*loan->session, trial(count)); });
  }

  void start_gpu(const Settings& settings, [[maybe_unused]] std::string& devices) {
    const bool is_forced = settings.device == Settings::Device::cuda;
    if constexpr (Model::has_gpu) {
      const auto options = settings.gpu_options<typename Model::GpuOptions>();
      gpu_ = std::make_unique<GpuPool>([&] { return warmed(GpuSession(options), largest_call); });
      const auto gpu_lead = [this](std::size_t count) {
        return time_in(cpu_, count) - time_in(*gpu_, count);
      };
      const std::size_t from = is_forced ? 1 : find_crossover(gpu_lead);
      devices = from == 1       ? "GPU"
                : from == never ? "CPU, which is faster than the GPU at every size"
                                : "GPU from " + std::to_string(from) + " symbols a call and the CPU below";
      gpu_from_ = from;
    } else if (is_forced) {
      fail("this plugin was built without CUDA");
    }
  }

  const float scale_;
  const bool counts_llrs_;
  const TickRate tick_rate_;
  double limit_ticks_ = 0;
  std::vector<std::int16_t> trial_input_ = std::vector<std::int16_t>(2 * largest_call, 160);
  std::vector<std::int16_t> trial_output_ = std::vector<std::int16_t>(bits * largest_call);
  std::atomic<std::size_t> gpu_from_{never};
  std::unique_ptr<GpuPool> gpu_;
  CpuPool cpu_;
  std::atomic<std::uint64_t> overflows_{0};  ///< Calls that found the CPU's pool empty. They aren't timed.
};

}  // namespace oai
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
