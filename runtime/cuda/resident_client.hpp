#pragma once

#include <cstdint>

#include "runtime/cuda/mailbox.hpp"
#include "runtime/cuda/row_transfer.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

constexpr int max_resident_blocks = 32;

/// Calls with no more input and output than this travel inside the mailbox's words, which saves a trip over
/// the bus each way but adds a third to the bytes.
constexpr std::int64_t eager_bytes = 16384;

/// The host's side of a resident kernel. A Driver has `launch(number, blocks)`, which starts the kernel after
/// any earlier launch has ended, and `wait()`, which is called while a reply is missing and throws once that
/// has lasted too long.
class ResidentClient {
 public:
  ResidentClient() = default;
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
    wanted_blocks_ = static_cast<int>(lesser<std::int64_t>(pieces(rows, layout.tile_rows), block_limit_));
  }

  /// The request holds the dimensions and the scalar.
  template <class Driver>
  void call(Driver& driver, RowTransfer& transfer, Request& request) {
    expect(transfer.layout(), transfer.rows());
    if (has_left(0)) launch(driver);
    // A request is kept short, since a block can leave only between two.
    const std::int64_t step =
        transfer.in_place() ? std::int64_t{8} * blocks_ * transfer.layout().span_rows : transfer.chunk_rows();
    for (std::int64_t first = 0; first < transfer.rows(); first += step) {
      exchange(driver, transfer, request, first, lesser(first + step, transfer.rows()));
    }
  }

 private:
  bool has_left(int block) const { return content_of(load_acquire(&mailboxes_[block].farewell)) == launch_; }

  /// The number of blocks never falls, so a request that a block left behind always finds a successor.
  template <class Driver>
  void launch(Driver& driver) {
    driver.launch(launch_ + 1, wanted_blocks_);
    ++launch_;
    blocks_ = wanted_blocks_;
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

  /// Each block starts on its rows while the host copies the next block's.
  template <class Driver>
  void exchange(Driver& driver, RowTransfer& transfer, Request& request, std::int64_t first,
                std::int64_t end) {
    const std::int64_t share = padded(pieces(end - first, blocks_), transfer.layout().tile_rows);
    request.eager_reply = is_eager(transfer, share) ? 1 : 0;
    transfer.select_chunk(first, request);
    const auto for_each_block = [&](auto action) {
      int block = 0;
      for (std::int64_t row = first; row < end; row += share) {
        request.first = static_cast<std::int32_t>(row);
        request.count = static_cast<std::int32_t>(lesser(share, end - row));
        action(block++);
      }
    };
    for_each_block([&](int block) { post(block, transfer, request); });
    for_each_block([&](int block) { collect(driver, block, transfer, request); });
  }

  void post(int block, const RowTransfer& transfer, Request& request) {
    const RowLayout& layout = transfer.layout();
    Mailbox& mailbox = mailboxes_[block];
    const Sequence sequence = advance(block);
    const int header = request_words(header_bytes(layout.dims + layout.ports));
    Word* end = mailbox.request + header;
    if (request.eager_reply != 0) {
      for (int port = 0; port < layout.inputs; ++port) {
        end = write_words(end, transfer.caller_row(port, request.first),
                          request.count * layout.row_bytes[port], sequence);
      }
    } else {
      transfer.stage_inputs(request.first, request.count);
    }
    request.eager_words = static_cast<std::int16_t>(end - mailbox.request - header);

    // The first word comes last, and releases the staged inputs.
    Word words[request_words(sizeof(Request))];
    write_words(words, reinterpret_cast<const Byte*>(&request), header_bytes(layout.dims + layout.ports),
                sequence);
    for (int word = header - 1; word > 0; --word) store_relaxed(mailbox.request + word, words[word]);
    store_release(mailbox.request, words[0]);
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
  void collect(Driver& driver, int block, const RowTransfer& transfer, const Request& request) {
    const RowLayout& layout = transfer.layout();
    const Mailbox& mailbox = mailboxes_[block];
    const Sequence sequence = sequences_[block];
    const auto wait = [&] {
      const Word farewell = load_acquire(&mailbox.farewell);
      if (content_of(farewell) == launch_ && tag_of(farewell) != sequence) launch(driver);
      driver.wait();
    };
    if (request.eager_reply != 0) {
      const Word* words = mailbox.reply;
      // The words come at nearly the same time, so once the first is there all their cache misses can
      // overlap.
      while (tag_of(load_relaxed(words)) != sequence) wait();
      prefetch(words, request.count * layout.bytes_per_row(layout.inputs, layout.ports) * 8 / word_bytes);
      for (int port = layout.inputs; port < layout.ports; ++port) {
        words = read_words(words, transfer.caller_row(port, request.first),
                           request.count * layout.row_bytes[port], sequence, wait);
      }
    } else {
      while (load_acquire(&mailbox.done) != sequence) wait();
      transfer.unstage_outputs(request.first, request.count);
    }
  }

  Mailbox* mailboxes_ = nullptr;
  int block_limit_ = 0;
  int wanted_blocks_ = 1;
  int blocks_ = 0;
  Word launch_ = 0;
  Sequence sequences_[max_resident_blocks] = {};
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
