#include "codegen/model/conversion.hpp"

#include <array>
#include <bit>
#include <cmath>

#include "rmodel/ir/op.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::codegen {
namespace {

ir::Bits cast(ir::Bits value, DType from, DType to) {
  ir::Bits result = value;
  if (from != to) ir::evaluate(ir::Op::cast, to, from, std::array<const ir::Bits*, 1>{&value}, &result, 1);
  return result;
}

/// A long double holds every 64-bit integer.
long double number_of(ir::Bits value, DType type) {
  if (is_float(type)) return std::bit_cast<double>(cast(value, type, DType::float64));
  return is_signed_integer(type) ? static_cast<long double>(static_cast<std::int64_t>(value))
                                 : static_cast<long double>(value);
}

bool holds(DType type, long double number) {
  if (is_float(type)) return true;
  const int value_bits = type == DType::boolean ? 1 : bit_width(type) - (is_signed_integer(type) ? 1 : 0);
  const long double end = std::ldexp(1.0L, value_bits);
  return number == std::floor(number) && number < end && number >= (is_signed_integer(type) ? -end : 0);
}

}  // namespace

TensorData convert_data(const TensorData& data, DType type) {
  if (data.type() == type) return data;
  for (const DType side : {data.type(), type}) {
    if (is_float(side) && bit_width(side) <= 8) {
      fail("{} values can't be made {}; give a .pb file of that type", name_of(data.type()), name_of(type));
    }
  }
  const DType from = storage_type(data.type());
  const DType to = storage_type(type);
  std::vector<std::byte> bytes(static_cast<std::size_t>(data.size()) * byte_size(type));
  for (std::int64_t position = 0; position < data.size(); ++position) {
    const ir::Bits value = ir::read_element(from, data.bytes().data(), position);
    const long double number = number_of(value, from);
    if (!holds(type, number)) fail("{} is not a value of {}", static_cast<double>(number), name_of(type));
    ir::write_element(to, bytes.data(), position, cast(value, from, to));
  }
  return {type, data.shape(), std::move(bytes)};
}

}  // namespace onnx2cpp::codegen
