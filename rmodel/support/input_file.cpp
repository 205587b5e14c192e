#include "rmodel/support/input_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>

namespace onnx2cpp {
namespace {

[[noreturn]] void fail_to_read() { fail("it can't be read: {}", std::generic_category().message(errno)); }

[[noreturn]] void fail_to_open(const std::string& path) {
  if (errno != ENOENT) fail_to_read();
  std::error_code error;
  const std::filesystem::path target = std::filesystem::read_symlink(path, error);
  if (!error)
    fail("it is a link to {}, and there is no such file; fetch it, or copy the real file", target.string());
  fail("there is no such file");
}

}  // namespace

// Without O_NONBLOCK, opening a pipe would wait for a writer.
InputFile::InputFile(const std::string& path)
    : descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) fail_to_open(path);
  struct stat status {};
  if (::fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    ::close(descriptor_);
    if (S_ISDIR(status.st_mode)) fail("it is a directory; name a file inside it");
    fail("it is a pipe or a device; save the data to a regular file first");
  }
  size_ = static_cast<std::uint64_t>(status.st_size);
}

InputFile::~InputFile() { ::close(descriptor_); }

void InputFile::read(std::uint64_t offset, std::span<std::byte> destination) const {
  while (!destination.empty()) {
    const ssize_t got =
        ::pread(descriptor_, destination.data(), destination.size(), static_cast<off_t>(offset));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) fail_to_read();
    if (got == 0) fail("it became shorter while it was being read");
    offset += static_cast<std::uint64_t>(got);
    destination = destination.subspan(static_cast<std::size_t>(got));
  }
}

std::string InputFile::head(std::uint64_t most) const {
  std::string bytes(std::min(most, size_), '\0');
  read(0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

}  // namespace onnx2cpp
