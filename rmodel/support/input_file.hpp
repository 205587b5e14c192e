#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "rmodel/support/fail.hpp"

namespace onnx2cpp {

/// A regular file, open for reading. Errors give the cause alone: the caller says which file it is.
class InputFile {
 public:
  explicit InputFile(const std::string& path);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  std::uint64_t size() const { return size_; }
  void read(std::uint64_t offset, std::span<std::byte> destination) const;
  /// The first bytes, or fewer if the file is shorter.
  std::string head(std::uint64_t most) const;
  std::string contents() const { return head(size_); }

 private:
  int descriptor_;
  std::uint64_t size_ = 0;
};

/// Runs an action, and puts "subject: " before the message of any Error.
template <class Action>
auto concerning(const std::string& subject, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail("{}: {}", subject, error.what());
  }
}

}  // namespace onnx2cpp
