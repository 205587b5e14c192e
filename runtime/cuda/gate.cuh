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

/// Twice a ticket, plus 1 once a piece of its inputs is staged. Each piece has a line to itself, because the
/// GPU's reads of one line cross the bus one after another.
struct alignas(128) Posting {
  Word word;
};

/// The first kernel of a call that is launched before it is made. It fetches the inputs while the host stages
/// them. If its time runs out first, or a later ticket is posted, the kernels behind it do nothing.
struct Gate {
  static constexpr int threads = Copies::threads;
  static constexpr int shared_bytes = sizeof(Word);

  Copies copies;
  Flag* flags;  ///< As a Transfer's.
  GateState* state;
  const Posting* postings;
  Word* farewell;  ///< The latest ticket that has a verdict, tagged with 1 if it was called off.

  __device__ void operator()(const Place& place) const {
    // The first trip over the bus hides the drawing of the ticket.
    Word posted = threadIdx.x == 0 ? load_acquire(&postings[place.block].word) : 0;
    if (threadIdx.x == threads - 1) *shared_at<Word>(0) = draw_ticket(place);
    __syncthreads();
    const Word ticket = *shared_at<Word>(0);
    for (unsigned piece = place.block; piece < copies.end_piece; piece += place.blocks) {
      const bool is_staged =
          threadIdx.x == 0 && (piece == 0 ? decide(ticket, posted) : await_piece(piece, ticket, posted));
      if (__syncthreads_or(is_staged) == 0) return;
      admit_next_kernel();
      copies.copy(piece);
      posted = 0;
      __syncthreads();
      if (threadIdx.x == 0) store_relaxed(&flags[place.block].word, piece + 1);
    }
  }

  /// A graph's arguments don't change, so the GPU counts the launches itself.
  __device__ Word draw_ticket(const Place& place) const {
    const Word ticket = load_acquire(&state->passed) + 1;
    if (atomicInc(&state->arrivals, place.blocks - 1) == place.blocks - 1U)
      store_relaxed(&state->passed, ticket);
    if (place.block == 0) publish(2 * ticket + 1);  // Now, so that a call needn't wait for the fence.
    return ticket;
  }

  __device__ bool decide(Word ticket, Word posted) const {
    const std::uint64_t deadline = nanoseconds_now() + resident_life_ns;
    while (posted <= 2 * ticket && nanoseconds_now() < deadline) posted = load_acquire(&postings->word);
    const bool passes = posted == 2 * ticket + 1;
    if (!passes) publish(2 * ticket);
    store_relaxed(farewell, tagged(ticket, passes ? 0 : 1));
    return passes;
  }

  /// A block that passes in vain only copies what no kernel will read.
  __device__ bool await_piece(unsigned piece, Word ticket, Word posted) const {
    for (Word verdict = 0; posted <= 2 * ticket && verdict != 2 * ticket;) {
      verdict = load_relaxed(&state->verdict);
      posted = load_acquire(&postings[piece].word);
    }
    return posted == 2 * ticket + 1;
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
      : share_(device, resident_budget(multiprocessors), allocate_farewell()) {
    state_.reserve_zeros(sizeof(GateState), stream);
  }

  /// A gate that is ahead must have been withdrawn.
  void reserve(std::int64_t pieces) { postings_.reserve(static_cast<std::size_t>(pieces) * sizeof(Posting)); }

  Gate gate(const Copies& copies, Flag* flags) const {
    return {copies, flags, at<GateState>(state_.data(), 0), postings_.on_device<Posting>(),
            farewell_.on_device<Word>()};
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
  void post(std::int64_t first_piece, std::int64_t end_piece) const {
    for (std::int64_t piece = first_piece; piece < end_piece; ++piece)
      store_release(&postings_.on_host<Posting>()[piece].word, 2 * ticket_ + 1);
  }

  /// Whether the present ticket's launch has left without its call, or else has ended.
  bool is_over() const { return is_called_off(ticket_); }

  void withdraw() {
    if (launched_ <= ticket_) return;
    ticket_ = launched_;
    store_release(&postings_.on_host<Posting>()->word, 2 * (ticket_ + 1));
  }

 private:
  const Word* allocate_farewell() {
    farewell_.reserve(sizeof(Flag));
    return farewell_.on_host<Word>();
  }
  bool is_called_off(Word ticket) const {
    const Word farewell = load_acquire(farewell_.on_host<Word>());
    return content_of(farewell) >= ticket && tag_of(farewell) == 1;
  }

  MappedMemory farewell_;
  MappedMemory postings_;
  DeviceMemory state_;
  ResidentShare share_;
  Word launched_ = 0;
  Word ticket_ = 0;
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
