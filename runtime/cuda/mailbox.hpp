#pragma once

#include <cstdint>
#include <cstring>

#include "runtime/cuda/system_memory.hpp"

// What the host and one block of a resident kernel say to each other.
//
// Each word holds 32 bits of a message and the message's sequence number, so words may arrive in any order
// and a message is whole once all of them carry its number. A request is a header and, if it is eager, the
// inputs. An eager reply is the outputs. Any other reply is a release of `done`, after the outputs were
// written where the header points.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace cuda {

constexpr int mailbox_words = 512;

struct Mailbox {
  alignas(128) Word request[mailbox_words];
  alignas(128) Word reply[mailbox_words];
  alignas(128) Word done;
  Word farewell;  ///< A block's last write: the number of its launch, tagged with the last request served.
};

ONNX2CPP_HOST_DEVICE constexpr Word tagged(std::uint32_t content, std::uint32_t sequence) {
  return Word{sequence} << 32 | content;
}
ONNX2CPP_HOST_DEVICE constexpr std::uint32_t tag_of(Word word) {
  return static_cast<std::uint32_t>(word >> 32);
}
ONNX2CPP_HOST_DEVICE constexpr std::uint32_t content_of(Word word) {
  return static_cast<std::uint32_t>(word);
}

/// No message has the number 0: it marks a word that holds none.
ONNX2CPP_HOST_DEVICE constexpr std::uint32_t next_sequence(std::uint32_t sequence) {
  return sequence == UINT32_MAX ? 1 : sequence + 1;
}

/// The words that carry a port's bytes: an even number, so that the next port is aligned for any type.
ONNX2CPP_HOST_DEVICE constexpr int words_for(int bytes) { return pieces(bytes, 8) * 2; }

constexpr int max_request_fields = 24;

/// Rows to compute. Only the fields that a kernel has are sent.
struct Request {
  std::int64_t first;
  std::int32_t count;
  std::int16_t eager_words;  ///< Words of input after the header.
  std::int16_t eager_reply;
  float scalar;
  std::uint32_t unused;
  /// The free dimensions, and then for each port the GPU's address of its row 0.
  std::int64_t fields[max_request_fields];
};

ONNX2CPP_HOST_DEVICE constexpr int header_words(int fields) {
  return static_cast<int>(sizeof(Request) / 4) - 2 * (max_request_fields - fields);
}

/// Returns the word after those written.
inline Word* write_words(Word* words, const void* data, int bytes, std::uint32_t sequence) {
  const auto* source = static_cast<const unsigned char*>(data);
  for (; bytes >= 8; bytes -= 8, source += 8, words += 2) {
    std::uint32_t pair[2];
    std::memcpy(pair, source, 8);
    store_relaxed(words, tagged(pair[0], sequence));
    store_relaxed(words + 1, tagged(pair[1], sequence));
  }
  if (bytes == 0) return words;
  std::uint32_t pair[2] = {};
  std::memcpy(pair, source, static_cast<std::size_t>(bytes));
  store_relaxed(words, tagged(pair[0], sequence));
  store_relaxed(words + 1, tagged(pair[1], sequence));
  return words + 2;
}

/// Calls `wait` while a word is missing. Returns the word after those read.
template <class Wait>
const Word* read_words(const Word* words, void* data, int bytes, std::uint32_t sequence, Wait wait) {
  auto* target = static_cast<unsigned char*>(data);
  while (bytes > 0) {
    const Word low = load_acquire(words);
    const Word high = load_acquire(words + 1);
    if (tag_of(low) != sequence || tag_of(high) != sequence) {
      wait();
      continue;
    }
    const std::uint32_t pair[2] = {content_of(low), content_of(high)};
    if (bytes >= 8) {
      std::memcpy(target, pair, 8);
    } else {
      std::memcpy(target, pair, static_cast<std::size_t>(bytes));
    }
    bytes -= 8;
    target += 8;
    words += 2;
  }
  return words;
}

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
