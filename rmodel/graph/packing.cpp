#include "rmodel/graph/packing.hpp"

#include <utility>

#include "rmodel/support/fail.hpp"

namespace onnx2cpp {

std::size_t packed_size(DType type, std::int64_t elements) {
  std::int64_t bits = 0;
  if (__builtin_mul_overflow(elements, bit_width(type), &bits)) {
    fail("the size of {} {} elements overflows 64 bits", elements, name_of(type));
  }
  return (static_cast<std::size_t>(bits) + 7) / 8;
}

TensorData unpack(DType type, std::vector<std::int64_t> shape, std::vector<std::byte> packed) {
  const std::int64_t count = element_count(shape);
  if (packed.size() != packed_size(type, count)) {
    fail("its shape of {} {} elements takes {} bytes, but the data has {}", count, name_of(type),
         packed_size(type, count), packed.size());
  }
  if (type == DType::boolean) {
    for (std::byte& value : packed) value = value == std::byte{0} ? std::byte{0} : std::byte{1};
  }
  const auto bits = static_cast<unsigned>(bit_width(type));
  if (bits >= 8) return {type, std::move(shape), std::move(packed)};

  const unsigned sign = is_signed_integer(type) ? 1U << (bits - 1) : 0;
  std::vector<std::byte> bytes(static_cast<std::size_t>(count));
  for (std::size_t position = 0; position < bytes.size(); ++position) {
    const std::size_t bit = position * bits;
    unsigned window = std::to_integer<unsigned>(packed[bit / 8]);
    if (bit % 8 + bits > 8) window |= std::to_integer<unsigned>(packed[bit / 8 + 1]) << 8;
    const unsigned field = (window >> (bit % 8)) & ((1U << bits) - 1);
    bytes[position] = static_cast<std::byte>((field ^ sign) - sign);
  }
  return {type, std::move(shape), std::move(bytes)};
}

std::vector<std::byte> pack(const TensorData& data) {
  const auto bytes = data.bytes();
  const auto bits = static_cast<unsigned>(bit_width(data.type()));
  if (bits >= 8) return {bytes.begin(), bytes.end()};

  const auto mask = static_cast<std::byte>((1U << bits) - 1);
  std::vector<std::byte> packed(packed_size(data.type(), data.size()));
  for (std::size_t position = 0; position < bytes.size(); ++position) {
    const std::size_t bit = position * bits;
    packed[bit / 8] |= (bytes[position] & mask) << (bit % 8);
    if (bit % 8 + bits > 8) packed[bit / 8 + 1] |= (bytes[position] & mask) >> (8 - bit % 8);
  }
  return packed;
}

}  // namespace onnx2cpp
