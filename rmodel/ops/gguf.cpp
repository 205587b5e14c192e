// DequantizePacked: the block formats of GGUF files.
#include <cstdint>
#include <string>
#include <vector>

#include "rmodel/ops/convert.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

Expr as_float32(Expr value) { return cast(DType::float32, value); }

/// The bytes of one block. Offsets count from its start, and integers come as int32.
struct Packed {
  Builder& builder;
  Tensor bytes;
  Expr start;

  Expr byte(Expr offset) const { return cast(DType::int32, bytes({start + offset})); }
  Expr signed_byte(Expr offset) const { return bit_xor(byte(offset), 128) - 128; }
  Expr pair(Expr offset) const { return bit_or(byte(offset), shift_left(byte(offset + 1), 8)); }
  Expr half(Expr offset) const {
    return as_float32(bitcast(DType::float16, cast(DType::uint16, pair(offset))));
  }
  Expr single(Expr offset) const {
    return bitcast(DType::float32, bit_or(pair(offset), shift_left(pair(offset + 2), 16)));
  }

  /// One of the fields from `offset` on. They fill the lowest bits of a run of bytes, then the bits above
  /// those, and so on, before they go on to the next run.
  Expr field(Expr offset, Expr position, int bits, int run) const {
    const int per_byte = 8 / bits;
    const Expr layer = floor_div(position, run);
    const Expr holder = byte(offset + floor_div(layer, per_byte) * run + floor_mod(position, run));
    return bit_and(shift_right(holder, cast(DType::int32, floor_mod(layer, per_byte) * bits)),
                   (1 << bits) - 1);
  }

  /// Entry `position` of a short table.
  Expr entry(const std::vector<std::int32_t>& table, Expr position) const {
    return builder.constant(TensorData::of(DType::int32, {std::ssize(table)}, table))(
        {cast(DType::int64, position)});
  }
};

Expr five_bits(const Packed& block, int offset, Expr at) {
  return block.field(offset, at, 1, 1) * 16 + block.field(offset + 4, at, 4, 16);
}

Expr uneven_level(const Packed& block, Expr code) {
  return as_float32(
      block.entry({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}, code));
}

