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

#include "rmodel/support/input_file.hpp"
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

const OutputFile::Link* as_link(const OutputFile& file) {
  return std::get_if<OutputFile::Link>(&file.contents);
}

fs::path destination_of(const OutputFile& file) {
  return as_link(file) != nullptr ? fs::absolute(file.path) : destination_of(file.path);
}

bool may_replace(const OutputFile& file, const fs::path& destination) {
  std::error_code error;
  if (as_link(file) != nullptr) return fs::is_symlink(destination, error) || !fs::exists(destination, error);
  if (!file.is_ours || !fs::is_regular_file(destination, error)) return true;
  return concerning(file.path, [&] {
    const InputFile existing(destination);
    return existing.size() == 0 || file.is_ours(existing);
  });
}

bool is_up_to_date(const OutputFile& file) {
  const auto* text = std::get_if<std::string>(&file.contents);
  std::error_code error;
  return file.keeps_time && text != nullptr && fs::file_size(file.path, error) == text->size() &&
         concerning(file.path, [&] { return InputFile(file.path).head(text->size()) == *text; });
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
    if (as_link(file_) != nullptr) return make_folder();
    open();
    const auto append_text = [this](std::string_view text) { append(std::as_bytes(std::span(text))); };
    std::visit(Overloaded{[&](const std::string& text) { append_text(text); },
                          [&](const std::vector<std::byte>& bytes) { append(bytes); },
                          [&](const OutputFile::Pieces& pieces) { pieces(append_text); },
                          [](const OutputFile::Link&) {}},
               file_.contents);
    // Some file systems report a full disk only now.
    if (!is_stream_) require(::fsync(descriptor_) == 0 || errno == EINVAL);
  }

  void give_temporary_name() {
    if (is_stream_ || !temporary_.empty()) return;
    if (const auto* link = as_link(file_))
      return claim_name([&](const char* name) { return ::symlink(link->target.c_str(), name); });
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

  template <class Make>
  void claim_name(const Make& make) {
    static std::atomic<unsigned> counter;
    while (temporary_.empty()) {
      const fs::path name =
          destination_.parent_path() / fmt::format(".onnx2cpp-{}-{}", ::getpid(), counter++);
      const bool is_made = make(name.c_str()) >= 0;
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
    make_folder();
    struct stat old {};
    if (::stat(destination_.c_str(), &old) != 0) return create(file_.is_executable ? 0777 : 0666);
    create(0600);
    // What the old file's group was allowed must not pass to another group.
    const bool has_group = ::fchown(descriptor_, old.st_uid, old.st_gid) == 0 ||
                           ::fchown(descriptor_, static_cast<uid_t>(-1), old.st_gid) == 0;
    // A file system without modes refuses, and has given both files the same.
    ::fchmod(descriptor_, old.st_mode & (has_group ? 0777 : 0707));
  }

  void make_folder() const {
    std::error_code error;
    fs::create_directories(destination_.parent_path(), error);
    if (error) fail_to_write(file_.path, error.value());
  }

  void create(mode_t mode) {
#if defined(O_TMPFILE)
    if (std::error_code error; fs::exists("/proc/self/fd", error)) {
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

OutputFile::Recognizer marked_by(std::string text) {
  constexpr std::uint64_t searched_bytes = 4 << 20;  // Past the code of a small program.
  return [text = std::move(text)](const InputFile& file) {
    return file.head(searched_bytes).find(text) != std::string::npos;
  };
}

void check_destinations(const std::vector<OutputFile>& files, const std::vector<std::string>& inputs) {
  std::set<fs::path> destinations;
  for (const OutputFile& file : files) {
    const fs::path destination = destination_of(file);
    if (!destinations.insert(destination).second)
      fail("{}: two outputs have this path; rename one", file.path);
    for (const std::string& input : inputs) {
      std::error_code error;
      if (as_link(file) == nullptr && fs::equivalent(destination, input, error)) {
        fail("{}: writing it would overwrite the input {}; choose another path", file.path, input);
      }
    }
    if (!may_replace(file, destination)) {
      fail(
          "{}: writing it would overwrite a file that onnx2cpp didn't write; move that one away, or choose "
          "another name or folder",
          file.path);
    }
  }
}

void write_files(const std::vector<OutputFile>& files, const std::vector<std::string>& inputs) {
  check_destinations(files, inputs);
  std::list<PendingFile> pending;
  for (const OutputFile& file : files) {
    if (!is_up_to_date(file)) pending.emplace_back(file, destination_of(file));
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
