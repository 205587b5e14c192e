#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "rmodel/ir/program.hpp"
#include "runtime/cpu/layout.hpp"

namespace onnx2cpp::codegen {

/// All constants of a header in one block of bytes, which both devices and all entry points share.
/// Equal contents of one lineage are stored once. Every offset is a multiple of 64.
class WeightTable {
 public:
  /// Of a constant as it is.
  std::size_t offset_of(const ir::Buffer* constant);
  /// Of a MatMul's constant right side, in panels.
  std::size_t offset_of_panels(const ir::MatMul& product,
                               std::int64_t width = onnx2cpp_runtime::layout::panel_width);
  /// Of any other data. The name is for the listing.
  std::size_t add(const TensorData& data, const std::string& name);

  /// 64 bytes follow the last constant, so that a whole vector may be read from any element.
  /// Each constant is let go as it is copied, so that the weights are never held twice. `lead` zeros come
  /// first.
  std::vector<std::byte> take_bytes(std::size_t lead = 0);
  std::size_t size() const { return size_; }
  /// What `take_bytes` would give now.
  std::size_t size_with_margin() const;
  /// Comment lines that say what stands where.
  const std::string& listing() const { return listing_; }

 private:
  std::map<std::size_t, TensorData> constants_;  ///< By offset.
  std::size_t size_ = 0;
  std::unordered_multimap<std::uint64_t, std::size_t> offsets_by_checksum_;
  std::map<std::tuple<std::uint32_t, std::int64_t, std::int64_t, std::int64_t>, std::size_t> panels_;
  std::string listing_;
};

/// Matrices of 32-bit elements as [matrix][panel][depth][width], the last panel padded with zeros.
TensorData pack_panels(const TensorData& right, std::int64_t depth, std::int64_t columns,
                       std::int64_t width = onnx2cpp_runtime::layout::panel_width);

/// The pointer to a constant, in code that has `const unsigned char* weights`.
std::string weight_pointer(DType type, std::size_t offset);

/// Bytes as the lines of one string literal: what compilers read fastest.
std::string byte_string(std::span<const std::byte> bytes);

}  // namespace onnx2cpp::codegen
