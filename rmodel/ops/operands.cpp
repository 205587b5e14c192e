#include "rmodel/ops/operands.hpp"

#include <limits>

#include "rmodel/ops/broadcast.hpp"

namespace onnx2cpp::ops {
namespace {

void require_type(bool accepted, const Tensor& tensor, std::string_view wanted) {
  if (!accepted) fail("an operand has the type {}, but must be {}", name_of(tensor.type()), wanted);
}

bool is_stored_as_itself(const Tensor& tensor) { return storage_type(tensor.type()) == tensor.type(); }

}  // namespace

void require_number(const Tensor& tensor) {
  require_type(tensor.type() != DType::boolean && is_stored_as_itself(tensor), tensor,
               "an integer of 8 bits or more, or a float of 16 bits or more");
}

void require_float(const Tensor& tensor) {
  require_type(is_float(tensor.type()) && is_stored_as_itself(tensor), tensor, "a float of 16 bits or more");
}

void require_integer(const Tensor& tensor) {
  require_type(is_integer(tensor.type()) && is_stored_as_itself(tensor), tensor,
               "an integer of 8 bits or more");
}

void require_boolean(const Tensor& tensor) { require_type(tensor.type() == DType::boolean, tensor, "bool"); }

void require_same_type(const Tensors& tensors) {
  const Tensor* first = nullptr;
  for (const Tensor& tensor : tensors) {
    if (!tensor.defined()) continue;
    if (first == nullptr) first = &tensor;
    if (tensor.type() != first->type()) {
      fail("the operands must have one type, but are {} and {}", name_of(first->type()),
           name_of(tensor.type()));
    }
  }
}

void require_rank(const Tensor& tensor, std::size_t rank, std::string_view role) {
  if (tensor.rank() != rank) fail("{} must have rank {}, but has rank {}", role, rank, tensor.rank());
}

void require_least_rank(const Tensor& tensor, std::size_t rank, std::string_view role) {
  if (tensor.rank() < rank) fail("{} must have rank {} or more, but has rank {}", role, rank, tensor.rank());
}

void require_shape(Builder& builder, const Tensor& tensor, const Shape& shape, std::string_view role) {
  const Shape actual = tensor.shape();
  const std::string message =
      fmt::format("{} must have the shape {}, but has {}", role, to_string(shape), to_string(actual));
  if (actual.size() != shape.size()) fail("{}", message);
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    builder.require_equal(actual[axis], shape[axis], message);
}

Expr only_element(Builder& builder, const Tensor& tensor, std::string_view role) {
  builder.require(equal(tensor.size(), 1), fmt::format("{} must have one element", role));
  return tensor(Index(tensor.rank(), 0));
}

DType type_attribute(const Node& node, const std::string& name) {
  const auto code = node.attribute<std::int64_t>(name);
  const std::optional<DType> type = dtype_from_onnx(code);
  if (!type)
    fail("the attribute '{}' names the type {}; strings and complex numbers aren't supported", name, code);
  return *type;
}

std::int64_t positive_attribute(const Node& node, const std::string& name, std::int64_t fallback) {
  const std::int64_t value = node.int_or(name, fallback);
  if (value < 1 || value > std::numeric_limits<std::int32_t>::max()) {
    if (!node.has(name)) fail("the attribute '{}' is missing", name);
    fail("the attribute '{}' is {}, but must be positive and below 2^31", name, value);
  }
  return value;
}

void refuse_attribute(const Node& node, const std::string& name) {
  if (node.int_or(name, 0) != 0) fail("the attribute '{}' isn't supported, unless it is 0", name);
}

double greatest_finite(DType type) {
  switch (type) {
    case DType::float16: return 0x1.ffcp15;
    case DType::bfloat16: return 0x1.fep127;
    case DType::float32: return std::numeric_limits<float>::max();
    case DType::float64: return std::numeric_limits<double>::max();
    default: return std::numeric_limits<double>::infinity();
  }
}

Tensor converted(Builder& builder, const Tensor& tensor, DType type) {
  if (tensor.type() == type) return tensor;
  return map_elements(builder, type, tensor, [](Expr value) { return value; });
}

Tensor viewed(Builder& builder, const Tensor& tensor, const Shape& shape) {
  const Shape source = tensor.shape();
  if (source == shape) return tensor;
  return builder.map(tensor.type(), shape,
                     [&](const Index& index) { return tensor(reshape_index(index, shape, source)); });
}

Tensor tabulated(Builder& builder, DType type, const Shape& shape, const Builder::Element& element) {
  const Tensor table = builder.map(type, shape, element);
  constexpr std::int64_t largest_table = 1 << 22;
  if (!(table.size() <= largest_table).is(1)) return table;
  const std::optional<TensorData> data = builder.data(table);
  return data ? builder.constant(*data) : table;
}

}  // namespace onnx2cpp::ops