/// Twice the value of a float4e2m1.
Expr doubled_float4(const Packed& block, Expr code) {
  return as_float32(block.entry({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, code));
}

Expr q2_k(const Packed& block, Expr at) {
  const Expr group = floor_div(at, 16);
  return block.half(80) * as_float32(block.field(0, group, 4, 16)) * as_float32(block.field(16, at, 2, 32)) -
         block.half(82) * as_float32(block.field(0, group + 16, 4, 16));
}

Expr q3_k(const Packed& block, Expr at) {
  const Expr group = floor_div(at, 16);
  const Expr scale = block.field(96, group, 4, 8) + block.field(104, group, 2, 4) * 16 - 32;
  return block.half(108) * as_float32(scale) *
         as_float32(block.field(32, at, 2, 32) + block.field(0, at, 1, 32) * 4 - 4);
}

/// Q4_K and Q5_K have a scale and a minimum of six bits for each 32 codes.
Expr with_six_bit_scales(const Packed& block, Expr at, Expr code) {
  const Expr column = floor_mod(floor_div(at, 32), 4);
  const auto six_bits = [&](int which) {
    const Expr early = block.byte(column + 4 + 4 * which);
    const Expr late = shift_right(early, 6) * 16 + block.field(12, column + 4 * which, 4, 4);
    return as_float32(select(at < 128, bit_and(early, 63), late));
  };
  return block.half(0) * six_bits(0) * as_float32(code) - block.half(2) * six_bits(1);
}

Expr q6_k(const Packed& block, Expr at) {
  const Expr code = block.field(0, at, 4, 64) + block.field(128, at, 2, 32) * 16 - 32;
  return block.half(208) * as_float32(block.signed_byte(floor_div(at, 16) + 192)) * as_float32(code);
}

Expr iq4_xs(const Packed& block, Expr at) {
  const Expr group = floor_div(at, 32);
  const Expr scale = block.field(4, group, 4, 1) + block.field(2, group, 2, 1) * 16 - 32;
  return block.half(0) * as_float32(scale) * uneven_level(block, block.field(8, at, 4, 16));
}

/// A byte is a fraction whose leading ternary digits are the codes. The runs have 32, 16 and 4 bytes.
Expr tq1_0(const Packed& block, Expr at) {
  const auto digit = [&](int offset, int run) {
    const Expr position = clamp(at - offset * 5, 0, run * 5 - 1);
    const Expr power = block.entry({1, 3, 9, 27, 81}, floor_div(position, run));
    return shift_right(bit_and(block.byte(floor_mod(position, run) + offset) * power, 255) * 3, 8);
  };
  return block.half(52) *
         as_float32(select(at < 160, digit(0, 32), select(at < 240, digit(32, 16), digit(48, 4))) - 1);
}

// Here the greatest exponent is a number, and not NaN.
Expr mxfp4(const Packed& block, Expr at) {
  const Expr exponent = block.byte(0);
  const Expr bits = select(exponent < 2, shift_left(exponent + 1, 21), shift_left(exponent - 1, 23));
  return bitcast(DType::float32, bits) * doubled_float4(block, block.field(1, at, 4, 16));
}

// A scale has no sign, and the code that is otherwise NaN means 0.
Expr nvfp4(const Packed& block, Expr at) {
  const Expr code = block.byte(floor_div(at, 16));
  const Expr magnitude = bit_and(code, 127);
  const Expr scale = select(equal(magnitude, 127), select(equal(code, 127), as_float32(0), as_float32(480)),
                            decoded(DType::float8e4m3fn, magnitude));
  return scale * 0.5 * doubled_float4(block, block.field(4, at, 4, 8));
}

struct BlockFormat {
  int elements;
  int bytes;
  Expr (*element)(const Packed& block, Expr at);
};

// clang-format off
BlockFormat format_of(const Node& node) {
  using In = const Packed&;
  if (!node.has("format")) fail("the attribute 'format' is missing");
  return choice_attribute<BlockFormat>(node, "format", {
      {"gguf:q1_0", {128, 18, [](In in, Expr at) { return in.half(0) * as_float32(in.field(2, at, 1, 1) * 2 - 1); }}},
      {"gguf:q2_0", {64, 18, [](In in, Expr at) { return in.half(0) * as_float32(in.field(2, at, 2, 1) - 1); }}},
      {"gguf:q4_0", {32, 18, [](In in, Expr at) { return in.half(0) * as_float32(in.field(2, at, 4, 16) - 8); }}},
      {"gguf:q4_1", {32, 20, [](In in, Expr at) { return in.half(0) * as_float32(in.field(4, at, 4, 16)) + in.half(2); }}},
      {"gguf:q5_0", {32, 22, [](In in, Expr at) { return in.half(0) * as_float32(five_bits(in, 2, at) - 16); }}},
      {"gguf:q5_1", {32, 24, [](In in, Expr at) { return in.half(0) * as_float32(five_bits(in, 4, at)) + in.half(2); }}},
      {"gguf:q8_0", {32, 34, [](In in, Expr at) { return in.half(0) * as_float32(in.signed_byte(at + 2)); }}},
      {"gguf:q8_1", {32, 36, [](In in, Expr at) { return in.half(0) * as_float32(in.signed_byte(at + 4)); }}},
      {"gguf:q2_k", {256, 84, q2_k}},
      {"gguf:q3_k", {256, 110, q3_k}},
      {"gguf:q4_k", {256, 144, [](In in, Expr at) { return with_six_bit_scales(in, at, in.field(16, at, 4, 32)); }}},
      {"gguf:q5_k", {256, 176, [](In in, Expr at) {
         return with_six_bit_scales(in, at, in.field(48, at, 4, 32) + in.field(16, at, 1, 32) * 16); }}},
      {"gguf:q6_k", {256, 210, q6_k}},
      {"gguf:q8_k", {256, 292, [](In in, Expr at) { return in.single(0) * as_float32(in.signed_byte(at + 4)); }}},
      {"gguf:iq4_nl", {32, 18, [](In in, Expr at) { return in.half(0) * uneven_level(in, in.field(2, at, 4, 16)); }}},
      {"gguf:iq4_xs", {256, 136, iq4_xs}},
      {"gguf:tq1_0", {256, 54, tq1_0}},
      {"gguf:tq2_0", {256, 66, [](In in, Expr at) { return in.half(64) * as_float32(in.field(0, at, 2, 32) - 1); }}},
      {"gguf:mxfp4", {32, 17, mxfp4}},
      {"gguf:nvfp4", {64, 36, nvfp4}}});
}
// clang-format on

Tensors dequantize_packed(const Node& node) {
  Builder& builder = node.builder();
  const Tensor bytes = node.input(0);
  if (bytes.type() != DType::uint8) fail("the input must be uint8, but is {}", name_of(bytes.type()));
  const DType type = node.has("output_dtype") ? type_attribute(node, "output_dtype") : DType::float32;
  if (!is_float(type) || bit_width(type) <= 8) fail("the result can't be {}", name_of(type));
  const BlockFormat format = format_of(node);
  const Ints& shape = node.attribute<Ints>("shape");
  if (shape.empty() || shape.back() % format.elements != 0)
    fail("the last extent in the attribute 'shape' must be a multiple of {}", format.elements);
  const std::int64_t blocks = element_count(shape) / format.elements;
  require_shape(builder, bytes, {Expr(blocks) * format.bytes}, "the input");
  const Tensor values = builder.map(DType::float32, {blocks, format.elements}, [&](const Index& index) {
    return format.element({builder, bytes, index[0] * format.bytes}, index[1]);
  });
  return {converted(builder, viewed(builder, values, to_shape(shape)), type)};
}

}  // namespace

void add_gguf_operators(OperatorTable& table) {
  table.add("DequantizePacked", {1, 1, "format output_dtype shape"}, dequantize_packed);
}

}  // namespace onnx2cpp::ops
