#include "rmodel/ir/execute.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "rmodel/ir/tape.hpp"
#include "rmodel/ir/typed.hpp"
#include "rmodel/support/fail.hpp"
#include "runtime/scalar.hpp"

namespace onnx2cpp::ir {
namespace {

namespace scalar = onnx2cpp_runtime::scalar;

bool holds(std::size_t bytes, DType type, std::int64_t elements) {
  return static_cast<std::int64_t>(bytes / byte_size(type)) >= elements;
}

std::byte* writable(Machine& machine, const Buffer* buffer, std::int64_t elements) {
  const std::span<std::byte> bytes = machine.write(buffer);
  ensure(holds(bytes.size(), buffer->type, elements), "a step writes within its output");
  return bytes.data();
}

const std::byte* readable(Machine& machine, const Buffer* buffer, std::int64_t elements) {
  const std::span<const std::byte> bytes = machine.read(buffer);
  ensure(holds(bytes.size(), buffer->type, elements), "a step reads what has been written");
  return bytes.data();
}

void convert(DType from, const Bits* values, DType to, Bits* results, std::int64_t count) {
  evaluate(Op::cast, to, from, {&values, 1}, results, count);
}

Bits convert(DType from, Bits value, DType to) {
  Bits result = 0;
  convert(from, &value, to, &result, 1);
  return result;
}

/// Joins the values of one output element. Wide is the widest type of the values' kind.
template <class Wide>
class Accumulator {
 public:
  Accumulator(Combine combine, Wide identity) : combine_(combine), total_(identity) {}

  std::int64_t count() const { return count_; }
  Wide total() const { return total_; }
  std::int64_t best_position() const { return best_position_; }

  void join(const Bits* values, std::int64_t count) {
    switch (combine_) {
      case Combine::sum: fold<scalar::add<Wide>>(values, count); break;
      case Combine::product: fold<scalar::mul<Wide>>(values, count); break;
      case Combine::min: fold<scalar::min<Wide>>(values, count); break;
      case Combine::max: fold<scalar::max<Wide>>(values, count); break;
      default: search(values, count);
    }
    count_ += count;
  }

 private:
  template <auto function>
  void fold(const Bits* values, std::int64_t count) {
    Wide total = total_;
    for (std::int64_t lane = 0; lane < count; ++lane) total = function(total, decode<Wide>(values[lane]));
    total_ = total;
  }

  void search(const Bits* values, std::int64_t count) {
    for (std::int64_t lane = 0; lane < count; ++lane) {
      const auto value = decode<Wide>(values[lane]);
      const bool beats =
          scalar::is_nan(value) || (combine_ == Combine::arg_min ? value < total_ : value > total_);
      if (count_ + lane > 0 && (!beats || scalar::is_nan(total_))) continue;
      total_ = value;
      best_position_ = count_ + lane;
    }
  }

