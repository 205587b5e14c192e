#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace onnx {
class TensorProto;
}  // namespace onnx

namespace onnx2cpp::parser {

/// The files that hold a model's weights. A model can name no file outside its own folder.
class ExternalData {
 public:
  /// For a model that has no folder, and so no such files.
  ExternalData() = default;
  static ExternalData in_folder(const std::string& folder);
  /// The model's path may be a link. Its own folder is then its target's.
  static ExternalData beside(const std::string& model_path);

  std::vector<std::byte> read(const onnx::TensorProto& proto, std::size_t size);
  /// Those read so far.
  std::vector<std::string> files() const { return {files_.begin(), files_.end()}; }

 private:
  std::string locate(const std::string& location) const;

  std::vector<std::filesystem::path> folders_;  ///< Where names are looked up, in turn.
  std::filesystem::path root_;                  ///< Where they must lead. It holds no link.
  std::set<std::string> files_;
  std::map<std::string, std::string> digests_;
};

}  // namespace onnx2cpp::parser
