// The Builder's primitives, and the shape arithmetic that it evaluates as they are made.
#include "rmodel/ir/builder.hpp"

#include <algorithm>
#include <array>

#include "rmodel/ir/bounds.hpp"
#include "rmodel/ir/builder_state.hpp"
#include "rmodel/ir/descent.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::ir {
namespace {

constexpr std::int64_t most_size_elements = 64;
constexpr std::int64_t most_traced_elements = 16;
constexpr std::int64_t longest_list = 1 << 20;
constexpr std::size_t longest_trace = 24;
constexpr std::size_t longest_formula = 12;
constexpr double most_static_elements = 1e15;

// An int32 that holds a size is computed as an int64, where it simplifies; the call checks that it fits.
Expr widened(Builder& builder, Expr size) {
  return rewrite(size, [&](Expr node) {
    const auto wide = [](Expr value) {
      if (value.type() != DType::int32) return value;
      const bool is_narrowed = value.op() == Op::cast && value.operand(0).type() == DType::int64;
      return is_narrowed ? value.operand(0) : cast(DType::int64, value);
    };
    const auto is_narrow = [](Expr operand) { return operand.type() == DType::int32; };
    const bool has_narrow_operand = std::any_of(node->operands.begin(), node->operands.end(), is_narrow);
    const bool follows_value = node.op() >= Op::cast && node.op() <= Op::max && node.op() != Op::bitcast;
    if (!follows_value || (!has_narrow_operand && !is_narrow(node))) return node;
    std::vector<Expr> operands = node->operands;
    std::transform(operands.begin(), operands.end(), operands.begin(), wide);
    if (!is_narrow(node)) return with_operands(node, operands);
    const Expr value = node.op() == Op::cast ? cast(DType::int64, operands[0]) : apply(node.op(), operands);
    if (value.is_constant()) return node;
    builder.require(value >= INT32_MIN && value <= INT32_MAX,
                    "the model holds a size in an int32, and it doesn't fit");
    return cast(DType::int32, value);
  });
}

bool reads_only_known_elements(Expr value) {
  const std::vector<Expr> loads = find_all(value, Op::load);
  return std::all_of(loads.begin(), loads.end(),
                     [](Expr node) { return node->buffer->data || !node->buffer->elements.empty(); });
}

bool is_small(const Shape& shape) {
  const auto count = product(shape).as_int();
  return count && *count <= most_size_elements;
}

// Trained data that meets a size, or becomes a position or a condition, decides the structure.
bool is_structural(Expr value) {
  return value.type() == DType::int64 || value.type() == DType::boolean ||
         std::ranges::any_of(post_order({value}), [](Expr node) {
           return node.op() == Op::dim || (node.op() == Op::load && !node->buffer->elements.empty());
         });
}

// Empty unless the tensor is small and each element is a size.
std::vector<Expr> size_elements(Builder& builder, const Shape& shape, Expr value) {
  if (!is_small(shape) || !reads_only_known_elements(value)) return {};
  const bool is_trained = reads_trained(value);
  if (is_trained && !is_structural(value)) return {};
  std::vector<Expr> elements;
  for (std::int64_t position = 0; position < *product(shape).as_int(); ++position) {
    const Expr element = substitute_indices(value, delinearize(position, shape));
    elements.push_back(builder.resolve(is_trained ? revealed(element) : element));
    if (!elements.back().is_size()) return {};
  }
  for (Expr& element : elements) element = widened(builder, element);
  return elements;
}

// Empty unless the tensor is a short list of integers, each a short expression of what earlier lists read.
std::vector<Expr> trace_elements(const Traces& traces, const Shape& shape, Expr value) {
  const auto count = product(shape).as_int();
  if (!count || *count > most_traced_elements) return {};
  // Floats are traced through moves alone, which is how the scales of a Resize are put together.
  const auto computes = [](Expr node) {
    return is_float(node.type()) && node.op() != Op::load && node.op() != Op::select && !node.is_constant();
  };
  const bool is_moved = value.type() == DType::float32 && std::ranges::none_of(post_order({value}), computes);
  if (value.type() != DType::int64 && value.type() != DType::int32 && !is_moved) return {};
  std::vector<Expr> elements;
  for (std::int64_t position = 0; position < *count; ++position) {
    elements.push_back(rewrite(substitute_indices(value, delinearize(position, shape)), [&](Expr node) {
      const auto found = node.op() == Op::load ? traces.find(node->buffer) : traces.end();
      if (found == traces.end() || !node.operand(0).is(1)) return node;
      const Index index(node->operands.begin() + 1, node->operands.end());
      const auto offset = linearize(index, node->buffer->shape).as_int();
      const bool is_inside = offset && *offset >= 0 && *offset < std::ssize(found->second);
      return is_inside ? found->second[static_cast<std::size_t>(*offset)] : node;
    }));
    if (post_order({elements.back()}).size() > longest_trace) return {};
  }
  return elements;
}

Expr pick(const std::vector<Expr>& elements, Expr position) {
  Expr value = elements.back();
  for (std::size_t next = elements.size() - 1; next-- > 0;)
    value = select(position <= next, elements[next], value);
  return value;
}

TensorData data_from(DType type, const Shape& shape, const std::vector<Expr>& constants) {
  std::vector<std::byte> bytes(constants.size() * byte_size(type));
  std::int64_t position = 0;
  for (const Expr element : constants)
    write_element(storage_type(type), bytes.data(), position++, element->payload);
  return {type, *static_shape(shape), std::move(bytes)};
}

// A float16 or bfloat16 is held in float32, unless it has been rounded already: by a cast, or as an input.
DType held_type(DType type, Expr value) {
  const bool is_rounded = value.type() == type || (value.op() == Op::cast && value.operand(0).type() == type);
  return is_rounded ? storage_type(type) : compute_type(type);
}

bool is_held_wider(const Tensor& tensor) { return tensor.buffer()->type != storage_type(tensor.type()); }

TensorData rounded_data(const TensorData& wide, DType type) {
  std::vector<std::byte> bytes(static_cast<std::size_t>(wide.size()) * byte_size(type));
  for (std::int64_t position = 0; position < wide.size(); ++position) {
    Bits value = read_element(wide.type(), wide.bytes().data(), position);
    evaluate(Op::cast, type, wide.type(), std::array<const Bits*, 1>{&value}, &value, 1);
    write_element(type, bytes.data(), position, value);
  }
  return TensorData(type, wide.shape(), std::move(bytes)).descended_from(wide.lineage().then("rounded"));
}

bool is_empty(const Shape& shape) {
  return std::any_of(shape.begin(), shape.end(), [](Expr extent) { return extent.is(0); });
}

Step make_scatter(Builder& builder, const Tensor& target, Combine combine, const Shape& extents,
                  const Builder::UpdateElement& element) {
  const Shape shape = valid_shape(builder, extents);
  const Buffer* output = target.buffer();
  if (is_empty(shape)) return {Scatter{output, shape, 0, Expr::from_bits(output->type, 0), false, combine}};
  const Builder::Update update = element(indices(shape));
  return {Scatter{output, shape, builder.resolve(linearize(update.target, target.shape())),
                  builder.resolve(cast(output->type, update.value)), builder.resolve(update.mask), combine}};
}

}  // namespace

