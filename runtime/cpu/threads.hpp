#pragma once

#include <cstdint>

#include "runtime/cpu/pool.hpp"
#include "runtime/error.hpp"

namespace onnx2cpp_runtime {

/// Owns the Pool of a session that has more than one thread.
class Threads {
 public:
  /// `cores` is a list such as "2,4-6", with one core for each thread but the caller; or empty.
  ONNX2CPP_TAGGED Threads(int count, const char* cores) : Threads() {
    if (count < 1 || count > system_threads::most_cores) fail("Options::threads must be from 1 to 1024");
    int listed[system_threads::most_cores];
    const int pinned = read_cores(cores, listed);
    if (pinned != 0 && pinned != count - 1)
      fail(
          "Options::cores must be a list such as 2,4-6, with one core for each of Options::threads but the "
          "caller");
    if (count == 1 || !system_threads::exist) return;
    count_ = count;
    pool_ = new Pool(count);
    for (int number = 0; number < count - 1; ++number) {
      if (const char* cause = pool_->add_thread(pinned != 0 ? listed[number] : -1)) fail(cause);
    }
  }
  ONNX2CPP_TAGGED Threads(Threads&& other) noexcept { swap(other); }
  ONNX2CPP_TAGGED Threads& operator=(Threads&& other) noexcept {
    swap(other);
    return *this;
  }
  ONNX2CPP_TAGGED ~Threads() { delete pool_; }

  ONNX2CPP_TAGGED Pool* pool() const { return pool_; }
  ONNX2CPP_TAGGED int count() const { return count_; }

 private:
  // After a constructor that delegates, the destructor runs even if it fails.
  ONNX2CPP_TAGGED Threads() {}  // NOLINT(modernize-use-equals-default): a defaulted one takes no tag

  ONNX2CPP_TAGGED void swap(Threads& other) {
    Pool* const pool = pool_;
    const int count = count_;
    pool_ = other.pool_;
    count_ = other.count_;
    other.pool_ = pool;
    other.count_ = count;
  }

  /// Negative if there is none.
  ONNX2CPP_TAGGED static int read_core(const char*& text) {
    while (*text == ' ') ++text;
    int core = -1;
    for (; *text >= '0' && *text <= '9' && core < system_threads::most_cores; ++text)
      core = (core < 0 ? 0 : 10 * core) + (*text - '0');
    while (*text == ' ') ++text;
    return core < system_threads::most_cores ? core : -1;
  }

  /// Returns their number, or -1 for anything but a list.
  ONNX2CPP_TAGGED static int read_cores(const char* text, int* cores) {
    int count = 0;
    for (bool has_more = *text != 0; has_more; has_more = *text++ == ',') {
      int first = read_core(text);
      const int last = *text == '-' ? read_core(++text) : first;
      if (first < 0 || last < first || count + last - first >= system_threads::most_cores ||
          (*text != ',' && *text != 0))
        return -1;
      while (first <= last) cores[count++] = first++;
    }
    return count;
  }

  Pool* pool_ = nullptr;
  int count_ = 1;
};

}  // namespace onnx2cpp_runtime
