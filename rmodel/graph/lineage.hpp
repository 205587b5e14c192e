#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string_view>

namespace onnx2cpp {

/// How data was made from the weights that --swappable keeps out of the code. Such data is "trained": no
/// choice may follow from its values, and it is the same as other data only where the lineage is.
struct Lineage {
  /// What it was made from, at the narrowest.
  enum class Source : std::uint8_t { none, numbers, signed_bytes, unsigned_bytes };

  Source source = Source::none;
  std::uint64_t path = 0;  ///< A hash of the stored tensors and of what was done to them. For comparing only.

  bool is_trained() const { return source != Source::none; }
  bool is_quantized() const { return source > Source::numbers; }

  Lineage then(std::uint64_t step) const {
    return is_trained() ? Lineage{source, mixed(path, step)} : Lineage{};
  }
  Lineage then(std::string_view step) const { return then(std::hash<std::string_view>()(step)); }
  Lineage with(const Lineage& other) const {
    return Lineage{std::max(source, other.source), path}.then(other.path);
  }

  static std::uint64_t mixed(std::uint64_t sum, std::uint64_t word) {
    sum = (sum * 0x9e3779b97f4a7c15U + word + 1) * 0xd6e8feb86659fd93U;
    return sum ^ sum >> 32;
  }

  bool operator==(const Lineage&) const = default;
};

}  // namespace onnx2cpp
