// ONNX Runtime's operators on weights of a few bits, which are quantized in blocks.
#include "rmodel/ops/axes.hpp"
#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/convert.hpp"
#include "rmodel/ops/matmul.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

enum PackedInput : std::uint8_t {
  left_input,
  packed_input,
  scales_input,
  zeros_input,
  groups_input,
  packed_bias_input
};

/// An operand that has a row for each column of the product. Files give these in any shape.
Tensor with_rows(const Node& node, std::size_t position, Expr rows, Expr width, std::string_view role) {
  const Tensor given = node.input(position);
  node.builder().require_equal(given.size(), rows * width,
                               fmt::format("{} must have {} elements", role, to_string(rows * width)));
  return viewed(node.builder(), given, {rows, width});
}

std::int64_t bits_of(const Node& node) {
  const std::int64_t bits = node.int_or("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) fail("the attribute 'bits' is {}, but must be 2, 4 or 8", bits);
  return bits;
}

/// One number out of bytes that each hold several along the last axis, the first in the lowest bits.
Expr unpacked(const Tensor& bytes, const Index& index, std::int64_t bits) {
  const std::int64_t per_byte = 8 / bits;
  const Expr position = index.back();
  const Expr byte =
      cast(DType::int32, bytes(replaced(index, index.size() - 1, floor_div(position, per_byte))));
  const Expr shift = cast(DType::int32, floor_mod(position, per_byte) * bits);
  return cast(DType::float32, bit_and(shift_right(byte, shift), (1 << bits) - 1));
}

/// In float32: [depth, columns].
Tensor real_weights(const Node& node) {
  const std::int64_t depth = positive_attribute(node, "K", 0);
  const std::int64_t columns = positive_attribute(node, "N", 0);
  const std::int64_t block_size = positive_attribute(node, "block_size", 0);
  const std::int64_t bits = bits_of(node);
  if (block_size % 8 != 0) fail("the attribute 'block_size' is {}, but must be a multiple of 8", block_size);
  if (node.int_or("weight_prepacked", 0) != 0)
    fail("the attribute 'weight_prepacked' names a layout for one kind of GPU; quantize without prepacking");
  if (node.has_input(groups_input)) fail("the input g_idx isn't supported; quantize without reordering");
  if (node.input(packed_input).type() != DType::uint8) fail("the weights must be packed in uint8");

  const Expr blocks = ceil_div(depth, block_size);
  const Tensor packed =
      with_rows(node, packed_input, columns, blocks * (block_size * bits / 8), "the weights");
  const Tensor scales = with_rows(node, scales_input, columns, blocks, "the scales");
  Tensor zeros = node.optional_input(zeros_input);
  const bool packs_zeros = zeros.defined() && zeros.type() == DType::uint8;
  require_same_type({node.input(left_input), scales, packs_zeros ? Tensor() : zeros});
  if (zeros.defined())
    zeros = with_rows(node, zeros_input, columns, packs_zeros ? ceil_div(blocks * bits, 8) : blocks,
                      "the zero points");

  return node.builder().map(DType::float32, {depth, columns}, [&](const Index& index) {
    const Expr column = index[1];
    const Expr block = floor_div(index[0], block_size);
    const Expr zero = !zeros.defined() ? constant(DType::float32, 1 << (bits - 1))
                      : packs_zeros    ? unpacked(zeros, {column, block}, bits)
                                       : cast(DType::float32, zeros({column, block}));
    return (unpacked(packed, {column, index[0]}, bits) - zero) *
           cast(DType::float32, scales({column, block}));
  });
}

/// The attribute accuracy_level only permits less than float32, so it is passed over.
Tensors packed_matmul(const Node& node) {
  Builder& builder = node.builder();
  const Tensor left = node.input(left_input);
  const Tensor bias = node.optional_input(packed_bias_input);
  require_float(left);
  require_same_type({left, bias});
  const Tensor sums = matmul(builder, converted(builder, left, DType::float32), real_weights(node));
  if (!bias.defined()) return {converted(builder, sums, left.type())};
  require_shape(builder, bias, {sums.extent(-1)}, "the bias");
  return {elementwise(builder, left.type(), {sums, bias}, [](const std::vector<Expr>& terms) {
    return terms[0] + cast(DType::float32, terms[1]);
  })};
}

/// Only the gathered entries are widened, so a large table stays small. An index out of range gives zeros.
Tensors gather_block_quantized(const Node& node) {
  Builder& builder = node.builder();
  const Tensor data = node.input(0);
  const Tensor indices = node.input(1);
  const Tensor scales = node.input(2);
  const Tensor zeros = node.optional_input(3);
  require_integer(indices);
  require_float(scales);
  require_same_type({data, zeros});
  const std::size_t gathered = normalize_axis(node.int_or("gather_axis", 0), data.rank());
  const std::size_t blocked = normalize_axis(node.int_or("quantize_axis", 1), data.rank());
  const std::size_t last = data.rank() - 1;
  const bool is_packed = data.type() == DType::uint8;
  const std::int64_t bits = is_packed ? bits_of(node) : 8;
  const Shape table = replaced(data.shape(), last, data.extent(-1) * (8 / bits));
  const Expr block = node.int_or("block_size", 128) == 0 ? max(table[blocked], 1)
                                                         : positive_attribute(node, "block_size", 128);
  const Shape blocks = replaced(table, blocked, ceil_div(table[blocked], block));
  require_shape(builder, scales, blocks, "the scales");
  if (zeros.defined())
    require_shape(builder, zeros, replaced(blocks, last, ceil_div(blocks[last] * bits, 8)),
                  "the zero points");
  const auto number = [&](const Tensor& tensor, const Index& index) {
    return is_packed ? unpacked(tensor, index, bits)
                     : cast(DType::float32, decoded(tensor.type(), tensor(index)));
  };

  const std::size_t end = gathered + indices.rank();
  const Shape shape = join({slice(table, 0, gathered), indices.shape(), slice(table, gathered + 1)});
  return {builder.map(scales.type(), shape, [&](const Index& index) {
    const Expr given = cast(DType::int64, indices(slice(index, gathered, end)));
    const Expr position = select(given < 0, given + table[gathered], given);
    const Index entry = join({slice(index, 0, gathered), {position}, slice(index, end)});
    const Index group = replaced(entry, blocked, floor_div(entry[blocked], block));
    const Expr zero =
        zeros.defined() ? number(zeros, group) : constant(DType::float32, is_packed ? 1 << (bits - 1) : 0);
    return masked(in_range(position, table[gathered]),
                  (number(data, entry) - zero) * cast(DType::float32, scales(group)), 0);
  })};
}

}  // namespace

void add_packed_weights_operators(OperatorTable& table) {
  table.add("com.microsoft.GatherBlockQuantized", {3, 4, "bits block_size gather_axis quantize_axis"},
            gather_block_quantized);
  table.add("com.microsoft.MatMulNBits", {3, 6, "K N accuracy_level bits block_size weight_prepacked"},
            packed_matmul);
}

}  // namespace onnx2cpp::ops
