#include "cli/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <sched.h>
#include <chrono>
#include <filesystem>
#include <map>

#include "rmodel/support/input_file.hpp"

namespace onnx2cpp::cli {
namespace {

std::string reason(int error) { return std::generic_category().message(error); }

bool is_ignored(int signal) {
  struct sigaction action {};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

/// The child leads a process group, so that a compiler's own children can be ended with it, and its
/// temporary files go into the folder.
pid_t spawn(CommandLine command, const std::string& folder, const std::string& log, const sigset_t& mask) {
  std::vector<std::string> environment{"TMPDIR=" + folder};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("TMPDIR=")) environment.emplace_back(*entry);
  }
  const std::string output = log + ".output";
  const std::string errors = log + ".errors";
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, output.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, errors.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &mask);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
  pid_t child = 0;
  const int error = posix_spawnp(&child, command.front().c_str(), &files, &attributes,
                                 pointers_to(command).data(), pointers_to(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) fail("'{}' can't be started: {}", command.front(), reason(error));
  return child;
}

/// Those that are left are killed with it.
struct Children {
  Children() = default;
  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;
  ~Children() {
    for (const auto& [child, number] : numbers) {
      kill(-child, SIGKILL);
      waitpid(child, nullptr, 0);
    }
  }

  std::map<pid_t, std::size_t> numbers;
};

class ProgressLine {
 public:
  explicit ProgressLine(const std::string& activity)
      : activity_(isatty(STDERR_FILENO) != 0 ? activity : "") {}
  ~ProgressLine() {
    if (is_shown_) std::fputs("\r\033[K", stderr);
  }
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;

  void update() {
    const auto seconds = (std::chrono::steady_clock::now() - start_) / std::chrono::seconds(1);
    if (activity_.empty() || seconds == 0) return;
    std::fputs(fmt::format("\r{}: {} s", activity_, seconds).c_str(), stderr);
    is_shown_ = true;
  }

 private:
  std::string activity_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool is_shown_ = false;
};

}  // namespace

Scratch::Scratch() {
  sigemptyset(&held_);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGCHLD}) {
    if (!is_ignored(signal)) sigaddset(&held_, signal);
  }
  const char* parent = std::getenv("TMPDIR");
  folder_ =
      std::filesystem::absolute(parent != nullptr && *parent != '\0' ? parent : "/tmp") / "onnx2cpp-XXXXXX";
  sigprocmask(SIG_BLOCK, &held_, &before_);
  if (mkdtemp(folder_.data()) == nullptr) {
    const int error = errno;
    sigprocmask(SIG_SETMASK, &before_, nullptr);
    fail("the temporary folder {} can't be made: {}; set TMPDIR", folder_, reason(error));
  }
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
  sigprocmask(SIG_SETMASK, &before_, nullptr);
}

std::size_t core_count() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? static_cast<std::size_t>(CPU_COUNT(&cores)) : 1;
}

std::vector<Outcome> Scratch::run_all(const std::vector<CommandLine>& commands, const std::string& activity,
                                      Clock::time_point deadline) const {
  constexpr timespec tick{0, 250'000'000};
  const auto log_of = [&](std::size_t number) { return fmt::format("{}/.{}", folder_, number); };
  std::vector<Outcome> outcomes(commands.size(), {0, SIGKILL, "", ""});
  Children running;
  ProgressLine progress(activity);
  for (std::size_t next = 0; (next < commands.size() || !running.numbers.empty()) && Clock::now() < deadline;
       progress.update()) {
    for (; next < commands.size() && running.numbers.size() < core_count(); ++next)
      running.numbers.emplace(spawn(commands[next], folder_, log_of(next), before_), next);
    const std::size_t ended = std::erase_if(running.numbers, [&](const auto& child) {
      int status = 0;
      if (waitpid(child.first, &status, WNOHANG) == 0) return false;
      outcomes[child.second] = {WEXITSTATUS(status), WIFSIGNALED(status) ? WTERMSIG(status) : 0,
                                InputFile(log_of(child.second) + ".output").contents(),
                                InputFile(log_of(child.second) + ".errors").contents()};
      return true;
    });
    if (const int signal = ended == 0 ? sigtimedwait(&held_, nullptr, &tick) : 0;
        signal > 0 && signal != SIGCHLD) {
      raise(signal);  // It takes effect once the destructor has removed the folder.
      fail("interrupted");
    }
  }
  return outcomes;
}

}  // namespace onnx2cpp::cli
