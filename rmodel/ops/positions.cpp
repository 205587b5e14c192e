#include "rmodel/ops/positions.hpp"

#include <algorithm>

#include "rmodel/ops/axes.hpp"
#include "rmodel/ops/operands.hpp"

namespace onnx2cpp::ops {
namespace {

Expr from_front(Expr position, Expr extent) { return select(position < 0, position + extent, position); }

/// One component of each tuple of `length` integers.
Ints component_of(const TensorData& data, std::int64_t component, std::int64_t length) {
  Ints values;
  for (std::int64_t position = component; position < data.size(); position += length) {
    values.push_back(static_cast<std::int64_t>(read_element(data.type(), data.bytes().data(), position)));
  }
  return values;
}

/// The strides s for which values[index] = values[0] + s . index, if there are any.
std::optional<Ints> fit_strides(const Ints& values, const Ints& shape) {
  Ints strides(shape.size(), 0);
  std::size_t block = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    const std::size_t next_block = block * static_cast<std::size_t>(shape[axis]);
    if (shape[axis] > 1) strides[axis] = values[block] - values[0];
    for (std::size_t position = block; position < next_block; ++position) {
      if (values[position] != values[position - block] + strides[axis]) return std::nullopt;
    }
    block = next_block;
  }
  return strides;
}

void require_in_range(Builder& builder, Expr position, Expr extent) {
  builder.require(
      position >= -extent && position < extent,
      fmt::format("the index {} must be within the extent {}", to_string(position), to_string(extent)));
}

Builder::Element constant_reader(Builder& builder, Ints values, const Ints& shape, Expr extent) {
  if (values.empty()) return [](const Index&) { return Expr(0); };
  const std::int64_t least = *std::min_element(values.begin(), values.end());
  const std::int64_t most = *std::max_element(values.begin(), values.end());
  if (least < -max_dimension || most > max_dimension) fail("an index is out of range");
  require_in_range(builder, least, extent);
  require_in_range(builder, most, extent);

  const auto known_extent = extent.as_int();
  for (std::int64_t& value : values) value += value < 0 ? known_extent.value_or(0) : 0;
  const auto finish = [=](Expr position) {
    if (known_extent || least >= 0) return position;
    return most < 0 ? position + extent : from_front(position, extent);
  };
  if (const auto strides = fit_strides(values, shape)) {
    return [=, first = values.front()](const Index& index) {
      Expr position = first;
      for (std::size_t axis = 0; axis < index.size(); ++axis)
        position = position + index[axis] * (*strides)[axis];
      return finish(position);
    };
  }
  const Tensor table = builder.constant(TensorData::of(DType::int64, shape, values));
  return [=](const Index& index) { return finish(table(index)); };
}

/// `count` is the number of indices, and `read` gives one of them.
Builder::Element run_time_reader(Builder& builder, const Builder::Element& read, Expr count, Expr extent) {
  builder.require(extent > 0 || equal(count, 0), "an empty axis can't be indexed");
  return [=](const Index& index) {
    return checked(from_front(cast(DType::int64, read(index)), extent), extent);
  };
}

void require_index_type(const Tensor& indices) {
  if (indices.type() != DType::int64 && indices.type() != DType::int32) {
    fail("the indices have the type {}, but must be int32 or int64", name_of(indices.type()));
  }
}

}  // namespace

Builder::Element position_reader(Builder& builder, const Tensor& indices, Expr extent) {
  require_index_type(indices);
  if (const auto data = builder.data(indices)) {
    return constant_reader(builder, component_of(*data, 0, 1), data->shape(), extent);
  }
  if (const auto sizes = indices.size().is(1) ? builder.elements(indices) : std::nullopt) {
    require_in_range(builder, sizes->front(), extent);
    return [position = from_front(sizes->front(), extent)](const Index&) { return position; };
  }
  return run_time_reader(builder, indices, indices.size(), extent);
}

TupleReader::TupleReader(Builder& builder, const Tensor& indices, const Shape& extents) {
  require_index_type(indices);
  require_least_rank(indices, 1, "the indices");
  const auto length = indices.extent(-1).as_int();
  if (!length || *length > static_cast<std::int64_t>(extents.size())) {
    fail("the last extent of the indices must be a constant of at most {}", extents.size());
  }
  const auto data = builder.data(indices);
  for (std::int64_t component = 0; component < *length; ++component) {
    const Expr extent = extents[static_cast<std::size_t>(component)];
    if (data) {
      const Ints shape(data->shape().begin(), data->shape().end() - 1);
      components_.push_back(constant_reader(builder, component_of(*data, component, *length), shape, extent));
    } else {
      const auto read = [=](const Index& index) { return indices(join({index, {component}})); };
      components_.push_back(run_time_reader(builder, read, indices.size(), extent));
    }
  }
}

Index TupleReader::operator()(const Index& index) const {
  Index tuple;
  for (const Builder::Element& component : components_) tuple.push_back(component(index));
  return tuple;
}

void require_within(Builder& builder, const Tensor& indices, const Tensor& data, std::size_t axis) {
  require_rank(indices, data.rank(), "the indices");
  for (const std::size_t other : other_axes({axis}, data.rank())) {
    builder.require(indices.shape()[other] <= data.shape()[other],
                    fmt::format("the indices must not be longer than the data along axis {}", other));
  }
}

}  // namespace onnx2cpp::ops
