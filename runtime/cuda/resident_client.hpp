#pragma once

#include <cstdint>
#include <mutex>
#include <thread>

#include "runtime/cuda/mailbox.hpp"
#include "runtime/cuda/resident_budget.hpp"
#include "runtime/cuda/row_transfer.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// Calls with no more input and output than this travel inside the mailbox's words, which saves a trip over
/// the bus each way but adds a third to the bytes.
constexpr std::int64_t eager_bytes = 16384;

enum class Stay {
  brief,     ///< It serves the waiting requests and leaves, so it needs nothing of the budget.
  lasting,   ///< Both of these start after any earlier launch has ended.
  relieving  ///< It starts beside the one that runs, and takes over.
};

/// The host's side of a resident kernel. A Driver has:
/// - `renew(number, least, most)` and `extend(number)`, as a ResidentShare has;
/// - `launch(number, blocks, stay)`, which starts the kernel;
/// - `wait()`, which is called while a reply is missing and throws once that has lasted too long.
class ResidentClient {
 public:
  /// The mailboxes are zeroed. The first request follows the number `sequence`.
  ResidentClient(Mailbox* mailboxes, int block_limit, Sequence sequence = 0)
      : mailboxes_(mailboxes), block_limit_(block_limit) {
    for (int block = 0; block < block_limit; ++block) {
      sequences_[block] = sequence;
      store_relaxed(&mailboxes[block].farewell, tagged(0, sequence));
    }
  }

  /// Later launches have enough blocks for that many rows. Idle blocks would only load the bus.
  void expect(const RowLayout& layout, std::int64_t rows) {
    if (rows <= std::int64_t{wanted_blocks_} * layout.tile_rows) return;
    if (wanted_blocks_ == block_limit_) return;
    const std::lock_guard<std::mutex> lock(launching_);
    wanted_blocks_ = static_cast<int>(lesser<std::int64_t>(pieces(rows, layout.tile_rows), block_limit_));
    may_relieve_ = false;
  }

  /// The request holds the dimensions and the scalar.
  template <class Driver>
  void call(Driver& driver, RowTransfer& transfer, Request& request) {
    expect(transfer.layout(), transfer.rows());
    store_relaxed(&is_in_use_, 1);
    if (is_brief_ || has_left(0)) {
      // A relief may hold the lock long after its kernel has started, if CUDA is busy.
      const std::unique_lock<std::mutex> lock(launching_, std::try_to_lock);
      if (lock && (is_brief_ || has_left(0)) && renew(driver, 1)) launch(driver, Stay::lasting);
    }
    // A request is kept short, since a block can leave only between two.
    const std::int64_t step =
        transfer.in_place() ? std::int64_t{8} * blocks_ * transfer.layout().span_rows : transfer.chunk_rows();
    for (std::int64_t first = 0; first < transfer.rows(); first += step) {
      exchange(driver, transfer, request, first, lesser(first + step, transfer.rows()));
    }
  }

  /// For another thread, before the kernel's time is up: replaces it if it has had a call, so that no call
  /// must.
  template <class Driver>
  bool relieve(Driver& driver) {
    const std::lock_guard<std::mutex> lock(launching_);
    if (!may_relieve_ || is_brief_ || has_left(0) || is_relieving() || load_relaxed(&is_in_use_) == 0 ||
        !driver.extend(launch_ + 1))
      return false;
    store_relaxed(&is_in_use_, 0);
    launch(driver, Stay::relieving);
    return true;
  }

  /// Has the kernel leave now, with a request for no rows. The next call starts another.
  template <class Driver>
  void dismiss(Driver& driver, const RowLayout& layout) {
    const std::lock_guard<std::mutex> lock(launching_);
    if (launch_ == 0 || is_brief_) return;
    while (is_relieving()) driver.wait();
    for (int block = 0; block < blocks_; ++block) {
      const Sequence sequence = advance(block);
      for (int word = 0; word < request_words(header_bytes(layout.dims + layout.ports)); ++word)
        store_relaxed(mailboxes_[block].request + word, tagged(0, sequence));
    }
    for (int block = 0; block < blocks_; ++block) {
      while (!has_left(block)) driver.wait();
      // It may have left before it saw the request, which its successor must not take for its own.
      store_release(&mailboxes_[block].farewell, tagged(launch_, sequences_[block]));
    }
  }