Shape valid_shape(Builder& builder, const Shape& shape) {
  Shape extents;
  double static_count = 1;
  for (const Expr extent : shape) {
    ensure(extent.type() == DType::int64 && extent.is_size(), "an extent is an int64 size");
    if (!(extent >= 0).is(1))
      builder.require(extent >= 0, fmt::format("an extent, {}, would be negative", to_string(extent)));
    extents.push_back(builder.resolve(extent));
    static_count *= std::max(1.0, static_cast<double>(extents.back()->low));
  }
  if (static_count > most_static_elements) fail("a tensor of shape {} is too large", to_string(extents));
  return extents;
}

Tensor Builder::constant(const TensorData& data) {
  return {this, new_constant(data, state_->node), data.type()};
}

Tensor Builder::map(DType type, const Shape& extents, const Element& element) {
  const Shape shape = valid_shape(*this, extents);
  if (is_empty(shape)) {
    if (static_shape(shape)) return constant(data_from(type, shape, {}));
    return {this, state_->add_buffer(Role::temporary, type, shape), type};
  }
  Expr value = element(indices(shape));
  value = resolve(cast(held_type(type, value), value));
  std::vector<Expr> elements = size_elements(*this, shape, value);
  Buffer* buffer = state_->add_buffer(Role::temporary, value.type(), shape);
  // Sizes are read from the elements, where an int32 has been widened.
  const bool holds_sizes =
      std::any_of(elements.begin(), elements.end(), [](Expr e) { return !e.is_constant(); });
  if (!holds_sizes && !value->reads_memory && post_order({value}).size() <= longest_formula)
    state_->formulas.emplace(buffer, value);
  if (!elements.empty() && !holds_sizes) {
    buffer->role = Role::constant;
    buffer->data = data_from(buffer->type, shape, elements);
    return {this, buffer, type};
  }
  if (elements.empty()) {
    if (auto trace = trace_elements(state_->traces, shape, value); !trace.empty())
      state_->traces[buffer] = std::move(trace);
  }
  if (!elements.empty()) value = pick(elements, linearize(indices(shape), shape));
  buffer->elements = std::move(elements);
  state_->ranges.define(buffer, value);
  state_->fold_or_append({state_->step(Map{buffer, shape, value})}, {buffer});
  return {this, buffer, type};
}

