#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace onnx2cpp {

class InputFile;

struct OutputFile {
  using Sink = std::function<void(std::string_view)>;
  /// Hands over a text piece by piece, where the whole would take too much memory.
  using Pieces = std::function<void(const Sink&)>;
  struct Link {
    std::string target;
  };
  using Contents = std::variant<std::string, std::vector<std::byte>, Pieces, Link>;
  /// Whether an existing file is of the kind that is about to be written.
  using Recognizer = std::function<bool(const InputFile&)>;

  std::string path;
  Contents contents;
  Recognizer is_ours{};  ///< Empty for a path that the user chose: any file there is replaced.
  bool is_executable = false;
  bool keeps_time =
      false;  ///< A file that holds this text already is left alone, so that nothing is rebuilt.
};

/// Recognizes the files that hold this text near their start.
OutputFile::Recognizer marked_by(std::string text);

/// Throws Error if two are the same file, one is among the inputs, or one would replace a file that isn't
/// ours. The contents may still be missing.
void check_destinations(const std::vector<OutputFile>& files, const std::vector<std::string>& inputs);

/// Writes all of the files or none, making their folders. No file takes its name before all are on the disk.
/// A file that is replaced keeps its permissions. Throws Error as `check_destinations` does.
void write_files(const std::vector<OutputFile>& files, const std::vector<std::string>& inputs = {});

/// The path of another file in the same folder.
std::string beside(const std::string& path, const std::string& file_name);
std::string file_name_of(const std::string& path);

}  // namespace onnx2cpp
