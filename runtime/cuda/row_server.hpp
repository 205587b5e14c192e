#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/cuda/byte_copy.hpp"
#include "runtime/cuda/mailbox.hpp"

#if defined(__CUDACC__)
#define ONNX2CPP_DEVICE __device__ __forceinline__
#else
#define ONNX2CPP_DEVICE inline
#endif

// The GPU's side of a host call to a model that is one kernel over rows. It is written against a Team, the
// threads of one block, so that a CPU thread can stand in for them.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// The base of a kernel's description. Each port, inputs first, has so many bytes in a row; 0 stands for an
/// input that isn't read row by row. `SpanRows` rows of all ports are held in shared memory at once.
template <int SpanRows, int Dims, int Inputs, int... RowBytes>
struct RowPorts {
  static constexpr int span_rows = SpanRows;
  static constexpr int dims = Dims;
  static constexpr int inputs = Inputs;
  static constexpr int ports = sizeof...(RowBytes);

  ONNX2CPP_HOST_DEVICE static constexpr int row_bytes(int port) {
    int position = 0;
    int bytes = 0;
    ((bytes += position++ == port ? RowBytes : 0), ...);
    return bytes;
  }
  /// Each span has a packet to spare, since it starts as misaligned as the host's data.
  ONNX2CPP_HOST_DEVICE static constexpr int span_offset(int port) {
    int position = 0;
    int offset = 0;
    ((offset += position++ < port ? padded(RowBytes * SpanRows, 16) + 16 : 0), ...);
    return offset;
  }
  ONNX2CPP_HOST_DEVICE static constexpr int widest_input() {
    int widest = 0;
    for (int port = 0; port < Inputs; ++port) widest = greater(widest, row_bytes(port));
    return widest;
  }
};

/// What a kernel is asked to compute. Each port points to its row 0, which may lie outside what exists.
struct RowJob {
  void* const* ports;
  const std::int64_t* dims;
  float scalar;
  std::int64_t first;
  std::int64_t end;
};

template <class Ports>
struct RowScratch {
  union alignas(16) {
    Request request;
    std::uint16_t received[mailbox_words][word_bytes / 2];
  };
  alignas(16) Byte spans[Ports::span_offset(Ports::ports)];
};

/// A look at the mailbox takes a whole trip over the bus, so one that comes just too early delays the next by
/// that much, and it slows the host's writes. While calls follow each other closely, this learns how long
/// after a reply the next request is there. Once they don't, it soon stops waiting.
struct Pace {
  int pause = 0;  ///< In the GPU's clock cycles.

  /// Given the looks that came before the last request. The blocks of a call wait for each other's pauses,
  /// and so can drive each other up to the longest, which is short where the host has little to copy.
  ONNX2CPP_DEVICE Pace after(int misses, bool is_eager) const {
    const int longest = is_eager ? 4096 : 8192;
    if (misses == 0) return {greater(pause - 32, 0)};
    return {misses <= 4 && pause < longest ? pause + 128 : pause * 7 / 8};
  }
};

template <class Ports, class Team>
class RowServer {
 public:
  ONNX2CPP_DEVICE RowServer(Team team, RowScratch<Ports>& scratch, const Word* newest, Word launch)
      : team_(team), scratch_(scratch), newest_(newest), launch_(launch) {}

  /// Whether its time is up, or a newer launch waits. That is asked one look ahead, so that no look is late.
  ONNX2CPP_DEVICE bool must_leave() {
    const bool is_relieved = newest_seen_ > launch_;
    if (team_.rank() == Team::size - 1) newest_seen_ = load_relaxed(newest_);
    return !team_.all(!is_relieved && (team_.rank() != 0 || !team_.is_expired()));
  }

  /// Waits for the request of a number. Returns false if it must leave first.
  ONNX2CPP_DEVICE bool receive(const Mailbox& mailbox, Sequence sequence) {
    team_.pause(pace_.pause);
    for (int misses = 0;; ++misses) {
      const int polled = polled_words_;
      const int missing = poll(mailbox, sequence);
      const bool is_whole = team_.all(missing == polled);
      if (is_whole || team_.all(missing >= header)) {
        // The next request is likely to be as long, and then it arrives in one trip over the bus.
        polled_words_ = header + scratch_.request.eager_words;
        if (polled > header && polled_words_ == header) continue;  // That look acquired nothing.
        if ((is_whole && polled_words_ <= polled) || team_.all(missing >= polled_words_)) {
          pace_ = pace_.after(misses, polled_words_ > header);
          return true;
        }
      } else if (must_leave()) {
        return false;
      }
    }
  }