Tensor Builder::reduce(Combine combine, const Shape& extents, const Shape& reduced_extents,
                       const ReducedElement& element) {
  const Shape shape = valid_shape(*this, extents);
  const Shape reduced = valid_shape(*this, reduced_extents);
  const Expr value = resolve(element(indices(shape), indices(reduced, shape.size())));
  ensure(value.type() == compute_type(value.type()), "a Reduce joins values of a compute type");
  const bool finds_position = combine == Combine::arg_min || combine == Combine::arg_max;
  const DType type = finds_position ? DType::int64 : value.type();

  const bool is_shape_arithmetic = is_small(shape) && is_small(reduced) && reads_only_known_elements(value);
  if (is_empty(shape) || is_empty(reduced) || product(reduced).is(1) ||
      (is_shape_arithmetic && !finds_position && !is_float(type))) {
    return map(type, shape, [&](const Index& kept) {
      if (finds_position) return Expr(0);
      Expr total = identity_of(combine, type);
      for (std::int64_t position = 0; position < *product(reduced).as_int(); ++position) {
        Index all = kept;
        for (const Expr part : delinearize(position, reduced)) all.push_back(part);
        const Expr term = substitute_indices(value, all);
        total = position == 0 ? term : combined(combine, total, term);
      }
      return total;
    });
  }
  Buffer* buffer = state_->add_buffer(Role::temporary, type, shape);
  state_->ranges.define(buffer, value, combine, product(reduced));
  state_->fold_or_append({state_->step(Reduce{buffer, shape, reduced, combine, value})}, {buffer});
  return {this, buffer, type};
}

Tensor Builder::scatter(const Tensor& base, Combine combine, const Shape& shape,
                        const UpdateElement& element) {
  const Shape extents = base.shape();
  Buffer* buffer = state_->add_buffer(Role::variable, compute_type(base.type()), extents);
  const Tensor result(this, buffer, base.type());
  const Step copy = state_->step(Map{buffer, extents, resolve(cast(buffer->type, base(indices(extents))))});
  state_->fold_or_append({copy, state_->step(make_scatter(*this, result, combine, shape, element).action)},
                         {buffer});
  return result;
}

Tensor Builder::stored(const Tensor& tensor) {
  if (!is_held_wider(tensor)) return tensor;
  return map(tensor.type(), tensor.shape(),
             [&](const Index& index) { return cast(tensor.type(), tensor(index)); });
}

std::vector<Tensor> Builder::call(const Routine& routine, Expr tasks, const std::vector<Tensor>& inputs,
                                  const std::vector<ResultType>& results, const std::vector<Expr>& sizes) {
  Call action{.routine = routine, .tasks = resolve(tasks)};
  for (const Tensor& input : inputs) action.inputs.push_back(stored(input).buffer());
  for (const Expr size : sizes) action.sizes.push_back(resolve(size));
  std::vector<Buffer*> buffers;
  std::vector<Tensor> tensors;
  for (const ResultType& result : results) {
    buffers.push_back(state_->add_buffer(Role::temporary, result.type, valid_shape(*this, result.shape)));
    action.outputs.push_back(buffers.back());
    tensors.emplace_back(this, buffers.back(), result.type);
  }
  state_->fold_or_append({state_->step(std::move(action))}, buffers);
  return tensors;
}

