#include "rmodel/ir/machine.hpp"

#include <algorithm>

#include "rmodel/ir/tape.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::ir {
namespace {

/// Reads as NaN or -1, so that a use of an element that was never written shows in the results.
constexpr std::byte unwritten{0xff};

}  // namespace

std::int64_t Machine::dim(Expr dim) const {
  const auto found = dims_.find(dim->payload);
  ensure(found != dims_.end(), "a dimension is set before it is used");
  return found->second;
}

std::int64_t Machine::value_of(Expr value) {
  if (value.is_constant()) return static_cast<std::int64_t>(value->payload);
  if (value.op() == Op::dim) return dim(value);
  Tape tape(*this, {value}, {});
  tape.advance();
  return static_cast<std::int64_t>(*tape.result(0));
}

std::vector<std::int64_t> Machine::extents_of(const Shape& shape) {
  std::vector<std::int64_t> extents;
  extents.reserve(shape.size());
  for (const Expr extent : shape) extents.push_back(value_of(extent));
  return extents;
}

std::int64_t Machine::bytes_of(const Buffer* buffer) {
  std::vector<std::int64_t> extents = extents_of(buffer->shape);
  extents.push_back(static_cast<std::int64_t>(byte_size(buffer->type)));
  return element_count(extents);
}

std::span<const std::byte> Machine::read(const Buffer* buffer) {
  if (buffer->data) return buffer->data->bytes();
  if (const auto input = inputs_.find(buffer); input != inputs_.end()) return input->second.bytes();
  if (buffer->role == Role::variable) return write(buffer);
  const auto found = written_.find(buffer);
  if (found == written_.end()) return {};
  return {found->second.data(), std::min(found->second.size(), static_cast<std::size_t>(bytes_of(buffer)))};
}

std::span<std::byte> Machine::write(const Buffer* buffer) {
  ensure(!buffer->data && !inputs_.contains(buffer), "no step writes a constant or an input");
  const std::int64_t size = bytes_of(buffer);
  std::vector<std::byte>& bytes = written_[buffer];
  const std::int64_t growth = size - static_cast<std::int64_t>(bytes.size());
  if (growth > memory_left_) {
    fail("a tensor of shape {} takes {} bytes, which is too much to evaluate in memory",
         to_string(buffer->shape), size);
  }
  if (growth > 0) {
    memory_left_ -= growth;
    bytes.resize(static_cast<std::size_t>(size), unwritten);
  }
  return {bytes.data(), static_cast<std::size_t>(size)};
}

TensorData Machine::copy_of(const Buffer* buffer) {
  const std::span<const std::byte> bytes = read(buffer);
  ensure(static_cast<std::int64_t>(bytes.size()) == bytes_of(buffer), "a result has been written");
  return {buffer->type, extents_of(buffer->shape), {bytes.begin(), bytes.end()}};
}

TensorData Machine::take(const Buffer* buffer) {
  auto entry = written_.find(buffer);
  if (entry == written_.end() || static_cast<std::int64_t>(entry->second.size()) != bytes_of(buffer)) {
    return copy_of(buffer);
  }
  TensorData data(buffer->type, extents_of(buffer->shape), std::move(entry->second));
  written_.erase(entry);
  set_input(buffer, data);  // It may be wanted twice.
  return data;
}

}  // namespace onnx2cpp::ir
