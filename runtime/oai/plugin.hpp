#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdio>
#include <exception>
#include <memory>
#include <thread>
#include <vector>

#include "runtime/oai/service.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace oai {

template <class Call>
class Member;

/// The life of a Service in a gNB. That is never destroyed: a restart of L1 resumes calls after `shutdown`
/// without another `init`, and workers may still be calling while the process exits.
template <class Call>
class Plugin {
 public:
  constexpr explicit Plugin(const char* kind) : kind_(kind) {}
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;
  ~Plugin() { report(true); }

  bool init() noexcept {
    if (service() != nullptr) return true;
    try {
      std::vector<Candidate<Call>> candidates;
      for (const Member<Call>* member = members_; member != nullptr; member = member->next_)
        candidates.insert(candidates.begin(), member->candidate_);
      auto started = std::make_unique<Service<Call>>(kind_, candidates, Settings::from_environment());
      if (started->has_chores()) std::thread(run_chores, started.get()).detach();
      service_.store(started.release(), std::memory_order_release);
      return true;
    } catch (const std::exception& error) {
      const bool is_alone = members_ != nullptr && members_->next_ == nullptr;
      std::fprintf(stderr, "onnx2cpp: %s can't start: %s\n", is_alone ? members_->candidate_.name : kind_,
                   error.what());
      return false;
    }
  }

  void prepare_thread() noexcept {
    if (Service<Call>* started = service()) started->prepare_thread();
  }

  bool compute(int bits, const Call& call) noexcept {
    Service<Call>* started = service();
    return started != nullptr && started->compute(bits, call);
  }

  void shutdown() noexcept { report(false); }

 private:
  friend class Member<Call>;

  /// Null until `init` succeeds.
  Service<Call>* service() const noexcept { return service_.load(std::memory_order_acquire); }

  void report(bool is_end) noexcept {
    try {
      if (Service<Call>* started = service()) started->report(is_end);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "onnx2cpp: %s can't report: %s\n", kind_, error.what());
    }
  }

  static void run_chores(Service<Call>* service) noexcept {
    const sched_param ordinary{};
    pthread_setschedparam(pthread_self(), SCHED_OTHER, &ordinary);
    try {
      service->do_chores();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "onnx2cpp: no more metrics or new weights: %s\n", error.what());
    }
  }

  const char* kind_;
  const Member<Call>* members_ = nullptr;
  std::atomic<Service<Call>*> service_{nullptr};
};

/// Adds a model to a plugin when the library is loaded, so that each may be in a file of its own.
template <class Call>
class Member {
 public:
  Member(Plugin<Call>& plugin, const Candidate<Call>& candidate)
      : candidate_(candidate), next_(std::exchange(plugin.members_, this)) {}
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;

 private:
  friend class Plugin<Call>;

  Candidate<Call> candidate_;
  const Member* next_;
};

}  // namespace oai
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
