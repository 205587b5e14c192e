#pragma once

#include <dlfcn.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cinttypes>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>

#include "runtime/error.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace oai {

/// The folder of the library that this code is in.
ONNX2CPP_HIDDEN inline std::string own_folder() {
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(&own_folder), &library) == 0) fail("the plugin can't find its own file");
  const std::string path = library.dli_fname;
  const std::size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash + 1);
}

/// The gNB may change its working folder later.
inline std::string absolute_folder(const std::string& folder) {
  char resolved[PATH_MAX];
  if (realpath(folder.c_str(), resolved) == nullptr)
    fail(("the folder '" + folder + "': " + std::strerror(errno)).c_str());
  return resolved;
}

/// Loads a model's weights file whenever that has changed.
class WeightsWatch {
 public:
  using Load = std::uint64_t (*)(const char* path, bool needs_weighting);

  /// Fails unless the file can be loaded now.
  WeightsWatch(std::string path, Load load, bool needs_weighting)
      : path_(std::move(path)),
        load_(load),
        needs_weighting_(needs_weighting),
        seen_(stamp()),
        id_(load(path_.c_str(), needs_weighting)) {}

  /// A file that is still being written is refused, and tried again when it has changed.
  void look(const char* name) {
    if (const Stamp now = stamp(); std::exchange(seen_, now) == now) return;
    try {
      id_ = load_(path_.c_str(), needs_weighting_);
      std::fprintf(stderr, "onnx2cpp: %s: now with the weights %016" PRIx64 "\n", name, id_);
    } catch (const std::exception& error) {
      ++refusals_;
      std::fprintf(stderr, "onnx2cpp: %s: keeps the weights %016" PRIx64 ": %s\n", name, id_, error.what());
    }
  }

  std::uint64_t id() const { return id_; }
  std::uint64_t refusals() const { return refusals_; }

 private:
  using Stamp = std::array<std::int64_t, 4>;

  // The time of the last change, which no copy can set back.
  Stamp stamp() const {
    struct stat file {};
    if (stat(path_.c_str(), &file) != 0) return {};
    return {static_cast<std::int64_t>(file.st_ino), file.st_size, file.st_ctim.tv_sec, file.st_ctim.tv_nsec};
  }

  std::string path_;
  Load load_;
  bool needs_weighting_;
  Stamp seen_;
  std::uint64_t id_;
  std::uint64_t refusals_ = 0;
};

}  // namespace oai
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
