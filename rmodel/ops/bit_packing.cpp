// Pack and Unpack. Codes form groups, as digits of a number; those numbers are fields of a stream of bits,
// which is cut into words. The first is the least significant throughout.
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "rmodel/ops/axes.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/sizes.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

struct Grouping {
  std::int64_t radix;
  Ints place_values;   ///< One for each code of a group.
  std::int64_t width;  ///< Of a group, in bits.

  std::int64_t size() const { return std::ssize(place_values); }
  Expr words(Expr codes, DType word) const {
    return ceil_div(ceil_div(codes, size()) * width, bit_width(word));
  }
};

Grouping grouping_of(const Node& node) {
  if (node.has("bits") == (node.has("radix") || node.has("group_size")))
    fail("either 'bits', or 'radix' and 'group_size', must be given");
  if (node.has("bits")) {
    const std::int64_t bits = positive_attribute(node, "bits", 0);
    if (bits > 8) fail("the attribute 'bits' is {}, but must be at most 8", bits);
    return {std::int64_t{1} << bits, {1}, bits};
  }
  const std::int64_t radix = node.attribute<std::int64_t>("radix");
  if (radix < 2 || radix > 256) fail("the attribute 'radix' is {}, but must be from 2 to 256", radix);
  Ints place_values;
  std::int64_t span = 1;
  while (std::ssize(place_values) < positive_attribute(node, "group_size", 0)) {
    place_values.push_back(span);
    if (__builtin_mul_overflow(span, radix, &span)) fail("a group must have fewer than 2^63 values");
  }
  return {radix, place_values,
          static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(span - 1)))};
}

void require_word(DType type) {
  if (type != DType::uint8 && type != DType::uint32)
    fail("a word must be uint8 or uint32, but is {}", name_of(type));
}

/// An element as a uint64, or 0 past the end of the axis.
Expr padded(const Tensor& tensor, const Index& index, std::size_t axis, Expr position) {
  return masked(position < tensor.shape()[axis], cast(DType::uint64, tensor(replaced(index, axis, position))),
                constant(DType::uint64, 0));
}

/// Takes the elements along an axis as fields of `from` bits, and gives the one of `to` bits at an index.
Expr recut(const Tensor& fields, const Index& index, std::size_t axis, std::int64_t from, std::int64_t to) {
  const Expr first = floor_div(index[axis] * to, from);
  const Expr skipped = cast(DType::uint64, floor_mod(index[axis] * to, from));
  Expr bits = shift_right(padded(fields, index, axis, first), skipped);
  const std::int64_t reach = from % to == 0 ? 0 : to % from == 0 ? to : to + from - 1;
  for (std::int64_t next = 1; next * from < reach; ++next)
    bits = bit_or(bits, shift_left(padded(fields, index, axis, first + next), next * from - skipped));
  return bit_and(bits, Expr::from_bits(DType::uint64, (Bits{1} << to) - 1));
}

Tensors pack_codes(const Node& node) {
  Builder& builder = node.builder();
  const Tensor codes = node.input(0);
  if (codes.type() != DType::uint8) fail("the codes must be uint8, but are {}", name_of(codes.type()));
  const DType word = node.has("output_type") ? type_attribute(node, "output_type") : DType::uint8;
  require_word(word);
  const Grouping grouping = grouping_of(node);
  const std::size_t axis = normalize_axis(node.int_or("axis", -1), codes.rank());
  const Shape shape = codes.shape();
  const Tensor groups = builder.map(
      DType::uint64, replaced(shape, axis, ceil_div(shape[axis], grouping.size())), [&](const Index& index) {
        Expr number = constant(DType::uint64, 0);
        Expr position = index[axis] * grouping.size();
        for (const std::int64_t place_value : grouping.place_values) {
          number = number + padded(codes, index, axis, position) * place_value;
          position = position + 1;
        }
        return number;
      });
  return {builder.map(
      word, replaced(shape, axis, grouping.words(shape[axis], word)),
      [&](const Index& index) { return recut(groups, index, axis, grouping.width, bit_width(word)); })};
}

Tensors unpack_codes(const Node& node) {
  Builder& builder = node.builder();
  const Tensor words = node.input(0);
  require_word(words.type());
  require_integer(node.input(1));
  const Grouping grouping = grouping_of(node);
  const std::size_t axis = normalize_axis(node.int_or("axis", -1), words.rank());
  const Shape shape = words.shape();
  const Expr room = floor_div(shape[axis] * bit_width(words.type()), grouping.width);
  const Expr count = as_size(builder, cast(DType::int64, scalar_element(builder, node.input(1), "the count")),
                             room * grouping.size());
  builder.require(count >= 0 && equal(grouping.words(count, words.type()), shape[axis]),
                  "the input must have as many words as that count of codes takes");
  const Tensor groups = builder.map(DType::uint64, replaced(shape, axis, room), [&](const Index& index) {
    return recut(words, index, axis, bit_width(words.type()), grouping.width);
  });
  const Tensor place_values =
      builder.constant(TensorData::of(DType::uint64, {grouping.size()}, grouping.place_values));
  return {builder.map(DType::uint8, replaced(shape, axis, count), [&](const Index& index) {
    const Expr group = groups(replaced(index, axis, floor_div(index[axis], grouping.size())));
    return rem(group / place_values({floor_mod(index[axis], grouping.size())}), grouping.radix);
  })};
}

}  // namespace

void add_bit_packing_operators(OperatorTable& table) {
  table.add("Pack", {1, 1, "axis bits group_size output_type radix"}, pack_codes);
  table.add("Unpack", {2, 2, "axis bits group_size radix"}, unpack_codes);
}

}  // namespace onnx2cpp::ops