  /// Takes a block's share of a request that came with the launch.
  ONNX2CPP_DEVICE bool accept(const Request& request, std::int64_t share, int block) {
    if (team_.rank() == 0) {
      scratch_.request.first = static_cast<std::int32_t>(request.first + block * share);
      scratch_.request.count = static_cast<std::int32_t>(lesser(share, request.count - block * share));
      scratch_.request.eager_words = 0;
      scratch_.request.eager_reply = 0;
      scratch_.request.scalar = request.scalar;
      ONNX2CPP_UNROLL
      for (int field = 0; field < Ports::dims + Ports::ports; ++field) {
        scratch_.request.fields[field] = request.fields[field];
      }
    }
    team_.synchronize();
    return true;
  }

  /// Computes the request's rows, and answers in `reply` or through `done`.
  template <class Compute>
  ONNX2CPP_DEVICE void serve(Compute compute, Word* reply, Word* done, Sequence sequence) {
    const Request& request = scratch_.request;
    const bool eager_reply = request.eager_reply != 0;
    const std::int64_t end = std::int64_t{request.first} + request.count;
    for (std::int64_t first = request.first; first < end; first += Ports::span_rows) {
      const Span span = locate(first, static_cast<int>(lesser<std::int64_t>(end - first, Ports::span_rows)));
      if (request.eager_words == 0) fetch(span);
      compute(RowJob{span.origins, request.fields, request.scalar, first, first + span.rows});
      team_.synchronize();
      if (eager_reply) {
        send(span, reply, sequence);
      } else {
        write_back(span);
      }
      team_.synchronize();
    }
    if (!eager_reply && team_.rank() == 0) store_release(done, sequence);
  }

 private:
  static constexpr int header = request_words(header_bytes(Ports::dims + Ports::ports));

  struct Span {
    int rows;
    Byte* far[Ports::ports];
    Byte* near[Ports::ports];
    void* origins[Ports::ports];
  };

  /// Returns the first word that this thread lacks.
  ONNX2CPP_DEVICE int poll(const Mailbox& mailbox, Sequence sequence) {
    constexpr int rounds = pieces(mailbox_words, Team::size);
    Word words[rounds] = {};
    // Acquiring drops the weights from the multiprocessor's cache, and an eager request needs none. Such a
    // load is the last, since later loads would wait for it.
    const bool acquires = polled_words_ == header;
    ONNX2CPP_UNROLL
    for (int round = rounds - 1; round >= 0; --round) {
      const int position = round * Team::size + team_.rank();
      if (position >= polled_words_) continue;
      const Word* word = mailbox.request + position;
      words[round] = round == 0 && acquires ? load_acquire(word) : load_relaxed(word);
    }
    int missing = polled_words_;
    ONNX2CPP_UNROLL
    for (int round = rounds - 1; round >= 0; --round) {
      const int position = round * Team::size + team_.rank();
      if (position >= polled_words_) continue;
      ONNX2CPP_UNROLL
      for (int part = 0; part < word_bytes / 2; ++part)
        scratch_.received[position][part] = static_cast<std::uint16_t>(words[round] >> 16 * part);
      if (tag_of(words[round]) != sequence) missing = position;
    }
    return missing;
  }

  /// Addresses derive from the scratch space alone, so that the compiler knows them to be in shared memory.
  ONNX2CPP_DEVICE Span locate(std::int64_t first, int rows) const {
    const Request& request = scratch_.request;
    Span span{rows, {}, {}, {}};
    int eager_offset = word_bytes * header;
    ONNX2CPP_UNROLL
    for (int port = 0; port < Ports::ports; ++port) {
      const std::int64_t skipped = first * Ports::row_bytes(port);
      const bool is_input = port < Ports::inputs;
      span.far[port] = reinterpret_cast<Byte*>(request.fields[Ports::dims + port] + skipped);
      int offset = word_bytes * mailbox_words + Ports::span_offset(port);
      if ((is_input ? request.eager_words : request.eager_reply) == 0) {
        offset += misalignment(span.far[port]);
      } else if (is_input) {
        offset = eager_offset;
        eager_offset += word_bytes * request_words(rows * Ports::row_bytes(port));
      }
      span.near[port] =
          Ports::row_bytes(port) == 0 ? span.far[port] : reinterpret_cast<Byte*>(&scratch_) + offset;
      span.origins[port] = span.near[port] - skipped;
    }
    return span;
  }

