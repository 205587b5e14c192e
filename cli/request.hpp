#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "codegen/options.hpp"

namespace onnx2cpp::cli {

/// The command line itself is wrong, whatever the model: exit status 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

enum class Command : std::uint8_t { header, inspect, build, verify, bench, profile, tune };

/// Options that name tensors, as typed. Names may hold the separators, so splitting them needs the model.
struct Assignments {
  std::vector<std::string> shapes;
  std::vector<std::string> dims;
  std::vector<std::string> constants;
  std::vector<std::string> max_sizes;
  std::vector<std::string> int16;
  std::vector<std::string> sizes;
  std::vector<std::string> outputs;
  std::vector<std::string> states;
};

struct Request {
  Command command = Command::header;
  std::string model;
  std::string output;
  Options options;
  Assignments assignments;
  std::string save_ir;
  std::string depfile;
  bool quiet = false;

  bool json = false;
  bool dot = false;
  bool on_cuda = false;
  bool is_elsewhere = false;
  std::string keep;
  std::string data;
  std::string dump;
  std::string session_options;
  std::optional<double> budget_seconds;
  std::optional<double> relative_tolerance;
  std::optional<double> absolute_tolerance;
};

/// Empty if it has printed the help or the version.
std::optional<Request> read_command_line(std::vector<std::string> arguments);

}  // namespace onnx2cpp::cli
