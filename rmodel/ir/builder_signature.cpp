// The Builder's inputs and outputs.
#include <algorithm>

#include "rmodel/ir/builder_state.hpp"
#include "rmodel/ir/context.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::ir {
namespace {

// As in ONNX, the first element of a byte is in its lowest bits.
bool is_packed(DType type) { return bit_width(type) < 8; }
Shape packed_shape(DType type, const Shape& shape) { return {ceil_div(product(shape) * bit_width(type), 8)}; }

Expr unpacked_element(const Buffer* bytes, DType type, Expr position) {
  const int bits = bit_width(type);
  const Expr first = floor_div(position * bits, 8);
  const Expr skipped = floor_mod(position * bits, 8);
  Expr window = cast(DType::int64, load(bytes, {first}));
  if (8 % bits != 0) window = window + cast(DType::int64, load(bytes, {first + 1}, skipped + bits > 8)) * 256;
  const Expr field = bit_and(shift_right(window, skipped), (1 << bits) - 1);
  const int sign = is_signed_integer(type) ? 1 << (bits - 1) : 0;
  return bit_xor(field, sign) - sign;
}

Expr packed_byte(const Tensor& value, Expr byte) {
  const int bits = bit_width(value.type());
  Expr window = 0;
  for (int field = 0; field * bits < 8; ++field) {
    const Expr position = floor_div(byte * 8, bits) + field;
    const Expr element = masked(position < value.size(), cast(DType::int64, value.flat(position)), 0);
    window = bit_or(window, shift_left(bit_and(element, (1 << bits) - 1), field * bits));
  }
  return shift_right(window, floor_mod(byte * 8, bits));
}

}  // namespace

Expr Builder::free_dim(const std::string& name) {
  const Expr dim = new_dim(DimKind::free);
  if (!name.empty()) Context::current().name_dim(dim, name);
  state_->program.free_dims.push_back({dim, name});
  return dim;
}

Tensor Builder::input(const std::string& name, DType type, const Shape& extents) {
  const Shape shape = valid_shape(*this, extents);
  Buffer* buffer = is_packed(type) ? state_->add_buffer(Role::input, DType::uint8, packed_shape(type, shape))
                                   : state_->add_buffer(Role::input, type, shape);
  buffer->name = name;
  state_->program.inputs.push_back({name, type, extents, buffer});
  if (!is_packed(type)) return {this, buffer, type};
  return map(type, shape,
             [&](const Index& at) { return unpacked_element(buffer, type, linearize(at, shape)); });
}

Tensor Builder::optional_input(const std::string& name, DType type, const Shape& shape) {
  Shape extents = shape;
  extents.insert(extents.begin(), free_dim("has_" + name));
  const Tensor tensor = input(name, type, extents);
  Port& port = state_->program.inputs.back();
  port.shape = shape;
  port.is_optional = true;
  state_->program.free_dims.back().presence_of = port.buffer;
  return tensor;
}

Tensor Builder::argument(const std::string& name, DType type) {
  Buffer* buffer = new_buffer(Role::argument, type, {}, name);
  state_->program.inputs.push_back({name, type, {}, buffer});
  return {this, buffer, type};
}

Tensor Builder::random_state() {
  const Buffer*& buffer = state_->program.random_state;
  if (buffer == nullptr) buffer = new_buffer(Role::input, DType::uint64, {2}, "random state");
  return {this, buffer, DType::uint64};
}

void Builder::output(const std::string& name, const Tensor& value) {
  set_node("");
  const auto write = [&](DType type, const Shape& shape, const Element& element) {
    Buffer* buffer = state_->add_buffer(Role::output, type, shape);
    buffer->name = name;
    assign(Tensor(this, buffer, type), element);
    return buffer;
  };
  const Shape shape = value.shape();
  const Buffer* buffer = is_packed(value.type())
                             ? write(DType::uint8, packed_shape(value.type(), shape),
                                     [&](const Index& at) { return packed_byte(value, at[0]); })
                             : write(value.type(), shape, value);
  state_->program.outputs.push_back({name, value.type(), shape, buffer});

  std::vector<Count>& counts = state_->program.counts;
  for (const Expr extent : shape) {
    const auto is_counted = [&](const Count& count) { return count.extent == extent; };
    if (extent.is_entry_size() || std::any_of(counts.begin(), counts.end(), is_counted)) continue;
    counts.push_back({extent, write(DType::int64, {}, [&](const Index&) { return extent; })});
  }
}

Program Builder::finish() {
  ensure(state_->frames.size() == 1, "every block has ended");
  Program& program = state_->program;
  // An extent that equals an argument of the call is stated as that argument.
  const auto as_given = [&](Expr extent) {
    extent = resolve(extent);
    for (const FreeDim& free : program.free_dims) {
      if (!extent.is_constant() && resolve(free.dim) == extent) return free.dim;
    }
    return extent;
  };
  for (Port& port : program.outputs) {
    for (Expr& extent : port.shape) extent = as_given(extent);
  }
  for (Count& count : program.counts) count.extent = resolve(count.extent);
  program.body = state_->close_frame();
  state_->frames.push_back({{}, SizeFacts(program.derived_dims), {}});
  return std::move(program);
}

}  // namespace onnx2cpp::ir
