#pragma once

#include <cstdint>

#include "runtime/cuda/resident_budget.hpp"
#include "runtime/cuda/transfer.cuh"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// A Gate's words in the GPU's memory.
struct GateState {
  Word passed;   ///< The ticket of the latest launch whose blocks have all started.
  Word verdict;  ///< Twice a ticket, plus 1 unless it was called off.
  unsigned arrivals;
};

/// And in the host's.
struct GateSignals {
  Flag posted;    ///< The ticket that is being served, above the number of its pieces that are staged.
  Flag farewell;  ///< The latest ticket that has a verdict, tagged with 1 if it was called off.
};

constexpr int staged_bits = 24;

/// The first kernel of a call that is launched before it is made. It fetches the inputs while the host stages
/// them. If its time runs out first, or a later ticket is posted, the kernels behind it do nothing.
struct Gate {
  static constexpr int threads = Copies::threads;
  static constexpr int shared_bytes = 0;

  Copies copies;
  Flag* flags;  ///< As a Transfer's.
  GateState* state;
  GateSignals* signals;

  __device__ void operator()(const Place& place) const {
    Word ticket = 0;
    Word posted = 0;
    bool passes = false;
    if (threadIdx.x == 0) {
      ticket = draw_ticket(place);
      passes = await_call(place, ticket, posted);
    }
    if (__syncthreads_or(passes) == 0) return;
    admit_next_kernel();
    for (unsigned piece = place.block; piece < copies.end_piece; piece += place.blocks) {
      while (threadIdx.x == 0 && posted <= (ticket << staged_bits | piece))
        posted = load_acquire(&signals->posted.word);
      __syncthreads();
      copies.copy(piece);
      __syncthreads();
      if (threadIdx.x == 0) store_relaxed(&flags[place.block].word, piece + 1);
    }
  }

  /// A graph's arguments don't change, so the GPU counts the launches itself.
  __device__ Word draw_ticket(const Place& place) const {
    const Word ticket = load_acquire(&state->passed) + 1;
    if (atomicInc(&state->arrivals, place.blocks - 1) == place.blocks - 1U)
      store_relaxed(&state->passed, ticket);
    return ticket;
  }

  /// The first block decides. Another that has passed in vain only copies what no kernel will read.
  __device__ bool await_call(const Place& place, Word ticket, Word& posted) const {
    const std::uint64_t deadline = nanoseconds_now() + resident_life_ns;
    const auto has_time = [&] {
      return nanoseconds_now() < deadline ||
             (place.block != 0 && load_relaxed(&state->verdict) != 2 * ticket);
    };
    if (place.block == 0) publish(2 * ticket + 1);  // Now, so that a call needn't wait for the fence.
    do {
      posted = load_acquire(&signals->posted.word);
    } while (posted <= ticket << staged_bits && has_time());
    const bool passes = posted > ticket << staged_bits && posted >> staged_bits == ticket;
    if (place.block == 0 && !passes) publish(2 * ticket);
    if (place.block == 0) store_relaxed(&signals->farewell.word, tagged(ticket, passes ? 0 : 1));
    return passes;
  }

  __device__ void publish(Word verdict) const {
    store_relaxed(&state->verdict, verdict);
    __threadfence();
  }
};

/// The host's side of a session's gates. Each launch has the next ticket, and at most one is ahead of the
/// calls.
class Gatekeeper : Immovable {
 public:
  Gatekeeper(int device, int multiprocessors, cudaStream_t stream)
      : share_(device, resident_budget(multiprocessors), &allocate_signals().farewell.word) {
    state_.reserve_zeros(sizeof(GateState), stream);
  }

  Gate gate(const Copies& copies, Flag* flags) const {
    return {copies, flags, at<GateState>(state_.data(), 0), signals_.on_device<GateSignals>()};
  }
  const Word* verdict() const { return &at<GateState>(state_.data(), 0)->verdict; }

  /// Whether the budget has room for the next launch to wait.
  bool may_wait(int blocks) { return share_.renew(launched_ + 1, blocks, blocks) != 0; }
  void count_launch() { ++launched_; }

  /// Turns to the next ticket. Returns false if it has yet to be launched.
  bool begin() {
    if (launched_ > ticket_ && is_called_off(launched_)) ticket_ = launched_;
    return launched_ >= ++ticket_;
  }
  void post(std::int64_t staged_pieces) const { post(ticket_, static_cast<Word>(staged_pieces)); }

  /// Whether the present ticket's launch has left without its call, or else has ended.
  bool is_over() const { return is_called_off(ticket_); }

  void withdraw() {
    if (launched_ > ticket_) post((ticket_ = launched_) + 1, 0);
  }

 private:
  GateSignals& signals() const { return *signals_.on_host<GateSignals>(); }
  GateSignals& allocate_signals() {
    signals_.reserve(sizeof(GateSignals));
    return signals();
  }
  void post(Word ticket, Word staged) const {
    store_release(&signals().posted.word, ticket << staged_bits | staged);
  }
  bool is_called_off(Word ticket) const {
    const Word farewell = load_acquire(&signals().farewell.word);
    return content_of(farewell) >= ticket && tag_of(farewell) == 1;
  }

  MappedMemory signals_;
  DeviceMemory state_;
  ResidentShare share_;
  Word launched_ = 0;
  Word ticket_ = 0;
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
