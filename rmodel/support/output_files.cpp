#include "rmodel/support/output_files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <list>
#include <set>
#include <span>

#include "rmodel/support/fail.hpp"
#include "rmodel/support/overloaded.hpp"

namespace onnx2cpp {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to_write(const std::string& path, int error) {
  fail("{}: it can't be written: {}", path, std::generic_category().message(error));
}

/// Where the bytes go: a symbolic link is written through, even if its target doesn't exist yet.
fs::path destination_of(const std::string& path) {
  constexpr int max_links = 40;
  std::error_code error;
  fs::path destination = fs::absolute(path, error);
  if (fs::is_other(destination, error)) return destination;
  for (int links = 0; links < max_links && fs::is_symlink(destination, error); ++links) {
    destination = destination.parent_path() / fs::read_symlink(destination, error);
  }
  destination = fs::weakly_canonical(destination, error);
  if (error) fail_to_write(path, error.value());
  if (!destination.has_filename() || fs::is_directory(destination, error)) fail_to_write(path, EISDIR);
  return destination;
}

/// Holds back signals, so that only SIGKILL can come between the renames.
class SignalPause {
 public:
  SignalPause() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  ~SignalPause() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  SignalPause(const SignalPause&) = delete;
  SignalPause& operator=(const SignalPause&) = delete;

 private:
  sigset_t before_{};
};

/// A file that has no name until it is complete, where the file system allows, so that a kill leaves nothing.
class PendingFile {
 public:
  PendingFile(const OutputFile& file, fs::path destination)
      : file_(file), destination_(std::move(destination)) {}
  ~PendingFile() {
    if (descriptor_ >= 0) ::close(descriptor_);
    if (!temporary_.empty()) ::unlink(temporary_.c_str());
  }
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;

  void write() {
    open();
    const auto append_text = [this](std::string_view text) { append(std::as_bytes(std::span(text))); };
    std::visit(Overloaded{[&](const std::string& text) { append_text(text); },
                          [&](const std::vector<std::byte>& bytes) { append(bytes); },
                          [&](const OutputFile::Pieces& pieces) { pieces(append_text); }},
               file_.contents);
    // Some file systems report a full disk only now.
    if (!is_stream_) require(::fsync(descriptor_) == 0 || errno == EINVAL);
  }

  void give_temporary_name() {
    if (is_stream_ || !temporary_.empty()) return;
    const std::string self = fmt::format("/proc/self/fd/{}", descriptor_);
    claim_name([&](const char* name) {
      return ::linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW);
    });
  }

  void publish() {
    if (is_stream_) return;
    require(::rename(temporary_.c_str(), destination_.c_str()) == 0);
    temporary_.clear();
  }

 private:
  void require(bool succeeded) const {
    if (!succeeded) fail_to_write(file_.path, errno);
  }

  void append(std::span<const std::byte> rest) const {
    while (!rest.empty()) {
      const ssize_t written = ::write(descriptor_, rest.data(), rest.size());
      if (written < 0 && errno == EINTR) continue;
      require(written >= 0);
      rest = rest.subspan(static_cast<std::size_t>(written));
    }
  }

  template <class Create>
  void claim_name(const Create& create) {
    static std::atomic<unsigned> counter;
    while (temporary_.empty()) {
      const fs::path name =
          destination_.parent_path() / fmt::format(".onnx2cpp-{}-{}", ::getpid(), counter++);
      const bool is_made = create(name.c_str()) >= 0;
      require(is_made || errno == EEXIST);
      if (is_made) temporary_ = name;
    }
  }

  void open() {
    std::error_code error;
    is_stream_ = fs::is_other(destination_, error);  // A pipe or device must be written, not replaced.
    if (is_stream_) {
      descriptor_ = ::open(destination_.c_str(), O_WRONLY | O_CLOEXEC);
      return require(descriptor_ >= 0);
    }
    fs::create_directories(destination_.parent_path(), error);
    if (error) fail_to_write(file_.path, error.value());
    const mode_t mode = file_.is_executable ? 0777 : 0666;
#if defined(O_TMPFILE)
    if (fs::exists("/proc/self/fd", error)) {
      descriptor_ = ::open(destination_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
      if (descriptor_ >= 0) return;
    }
#endif
    claim_name([&](const char* name) {
      return descriptor_ = ::open(name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    });
  }

  const OutputFile& file_;
  fs::path destination_;
  fs::path temporary_;
  int descriptor_ = -1;
  bool is_stream_ = false;
};

}  // namespace

void write_files(const std::vector<OutputFile>& files, const std::vector<std::string>& inputs) {
  std::list<PendingFile> pending;
  std::set<fs::path> destinations;
  for (const OutputFile& file : files) {
    const fs::path destination = destination_of(file.path);
    if (!destinations.insert(destination).second)
      fail("{}: two outputs have this path; rename one", file.path);
    for (const std::string& input : inputs) {
      std::error_code error;
      if (fs::equivalent(destination, input, error)) {
        fail("{}: writing it would overwrite the input {}; choose another path", file.path, input);
      }
    }
    pending.emplace_back(file, destination);
  }
  for (PendingFile& file : pending) file.write();
  const SignalPause pause;
  for (PendingFile& file : pending) file.give_temporary_name();
  for (PendingFile& file : pending) file.publish();
}

std::string beside(const std::string& path, const std::string& file_name) {
  return fs::path(path).replace_filename(file_name).string();
}

std::string file_name_of(const std::string& path) { return fs::path(path).filename().string(); }

}  // namespace onnx2cpp
