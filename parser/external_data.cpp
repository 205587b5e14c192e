#include "parser/external_data.hpp"

#include <onnx/onnx_pb.h>
#include <openssl/evp.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <memory>
#include <optional>

#include "rmodel/support/input_file.hpp"

namespace onnx2cpp::parser {
namespace {

namespace fs = std::filesystem;

std::optional<std::string> external_entry(const onnx::TensorProto& proto, std::string_view key) {
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == key) return entry.value();
  }
  return std::nullopt;
}

std::uint64_t external_number(const onnx::TensorProto& proto, std::string_view key, std::uint64_t fallback) {
  const auto text = external_entry(proto, key);
  if (!text) return fallback;
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text->data(), text->data() + text->size(), number);
  if (error != std::errc{} || end != text->data() + text->size()) {
    fail("the {} of its external data, '{}', is not a number of bytes", key, *text);
  }
  return number;
}

std::string sha1_of(const InputFile& file) {
  const auto require = [](bool succeeded) {
    if (!succeeded) fail("OpenSSL can't compute its SHA-1");
  };
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  require(context && EVP_DigestInit(context.get(), EVP_sha1()) == 1);
  std::vector<std::byte> piece(std::size_t{1} << 20);
  for (std::uint64_t offset = 0; offset < file.size(); offset += piece.size()) {
    piece.resize(std::min<std::uint64_t>(piece.size(), file.size() - offset));
    file.read(offset, piece);
    require(EVP_DigestUpdate(context.get(), piece.data(), piece.size()) == 1);
  }
  std::array<unsigned char, 20> digest{};
  require(EVP_DigestFinal(context.get(), digest.data(), nullptr) == 1);
  std::string text;
  for (const unsigned char byte : digest) text += fmt::format("{:02x}", byte);
  return text;
}

/// Empty if there is no such file.
fs::path resolved(const fs::path& path) {
  std::error_code error;
  return fs::canonical(path, error);
}

bool is_under(const fs::path& path, const fs::path& folder) {
  return !folder.empty() &&
         std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

}  // namespace

ExternalData ExternalData::in_folder(const std::string& folder) {
  ExternalData data;
  data.folders_ = {folder};
  data.root_ = resolved(fs::path(folder) / ".");
  return data;
}

// In a cache of models, the model and its weights are links side by side, whose targets have other names.
ExternalData ExternalData::beside(const std::string& model_path) {
  ExternalData data;
  data.root_ = resolved(model_path).parent_path();
  data.folders_ = {fs::path(model_path).parent_path(), data.root_};
  return data;
}

std::vector<std::byte> ExternalData::read(const onnx::TensorProto& proto, std::size_t size) {
  const std::string path = locate(external_entry(proto, "location").value_or(""));
  const std::uint64_t offset = external_number(proto, "offset", 0);
  const std::uint64_t length = external_number(proto, "length", size);
  if (length != size && length != 0)
    fail("its shape takes {} bytes, but its external data has {}", size, length);
  files_.insert(path);
  return concerning("its external data " + path, [&] {
    const InputFile file(path);
    if (file.head(64).starts_with("version https://git-lfs")) {
      fail("it is a Git LFS pointer; fetch the real file with `git lfs pull`");
    }
    if (offset > file.size() || size > file.size() - offset) {
      fail("it is cut off: it has {} bytes, and {} are needed at offset {}; copy or download it again",
           file.size(), size, offset);
    }
    if (const std::string wanted = external_entry(proto, "checksum").value_or(""); !wanted.empty()) {
      std::string& digest = digests_[path];
      if (digest.empty()) digest = sha1_of(file);
      if (strcasecmp(digest.c_str(), wanted.c_str()) != 0) {
        fail(
            "its SHA-1 is {}, but the model's checksum is '{}': it is damaged, or another model's; copy or "
            "download both again",
            digest, wanted);
      }
    }
    std::vector<std::byte> bytes(size);
    file.read(offset, bytes);
    return bytes;
  });
}

std::string ExternalData::locate(const std::string& location) const {
  const fs::path relative = fs::path(location).lexically_normal();
  if (location.empty() || location.find('\0') != std::string::npos)
    fail("its external data has no valid location");
  if (relative.is_absolute() || *relative.begin() == "..") {
    fail("its external data '{}' lies outside the model's folder; save the weights beside the model",
         location);
  }
  if (folders_.empty())
    fail("its data is in the file '{}', so the model must be read from its folder", location);
  for (const fs::path& folder : folders_) {
    const fs::path target = resolved(folder / relative);
    if (target.empty()) continue;
    if (is_under(target, root_)) return (folder / relative).string();
    fail(
        "through a link, its external data '{}' is {}, outside the model's folder {}; if those are its "
        "weights, copy both files into one folder",
        location, target.string(), root_.string());
  }
  fail("its external data {} is missing; keep that file beside the model",
       (folders_.front() / relative).string());
}

}  // namespace onnx2cpp::parser
