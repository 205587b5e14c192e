#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "runtime/oai/metrics.hpp"
#include "runtime/oai/part.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace oai {

constexpr int most_bits = 8;

/// A plugin that has been started: a model for each modulation, and the counts of all.
template <class Call>
class Service {
 public:
  Service(const char* kind, const std::vector<Candidate<Call>>& candidates, const Settings& settings)
      : kind_(kind),
        metrics_folder_(settings.metrics_folder.empty() ? "" : absolute_folder(settings.metrics_folder)) {
    for (const Candidate<Call>& candidate : candidates) {
      if (parts_[candidate.bits]) fail("two of its models are for the same modulation");
      Model& model = models_.emplace_back(Model{candidate, std::nullopt});
      if (candidate.weights_file != nullptr) {
        const std::string folder =
            absolute_folder(settings.weights_folder.empty() ? own_folder() : settings.weights_folder);
        model.watch.emplace(folder + "/" + candidate.weights_file, candidate.load_weights,
                            settings.llr_scale == 0);
      }
      parts_[candidate.bits].reset(candidate.start(settings));
    }
    write_metrics();
  }

  /// False leaves the call to the gNB's own code.
  bool compute(int bits, const Call& call) noexcept {
    const bool is_known = bits >= 0 && bits <= most_bits && parts_[bits];
    const Outcome outcome = is_known ? parts_[bits]->compute(call) : Outcome::modulation;
    if (outcome == Outcome::served) return true;
    fallbacks_[static_cast<int>(outcome)].fetch_add(1, std::memory_order_relaxed);
    return false;
  }

  void prepare_thread() noexcept {
    for (const Model& model : models_) parts_[model.candidate.bits]->prepare_thread();
  }

  bool has_chores() const {
    return !metrics_folder_.empty() || std::any_of(models_.begin(), models_.end(), [](const Model& model) {
      return model.watch.has_value();
    });
  }

  /// Looks for new weights, and writes the metrics, until `end`. It must not be a real-time thread.
  void do_chores() {
    constexpr int looks_per_second = 5;
    for (std::uint64_t look = 1;; ++look) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1000 / looks_per_second));
      const std::lock_guard<std::mutex> lock(chores_);
      if (has_ended_) return;
      for (Model& model : models_) {
        if (model.watch) model.watch->look(model.candidate.name);
      }
      if (look % (std::uint64_t{60} * looks_per_second) == 0) begin_minute();
      if (look % looks_per_second == 0) try_to_write_metrics();
    }
  }

  /// Prints the totals since the start, unless they were printed already. Calls may be under way.
  void report(bool is_end) {
    const std::lock_guard<std::mutex> lock(chores_);
    has_ended_ = is_end;
    try_to_write_metrics();
    const auto now = totals();
    unsigned long long fallbacks = 0;
    std::string reasons;
    for (std::size_t reason = 0; reason < std::size(outcome_names); ++reason) {
      if (now->fallbacks[reason] == 0) continue;
      fallbacks += now->fallbacks[reason];
      reasons += std::string(reasons.empty() ? " (" : ", ") + outcome_names[reason] + " " +
                 std::to_string(now->fallbacks[reason]);
    }
    const unsigned long long calls = now->served_calls() + fallbacks;
    if (std::exchange(reported_calls_, calls) == calls) return;
    const auto microseconds = [&](double share) {
      return tick_rate_.microseconds_per_tick() *
             static_cast<double>(now->served.latencies.percentile(share));
    };
    std::fprintf(stderr,
                 "onnx2cpp: %s: %llu calls, %llu on the GPU, %llu fallbacks to the built-in %s%s%s; "
                 "latency p50 %.2f us, p99 %.2f us, max %.2f us\n",
                 models_.size() == 1 ? models_[0].candidate.name : kind_, calls,
                 static_cast<unsigned long long>(now->on_gpu), fallbacks, kind_, reasons.c_str(),
                 reasons.empty() ? "" : ")", microseconds(0.5), microseconds(0.99), microseconds(1));
  }

 private:
  struct Model {
    Candidate<Call> candidate;
    std::optional<WeightsWatch> watch;
  };

  std::unique_ptr<Totals> totals() const {
    auto sum = std::make_unique<Totals>();
    for (const Model& model : models_) parts_[model.candidate.bits]->add_to(*sum);
    for (std::size_t reason = 0; reason < std::size(outcome_names); ++reason)
      sum->fallbacks[reason] = fallbacks_[reason].load();
    return sum;
  }

  void begin_minute() { before_last_minute_ = std::exchange(before_this_minute_, totals()); }

  void write_metrics() const {
    if (metrics_folder_.empty()) return;
    MetricsPage page(kind_);
    const auto now = totals();
    page.add_totals(*now);
    if (before_last_minute_) now->served.latencies.subtract(before_last_minute_->served.latencies);
    page.add_latencies(now->served.latencies, 1e-6 * tick_rate_.microseconds_per_tick());
    page.begin("weights_info", "gauge", "The header's fingerprint, and the checksum of swappable weights.");
    for (const Model& model : models_) {
      char id[17] = "built in";
      if (model.watch) std::snprintf(id, sizeof id, "%016" PRIx64, model.watch->id());
      page.add(1, MetricsPage::label("model", model.candidate.name) +
                      MetricsPage::label("fingerprint", model.candidate.fingerprint) +
                      MetricsPage::label("weights", id));
    }
    page.begin("refused_weights_total", "counter", "Weights files that were ignored.");
    for (const Model& model : models_)
      page.add(model.watch ? model.watch->refusals() : 0, MetricsPage::label("model", model.candidate.name));
    page.write_into(metrics_folder_);
  }

  void try_to_write_metrics() {
    try {
      write_metrics();
      has_complained_ = false;
    } catch (const std::exception& error) {
      if (!std::exchange(has_complained_, true)) std::fprintf(stderr, "onnx2cpp: %s\n", error.what());
    }
  }

  const char* const kind_;
  const std::string metrics_folder_;
  const TickRate tick_rate_;
  std::vector<Model> models_;
  std::unique_ptr<Part<Call>> parts_[most_bits + 1];  ///< By bits a symbol.
  alignas(128) std::atomic<std::uint64_t> fallbacks_[std::size(outcome_names)] = {};

  alignas(128) std::mutex chores_;  ///< Guards the watches, and all below. No call takes it.
  std::unique_ptr<Totals> before_this_minute_;
  std::unique_ptr<Totals> before_last_minute_;
  unsigned long long reported_calls_ = ~0ULL;
  bool has_complained_ = false;
  bool has_ended_ = false;
};

}  // namespace oai
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