 private:
  bool has_left(int block) const {
    return content_of(load_acquire(&mailboxes_[block].farewell)) == load_relaxed(&launch_);
  }

  bool is_relieving() const {
    for (int block = 0; stay_ == Stay::relieving && block < blocks_; ++block) {
      if (content_of(load_acquire(&mailboxes_[block].farewell)) + 1 < launch_) return true;
    }
    return false;
  }

  /// Plans the next launch, and returns whether it may stay.
  template <class Driver>
  bool renew(Driver& driver, int least_blocks) {
    const int granted = driver.renew(launch_ + 1, least_blocks, wanted_blocks_);
    is_brief_ = granted == 0;
    may_relieve_ = true;
    blocks_ = is_brief_ ? wanted_blocks_ : granted;
    return !is_brief_;
  }

  template <class Driver>
  void launch(Driver& driver, Stay stay) {
    driver.launch(launch_ + 1, blocks_, stay_ = stay);
    store_relaxed(&launch_, launch_ + 1);
  }

  static bool is_eager(const RowTransfer& transfer, std::int64_t share) {
    const RowLayout& layout = transfer.layout();
    if (share > layout.span_rows || layout.inputs == 0 || !layout.reads_only_rows()) return false;
    const std::int64_t input_bytes = layout.bytes_per_row(0, layout.inputs);
    const std::int64_t output_bytes = layout.bytes_per_row(layout.inputs, layout.ports);
    const int spare_words = request_words(header_bytes(layout.dims + layout.ports)) + 4 * layout.ports;
    return transfer.rows() * (input_bytes + output_bytes) <= eager_bytes &&
           lesser(share, transfer.rows()) * greater(input_bytes, output_bytes) <=
               std::int64_t{word_bytes} * (mailbox_words - spare_words);
  }

  /// The rows of one exchange, and how they are dealt out.
  struct Deal {
    std::int64_t first;
    std::int64_t end;
    std::int64_t share;
    int blocks;
    bool is_eager;

    std::int64_t first_row(int block) const { return lesser(first + block * share, end); }
    int rows(int block) const { return static_cast<int>(first_row(block + 1) - first_row(block)); }
  };

  /// Each block starts on its rows while the host copies the next block's.
  template <class Driver>
  void exchange(Driver& driver, RowTransfer& transfer, Request& request, std::int64_t first,
                std::int64_t end) {
    const RowLayout& layout = transfer.layout();
    const std::int64_t share = padded(pieces(end - first, blocks_), layout.tile_rows);
    const Deal deal{first, end, share, static_cast<int>(pieces(end - first, share)),
                    is_eager(transfer, share)};
    transfer.select_chunk(first, request);
    Word header[request_words(sizeof(Request))];
    write_words(header, reinterpret_cast<const Byte*>(&request), header_bytes(layout.dims + layout.ports), 0);
    for (int block = 0; block < deal.blocks; ++block) post(block, deal, transfer, header);
    if (is_brief_) {
      const std::lock_guard<std::mutex> lock(launching_);
      launch(driver, Stay::brief);
    }
    if (deal.is_eager) {
      for (int block = 0; block < deal.blocks; ++block) collect_words(driver, block, deal, transfer);
    } else {
      collect_in_runs(
          deal.blocks, [&](int block) { return &mailboxes_[block].done; },
          [&](int block) { return sequences_[block]; }, [&](int block) { wait(driver, block); },
          [&](int from, int to) {
            transfer.unstage_outputs(deal.first_row(from), deal.first_row(to) - deal.first_row(from));
          });
    }
  }

