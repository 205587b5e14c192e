#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "runtime/cuda/system_memory.hpp"

// What the host and one block of a resident kernel say to each other.
//
// Each word holds 6 bytes of a message and the message's sequence number, so words may arrive in any order
// and a message is whole once all of them carry its number. A request is a header and, if it is eager, the
// inputs. An eager reply is the outputs. Any other reply is a release of `done`, after the outputs were
// written where the header points.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

constexpr int mailbox_words = 512;

struct Mailbox {
  alignas(128) Word request[mailbox_words];
  alignas(128) Word reply[mailbox_words];
  alignas(128) Word done;
  Word farewell;  ///< A block's last write: the number of its launch, tagged with the last request served.
};

using Sequence = std::uint16_t;
constexpr int word_bytes = 6;

ONNX2CPP_HOST_DEVICE constexpr Word content_of(Word word) { return word << 16 >> 16; }
ONNX2CPP_HOST_DEVICE constexpr Sequence tag_of(Word word) { return static_cast<Sequence>(word >> 48); }
ONNX2CPP_HOST_DEVICE constexpr Word tagged(Word content, Sequence sequence) {
  return Word{sequence} << 48 | content_of(content);
}

/// No message has the number 0: it marks a word that holds none.
ONNX2CPP_HOST_DEVICE constexpr Sequence next_sequence(Sequence sequence) {
  return static_cast<Sequence>(sequence == UINT16_MAX ? 1 : sequence + 1);
}

/// The words for one part of a request. They come in fours, so that the next part is aligned for any type.
ONNX2CPP_HOST_DEVICE constexpr int request_words(int bytes) { return padded(pieces(bytes, word_bytes), 4); }

constexpr int max_request_fields = 24;

/// Rows to compute. Only the fields that a kernel has are sent, and four of them fill one cache line.
struct Request {
  std::int32_t first;
  std::int32_t count;
  std::int16_t eager_words;  ///< Words of input after the header.
  std::int16_t eager_reply;
  float scalar;
  /// The free dimensions, and then for each port the GPU's address of its row 0.
  std::int64_t fields[max_request_fields];
};

/// The contents of a Request's first two words, which hold all that differs between the blocks of a call.
struct RequestStart {
  RequestStart(std::int64_t first_row, int count, int eager_words, bool eager_reply)
      : first(static_cast<Word>(first_row) | static_cast<Word>(count) << 32),
        second(static_cast<Word>(count) >> 16 | static_cast<Word>(eager_words) << 16 |
               Word{eager_reply} << 32) {
    static_assert(offsetof(Request, scalar) == std::size_t{2} * word_bytes);
  }

  Word first;
  Word second;
};

ONNX2CPP_HOST_DEVICE constexpr int header_bytes(int fields) {
  return static_cast<int>(sizeof(Request)) - 8 * (max_request_fields - fields);
}

/// Returns the word after those written.
inline Word* write_words(Word* words, const Byte* source, int bytes, Sequence sequence) {
  Word* const end = words + request_words(bytes);
  Word content = 0;
  const auto put = [&] {
    std::memcpy(&content, source, 8);
    store_relaxed(words++, tagged(content, sequence));
    source += word_bytes;
  };
  for (; bytes >= 3 * word_bytes + 8; bytes -= 4 * word_bytes) {
    put();
    put();
    put();
    put();
  }
  for (; bytes >= 8; bytes -= word_bytes) put();
  for (; words != end; bytes -= word_bytes) {
    for (int byte = 0; byte < word_bytes; ++byte)
      content = content >> 8 | Word{byte < bytes ? *source++ : Byte{}} << 56;
    store_relaxed(words++, tagged(content >> 16, sequence));
  }
  return end;
}

/// Calls `wait` while a word is missing. Returns the word after those read.
template <class Wait>
const Word* read_words(const Word* words, Byte* target, int bytes, Sequence sequence, Wait wait) {
  const auto next = [&] {
    Word word = load_acquire(words);
    for (; __builtin_expect(tag_of(word) != sequence, 0); word = load_acquire(words)) wait();
    ++words;
    return word;
  };
  // The next word overwrites this one's tag.
  const auto put = [&](Word word) {
    std::memcpy(target, &word, 8);
    target += word_bytes;
  };
  for (const Word tag = tagged(0, sequence); bytes >= 3 * word_bytes + 8;) {
    const Word four[] = {load_acquire(words), load_acquire(words + 1), load_acquire(words + 2),
                         load_acquire(words + 3)};
    if (__builtin_expect(tag_of((four[0] ^ tag) | (four[1] ^ tag) | (four[2] ^ tag) | (four[3] ^ tag)) != 0,
                         0)) {
      wait();
      continue;
    }
    put(four[0]);
    put(four[1]);
    put(four[2]);
    put(four[3]);
    words += 4;
    bytes -= 4 * word_bytes;
  }
  for (; bytes >= 8; bytes -= word_bytes) put(next());
  for (; bytes > 0; bytes -= word_bytes) {
    const Word word = next();
    for (int byte = 0; byte < lesser(bytes, word_bytes); ++byte)
      *target++ = static_cast<Byte>(word >> 8 * byte);
  }
  return words;
}

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
