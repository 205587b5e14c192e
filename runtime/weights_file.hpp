#pragma once

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <new>

#include "runtime/checksum.hpp"
#include "runtime/error.hpp"

namespace onnx2cpp_runtime {

/// The start of a weights file. Later versions keep the first two fields, so that they can name each other.
struct WeightsHead {
  char mark[16];           ///< `weights_mark`, unterminated.
  char generator[48];      ///< Its version, and the hash of its runtime.
  std::uint64_t layout;    ///< Identifies the code that reads the weights.
  std::uint64_t checksum;  ///< Of all that follows it in the file.
  char no_weighting[432];  ///< Why `demap` needs a scale with these weights. Empty if it doesn't.
};
static_assert(sizeof(WeightsHead) % 64 == 0, "the weights that follow stay aligned");

constexpr const char* weights_mark = "onnx2cpp weights";

/// What a header expects of its file.
struct WeightsFormat {
  const char* default_path;
  const char* generator;
  std::uint64_t layout;
  std::size_t bytes;  ///< After the head.
};

inline namespace ONNX2CPP_TARGET {

inline const unsigned char* weights_after(const WeightsHead* head) {
  return reinterpret_cast<const unsigned char*>(head + 1);
}

inline std::uint64_t weights_checksum(const WeightsHead* head, std::size_t bytes) {
  return checksum(weights_after(head), bytes, checksum(head->no_weighting, sizeof head->no_weighting));
}

inline void free_weights(const WeightsHead* head) {
  ::operator delete (const_cast<WeightsHead*>(head), std::align_val_t{64});
}

[[noreturn]] inline void refuse_weights(const char* path, const char* cause) {
  char message[1024];
  std::snprintf(message, sizeof message, "weights file '%.560s': %.440s", path, cause);
  fail(message);
}

/// Null if all of the file is as it should be. `text` is room for the answer.
inline const char* fault_in_weights(std::FILE* file, const WeightsFormat& format, WeightsHead* head,
                                    char (&text)[200]) {
  const std::size_t read = std::fread(head, 1, sizeof *head + format.bytes, file);
  if (std::ferror(file) != 0) return std::strerror(errno);
  if (std::memcmp(head->mark, weights_mark, read < sizeof head->mark ? read : sizeof head->mark) != 0)
    return "it isn't a weights file, or is from an older onnx2cpp than this header; generate it again";
  if (read < sizeof *head) return "it is cut off";
  if (std::strncmp(head->generator, format.generator, sizeof head->generator) != 0) {
    std::snprintf(text, sizeof text,
                  "it is from another version of the generator: %.48s, and the header from %.48s",
                  head->generator, format.generator);
    return text;
  }
  if (head->layout != format.layout)
    return "it wasn't written with this header: the graph, the options or a constant that the header holds "
           "differ";
  if (read < sizeof *head + format.bytes) return "it is cut off";
  const bool is_whole = std::fgetc(file) == EOF && weights_checksum(head, format.bytes) == head->checksum;
  return is_whole ? nullptr : "it is damaged, or still being written";
}

/// The caller gives the result to free_weights.
inline const WeightsHead* read_weights(const char* path, const WeightsFormat& format) {
  if (path == nullptr) fail("the path of the weights file is null");
  std::FILE* file = std::fopen(path, "rb");
  if (file == nullptr) refuse_weights(path, std::strerror(errno));
  auto* head = static_cast<WeightsHead*>(
      ::operator new (sizeof(WeightsHead) + format.bytes, std::align_val_t{64}, std::nothrow));
  char text[200];
  const char* fault = head == nullptr ? "out of memory" : fault_in_weights(file, format, head, text);
  std::fclose(file);
  if (fault == nullptr) return head;
  free_weights(head);
  refuse_weights(path, fault);
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