  /// What differs between blocks is put together in registers. Reading it back from memory would wait for
  /// the stores before it, which all miss the cache.
  void post(int block, const Deal& deal, const RowTransfer& transfer, const Word* header) {
    const RowLayout& layout = transfer.layout();
    Word* const words = mailboxes_[block].request;
    const Sequence sequence = advance(block);
    const std::int64_t first = deal.first_row(block);
    const int rows = deal.rows(block);
    const int header_words = request_words(header_bytes(layout.dims + layout.ports));
    Word* end = words + header_words;
    if (deal.is_eager) {
      for (int port = 0; port < layout.inputs; ++port)
        end = write_words(end, transfer.caller_row(port, first), rows * layout.row_bytes[port], sequence);
    } else {
      transfer.stage_inputs(first, rows);
    }
    const RequestStart start(first, rows, static_cast<int>(end - words) - header_words, deal.is_eager);
    for (int word = 2; word < header_words; ++word)
      store_relaxed(words + word, tagged(header[word], sequence));
    store_relaxed(words + 1, tagged(start.second, sequence));
    // The first word comes last, and releases the staged inputs.
    store_release(words, tagged(start.first, sequence));
  }

  /// When the numbers wrap, a word that has long lain unused could pass for a new one, so all are cleared.
  Sequence advance(int block) {
    Mailbox& mailbox = mailboxes_[block];
    if (sequences_[block] == UINT16_MAX) {
      for (Word& word : mailbox.request) store_relaxed(&word, 0);
      for (Word& word : mailbox.reply) store_relaxed(&word, 0);
      store_relaxed(&mailbox.done, 0);
    }
    return sequences_[block] = next_sequence(sequences_[block]);
  }

  template <class Driver>
  void wait(Driver& driver, int block) {
    const auto is_left_behind = [&] {
      const Word farewell = load_acquire(&mailboxes_[block].farewell);
      return content_of(farewell) == load_relaxed(&launch_) && tag_of(farewell) != sequences_[block];
    };
    if (is_left_behind()) {
      const std::unique_lock<std::mutex> lock(launching_, std::try_to_lock);
      if (!lock) std::this_thread::yield();
      // Within a call the number of blocks never falls, so the request finds a successor.
      if (lock && is_left_behind()) launch(driver, renew(driver, blocks_) ? Stay::lasting : Stay::brief);
    }
    driver.wait();
  }

  template <class Driver>
  void collect_words(Driver& driver, int block, const Deal& deal, const RowTransfer& transfer) {
    const RowLayout& layout = transfer.layout();
    const Sequence sequence = sequences_[block];
    const Word* words = mailboxes_[block].reply;
    // The words come at nearly the same time, so once the first is there all their cache misses can overlap.
    while (tag_of(load_relaxed(words)) != sequence) wait(driver, block);
    const int bytes = deal.rows(block) * layout.bytes_per_row(layout.inputs, layout.ports) * 8 / word_bytes;
    prefetch(words, bytes);
    for (int port = layout.inputs; port < layout.ports; ++port) {
      words = read_words(words, transfer.caller_row(port, deal.first_row(block)),
                         deal.rows(block) * layout.row_bytes[port], sequence, [&] { wait(driver, block); });
    }
  }

  Mailbox* const mailboxes_;
  const int block_limit_;
  Sequence sequences_[max_resident_blocks] = {};
  Word is_in_use_ = 0;        ///< Since the last relief.
  std::mutex launching_;      ///< For writing all below. `relieve` changes only the last two.
  bool may_relieve_ = false;  ///< The running launch has asked for the blocks that are wanted now.
  int wanted_blocks_ = 1;
  int blocks_ = 0;
  bool is_brief_ = false;  ///< The budget had no room, so each exchange has a launch of its own.
  Stay stay_ = Stay::brief;
  Word launch_ = 0;
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