  /// Each round issues the loads of all inputs before it waits for any: a trip over the bus is the cost.
  ONNX2CPP_DEVICE void fetch(const Span& span) {
    constexpr int most = greater(pieces(Ports::widest_input() * Ports::span_rows, 16), max_loose_bytes);
    constexpr int slots = greater(Ports::inputs, 1);
    ONNX2CPP_DONT_UNROLL
    for (int piece = team_.rank(); piece < most; piece += Team::size) {
      PacketRange<int> ranges[slots];
      Packet packets[slots] = {};
      Byte loose[slots] = {};
      ONNX2CPP_UNROLL
      for (int port = 0; port < Ports::inputs; ++port) {
        const auto range = ranges[port] =
            PacketRange<int>::of(span.far[port], span.rows * Ports::row_bytes(port));
        if (piece < range.packets) copy_packet(&packets[port], span.far[port] + range.packet_offset(piece));
        if (piece < range.loose) loose[port] = span.far[port][range.loose_offset(piece)];
      }
      ONNX2CPP_UNROLL
      for (int port = 0; port < Ports::inputs; ++port) {
        const auto range = ranges[port];
        if (piece < range.packets) copy_packet(span.near[port] + range.packet_offset(piece), &packets[port]);
        if (piece < range.loose) span.near[port][range.loose_offset(piece)] = loose[port];
      }
    }
    team_.synchronize();
  }

  ONNX2CPP_DEVICE void write_back(const Span& span) {
    ONNX2CPP_UNROLL
    for (int port = Ports::inputs; port < Ports::ports; ++port) {
      copy_bytes<int>(span.far[port], span.near[port], span.rows * Ports::row_bytes(port), team_.rank(),
                      Team::size);
    }
  }

  ONNX2CPP_DEVICE void send(const Span& span, Word* reply, Sequence sequence) {
    ONNX2CPP_UNROLL
    for (int port = Ports::inputs; port < Ports::ports; ++port) {
      const int words = pieces(span.rows * Ports::row_bytes(port), word_bytes);
      ONNX2CPP_DONT_UNROLL
      for (int word = team_.rank(); word < words; word += Team::size) {
        Word content = 0;
        std::memcpy(&content, __builtin_assume_aligned(span.near[port] + word_bytes * word, 2), word_bytes);
        store_relaxed(reply + word, tagged(content, sequence));
      }
      reply += words;
    }
  }

  Team team_;
  RowScratch<Ports>& scratch_;
  const Word* newest_;
  Word launch_;
  Word newest_seen_ = 0;
  int polled_words_ = header;
  Pace pace_;
};

/// What a launch is told. A resident one has mailboxes. Any other has one request, and a flag for each block.
struct RowOrder {
  Mailbox* mailboxes;
  std::uint64_t launch;
  Word* newest;  ///< In the GPU's memory: the latest launch that relieves another.
  Word relieves;
  Flag* flags;
  std::int64_t share;
  Request request;
};

/// The life of one block. A resident one goes on where its predecessor left off, and serves a waiting request
/// even if its time is up, so that every launch makes progress. A request for no rows ends it. One loop
/// serves both kinds of order, so that the model's code is compiled once.
template <class Ports, class Team, class Compute>
ONNX2CPP_DEVICE void serve_order(Team team, int block, const RowOrder& order, RowScratch<Ports>& scratch,
                                 Compute compute) {
  RowServer<Ports, Team> server(team, scratch, order.newest, order.launch);
  Mailbox* mailbox = order.mailboxes == nullptr ? nullptr : order.mailboxes + block;
  Word* reply = mailbox == nullptr ? nullptr : mailbox->reply;
  Word* done = mailbox == nullptr ? &order.flags[block].word : &mailbox->done;
  if (order.relieves != 0) {
    if (team.rank() == 0) {
      store_relaxed(order.newest, order.launch);
      while (content_of(load_acquire(&mailbox->farewell)) + 1 < order.launch) team.pause(0);
    }
    team.synchronize();
  }
  Sequence served = mailbox == nullptr ? 0 : tag_of(load_relaxed(&mailbox->farewell));
  while (mailbox == nullptr ? server.accept(order.request, order.share, block)
                            : server.receive(*mailbox, next_sequence(served))) {
    served = next_sequence(served);
    if (mailbox != nullptr && scratch.request.count == 0) break;
    server.serve(compute, reply, done, served);
    if (mailbox == nullptr) return;
    if (server.must_leave()) break;
  }
  if (team.rank() == 0) store_release(&mailbox->farewell, tagged(order.launch, served));
}

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