  Combine combine_;
  Wide total_;
  std::int64_t count_ = 0;
  std::int64_t best_position_ = 0;
};

template <class Wide>
void reduce_in(DType wide, Machine& machine, const Reduce& reduce) {
  std::vector<std::int64_t> extents = machine.extents_of(reduce.shape);
  const std::vector<std::int64_t> reduced = machine.extents_of(reduce.reduced);
  const std::int64_t outputs = element_count(extents);
  const std::int64_t terms = element_count(reduced);
  extents.insert(extents.end(), reduced.begin(), reduced.end());

  const DType type = reduce.value.type();
  const DType output_type = reduce.output->type;
  const bool searches = reduce.combine == Combine::arg_min || reduce.combine == Combine::arg_max;
  const Bits identity = searches ? 0 : convert(type, identity_of(reduce.combine, type)->payload, wide);
  const Accumulator<Wide> fresh(reduce.combine, decode<Wide>(identity));
  Accumulator<Wide> accumulator = fresh;
  std::byte* output = writable(machine, reduce.output, outputs);
  std::int64_t written = 0;
  const auto finish_element = [&] {
    const Bits result = searches ? encode(accumulator.best_position())
                                 : convert(wide, encode(accumulator.total()), output_type);
    write_element(output_type, output, written++, result);
    accumulator = fresh;
  };

  std::vector<Bits> values;
  for (Tape tape(machine, {reduce.value}, extents); tape.advance();) {
    values.resize(static_cast<std::size_t>(tape.count()));
    convert(type, tape.result(0), wide, values.data(), tape.count());
    for (std::int64_t lane = 0; lane < tape.count();) {
      const std::int64_t run = std::min(tape.count() - lane, terms - accumulator.count());
      accumulator.join(values.data() + lane, run);
      lane += run;
      if (accumulator.count() == terms) finish_element();
    }
  }
  while (written < outputs) finish_element();  // There were no terms.
}

Op operation_of(Combine combine) {
  switch (combine) {
    case Combine::sum: return Op::add;
    case Combine::product: return Op::mul;
    case Combine::min: return Op::min;
    default: ensure(combine == Combine::max, "a Scatter doesn't search"); return Op::max;
  }
}

Bits joined(const Scatter& scatter, Bits old_value, Bits update) {
  const DType stored = scatter.output->type;
  if (scatter.combine == Combine::replace) return convert(scatter.value.type(), update, stored);
  const DType type = compute_type(stored);
  const Bits left = convert(stored, old_value, type);
  const Bits right = convert(scatter.value.type(), update, type);
  Bits result = 0;
  evaluate(operation_of(scatter.combine), type, type, std::array{&left, &right}, &result, 1);
  return convert(type, result, stored);
}

double real_at(const std::byte* data, std::int64_t position) {
  return decode<float>(read_as<float>(data, position));
}

// As row-major floats, which hold the difference of two bytes exactly.
TensorData dense_left(Machine& machine, const MatMul& product) {
  const Shape shape = product.view ? product.view->axes() : Shape{product.rows, product.depth};
  const Map map{new_buffer(Role::temporary, DType::float32, shape, ""), shape,
                left_factor(product, DType::float32)};
  execute(machine, map);
  return machine.take(map.output);
}

}  // namespace

void execute(Machine& machine, const Map& map) {
  ensure(map.value.type() == map.output->type, "a Map's value has the type of its output");
  const std::vector<std::int64_t> extents = machine.extents_of(map.shape);
  std::byte* output = writable(machine, map.output, element_count(extents));
  for (Tape tape(machine, {map.value}, extents); tape.advance();) {
    with_type(map.output->type,
              [output, values = tape.result(0), first = tape.first(), count = tape.count()]<class T>(T) {
                for (std::int64_t lane = 0; lane < count; ++lane)
                  write_as<T>(output, first + lane, values[lane]);
              });
  }
}

void execute(Machine& machine, const Reduce& reduce) {
  const DType type = reduce.value.type();
  if (is_float(type)) return reduce_in<double>(DType::float64, machine, reduce);
  if (is_signed_integer(type)) return reduce_in<std::int64_t>(DType::int64, machine, reduce);
  reduce_in<std::uint64_t>(DType::uint64, machine, reduce);
}

void execute(Machine& machine, const Scatter& scatter) {
  const DType type = scatter.output->type;
  const std::span<std::byte> output = machine.write(scatter.output);
  const Bits elements = output.size() / byte_size(type);
  for (Tape tape(machine, {scatter.mask, scatter.offset, scatter.value}, machine.extents_of(scatter.shape));
       tape.advance();) {
    for (std::int64_t lane = 0; lane < tape.count(); ++lane) {
      if (tape.result(0)[lane] == 0) continue;
      ensure(tape.result(1)[lane] < elements, "a Scatter writes within its output");
      const auto offset = static_cast<std::int64_t>(tape.result(1)[lane]);
      const Bits old_value = read_element(type, output.data(), offset);
      write_element(type, output.data(), offset, joined(scatter, old_value, tape.result(2)[lane]));
    }
  }
}

void execute(Machine& machine, const MatMul& product) {
  const std::int64_t rows = machine.value_of(product.rows);
  const std::int64_t depth = machine.value_of(product.depth);
  const std::int64_t columns = machine.value_of(product.columns);
  std::byte* output = writable(machine, product.output, element_count({rows, columns}));
  if (rows == 0 || columns == 0) return;
  const std::int64_t rows_per_matrix = machine.value_of(product.rows_per_matrix);
  ensure(rows_per_matrix > 0, "each right matrix of a MatMul has rows");
  const bool has_bytes = product.zero_point != nullptr;
  const bool is_dense = !has_bytes && !product.view;
  const TensorData expanded = is_dense ? TensorData() : dense_left(machine, product);
  const std::byte* left = is_dense ? readable(machine, product.left, rows * depth) : expanded.bytes().data();
  const std::byte* right =
      readable(machine, product.right, element_count({(rows - 1) / rows_per_matrix + 1, depth, columns}));
  const std::byte* bias = product.bias != nullptr ? readable(machine, product.bias, columns) : nullptr;
  const std::byte* scale = product.scale != nullptr ? readable(machine, product.scale, columns) : nullptr;

  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      double sum = 0;
      for (std::int64_t term = 0; term < depth; ++term) {
        const std::int64_t at =
            row / rows_per_matrix * depth * columns +
            (product.is_right_transposed ? column * depth + term : term * columns + column);
        sum += real_at(left, row * depth + term) *
               (has_bytes ? std::to_integer<std::int8_t>(right[at]) : real_at(right, at));
      }
      if (product.output->type == DType::int32) {
        write_element(DType::int32, output, row * columns + column,
                      static_cast<Bits>(static_cast<std::int64_t>(sum)));
        continue;
      }
      if (scale != nullptr) sum *= real_at(scale, column);
      if (bias != nullptr) sum += real_at(bias, column);
      const float value = scalar::min(scalar::max(static_cast<float>(sum), product.low), product.high);
      write_as<float>(output, row * columns + column, encode(value));
    }
  }
}

void execute(Machine& machine, const Call& call) {
  std::vector<std::byte*> outputs;
  outputs.reserve(call.outputs.size());
  for (const Buffer* buffer : call.outputs) outputs.push_back(machine.write(buffer).data());
  std::vector<const std::byte*> inputs;
  inputs.reserve(call.inputs.size());
  for (const Buffer* buffer : call.inputs) {
    inputs.push_back(readable(machine, buffer, element_count(machine.extents_of(buffer->shape))));
  }
  const std::vector<std::int64_t> sizes = machine.extents_of(call.sizes);
  const std::int64_t tasks = machine.value_of(call.tasks);
  for (std::int64_t task = 0; task < tasks; ++task) call.routine.invoke(task, inputs, outputs, sizes);
}

}  // namespace onnx2cpp::ir
