#pragma once

#include <chrono>
#include <csignal>
#include <string>
#include <vector>

namespace onnx2cpp::cli {

/// A program and its arguments. No shell ever sees them.
using CommandLine = std::vector<std::string>;

using Clock = std::chrono::steady_clock;

/// That this process may use.
std::size_t core_count();

struct Outcome {
  int status = 0;  ///< The exit status; meaningless if a signal ended it.
  int signal = 0;
  std::string output;
  std::string errors;
};

/// A temporary folder in which child processes run. While it lives, the signals that ask this process to end
/// wait, so that the children and the folder go first.
class Scratch {
 public:
  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  const std::string& folder() const { return folder_; }

  /// On a terminal a long wait shows `activity` and the seconds, unless that is empty.
  Outcome run(const CommandLine& command, const std::string& activity) const {
    return run_all({command}, activity).front();
  }
  /// Runs as many at once as there are cores. Those that haven't ended by the deadline end with SIGKILL.
  std::vector<Outcome> run_all(const std::vector<CommandLine>& commands, const std::string& activity,
                               Clock::time_point deadline = Clock::time_point::max()) const;

 private:
  std::string folder_;
  sigset_t held_{};
  sigset_t before_{};
};

}  // namespace onnx2cpp::cli