Expr Builder::measure(Expr value, Expr bound) {
  value = resolve(cast(DType::int64, value));
  if (value.is_size()) {
    require(value >= 0 && value <= bound, fmt::format("a size is outside 0 to {}", to_string(bound)));
    return value;
  }
  const std::optional<Expr> entry_bound = upper_bound(resolve(bound));
  ensure(entry_bound.has_value(), "a measured size has a bound");
  const Tensor source = map(DType::int64, {}, [&](const Index&) { return checked(value, bound + 1); });
  if (const auto known = elements(source)) return known->front();
  const Expr dim = new_dim(DimKind::measured, *entry_bound);
  state_->append(state_->step(Size{dim, source.buffer()}));
  state_->measured_from[dim] = source.buffer();
  const auto reads_variable = [](Expr node) { return node->buffer->role == Role::variable; };
  if (std::ranges::none_of(find_all(value, Op::load), reads_variable)) state_->frame().measured[value] = dim;
  return dim;
}

Expr Builder::with_measured(Expr value) const {
  for (const State::Frame& frame : state_->frames) value = substitute(value, frame.measured);
  return value;
}

Range Builder::range(Expr value, Certainty certainty) {
  Range range = state_->ranges.of(value, certainty);
  for (Expr* end : {&range.low, &range.high}) {
    if (end->defined()) *end = resolve(*end);
  }
  return range;
}

Tensor Builder::variable(DType type, const Shape& shape) {
  return {this, state_->add_buffer(Role::variable, compute_type(type), valid_shape(*this, shape)), type};
}

void Builder::assign(const Tensor& variable, const Element& element) {
  const Shape shape = variable.shape();
  if (is_empty(shape)) return;
  const Buffer* buffer = variable.buffer();
  state_->append(state_->step(Map{buffer, shape, resolve(cast(buffer->type, element(indices(shape))))}));
}

void Builder::update(const Tensor& variable, Combine combine, const Shape& shape,
                     const UpdateElement& element) {
  state_->append(state_->step(make_scatter(*this, variable, combine, shape, element).action));
}

std::optional<std::vector<Expr>> Builder::elements(const Tensor& tensor) {
  std::vector<Expr> values = tensor.buffer()->elements;
  if (values.empty()) {
    const std::optional<TensorData> known = data(tensor);
    if (!known) {
      state_->folder.refuse_if_fixed(tensor.buffer());
      return std::nullopt;
    }
    if (known->size() > longest_list) {
      fail("'{}' is a list of {} values, and the limit is {}", tensor.buffer()->name, known->size(),
           longest_list);
    }
    const DType type = tensor.buffer()->type;
    for (std::int64_t position = 0; position < known->size(); ++position) {
      values.push_back(Expr::from_bits(type, read_element(type, known->bytes().data(), position)));
    }
  }
  const DType type = is_integer(tensor.type()) ? DType::int64 : compute_type(tensor.type());
  for (Expr& value : values) value = resolve(widened(*this, cast(type, resolve(value))));
  return values;
}

Expr Builder::traced_element(const Tensor& tensor, std::int64_t position) {
  const auto found = state_->traces.find(tensor.buffer());
  const Expr element = found == state_->traces.end() ? tensor.flat(position)
                                                     : found->second.at(static_cast<std::size_t>(position));
  const Expr value =
      resolve(cast(is_integer(tensor.type()) ? DType::int64 : compute_type(tensor.type()), element));
  return value.is_size() ? resolve(widened(*this, value)) : value;
}

std::optional<TensorData> Builder::data(const Tensor& tensor) {
  std::vector<Expr> values = tensor.buffer()->elements;
  for (Expr& value : values) {
    value = resolve(value);
    if (!value.is_constant()) return std::nullopt;
  }
  const std::optional<TensorData> known = values.empty()
                                              ? state_->folder.data_of(tensor.buffer())
                                              : data_from(tensor.buffer()->type, tensor.shape(), values);
  if (!known) return std::nullopt;
  return is_held_wider(tensor) ? rounded_data(*known, tensor.type())
                               : known->viewed_as(tensor.type(), known->shape());
}

}  // namespace onnx2cpp::ir
