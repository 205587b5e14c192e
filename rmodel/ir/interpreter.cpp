#include "rmodel/ir/interpreter.hpp"

#include <algorithm>
#include <optional>

#include "rmodel/ir/descent.hpp"
#include "rmodel/ir/execute.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/machine.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::ir {
namespace {

constexpr std::int64_t gibibyte = std::int64_t{1} << 30;
constexpr std::int64_t run_memory_limit = 16 * gibibyte;
constexpr std::int64_t fold_memory_limit = 2 * gibibyte;
/// In evaluated elements: about a minute.
constexpr std::int64_t fold_work_limit = std::int64_t{1} << 33;
/// Setting a step or an iteration up costs about as much as this many elements.
constexpr std::int64_t setup_work = 512;

/// Runs blocks on a Machine.
class Runner {
 public:
  Runner(Machine& machine, Observer observer, std::optional<std::int64_t> work_limit)
      : machine_(machine), observer_(std::move(observer)), work_left_(work_limit) {}

  void run(const std::vector<Check>& checks) {
    for (const Check& check : checks) run(check);
  }

  void run(const std::vector<Step>& steps) {
    for (const Step& step : steps) {
      charge(step);
      std::visit([this](const auto& action) { this->run(action); }, step.action);
      if (!observer_ || step.as<Kernel>() != nullptr) continue;
      for (const Buffer* buffer : writes_of(step)) observer_(step, *buffer, machine_.copy_of(buffer));
    }
  }

 private:
  template <class Computation>
  void run(const Computation& computation) {
    execute(machine_, computation);
  }

  void run(const Block& block) {
    run(block.checks);
    run(block.steps);
  }

  void run(const Kernel& kernel) { run(kernel.stages); }

  void run(const Check& check) {
    if (machine_.value_of(check.condition) == 0) fail("{}", check.message);
  }

  void run(const If& branch) {
    run(machine_.value_of(branch.condition) != 0 ? branch.then_block : branch.else_block);
  }

  void run(const Loop& loop) {
    const std::int64_t trips = machine_.value_of(loop.trips);
    for (std::int64_t iteration = 0; iteration < trips; ++iteration) {
      if (loop.resume != nullptr && scalar_in(loop.resume) == 0) break;
      charge(setup_work);
      if (loop.counter.op() == Op::dim) machine_.set_dim(loop.counter, iteration);
      run(loop.body);
    }
  }

  void run(const Size& size) {
    const std::int64_t value = scalar_in(size.source);
    const bool bounded = !size.dim->operands.empty();
    ensure(value >= 0 && (!bounded || value <= machine_.value_of(size.dim.operand(0))),
           "a measured size is within its bound");
    machine_.set_dim(size.dim, value);
  }

  std::int64_t scalar_in(const Buffer* buffer) {
    const std::span<const std::byte> bytes = machine_.read(buffer);
    ensure(!bytes.empty(), "a scalar is written before it is read");
    return static_cast<std::int64_t>(read_element(buffer->type, bytes.data(), 0));
  }

  void charge(const Step& step) {
    if (!work_left_) return;
    Shape box;
    if (const auto* map = step.as<Map>()) box = map->shape;
    if (const auto* scatter = step.as<Scatter>()) box = scatter->shape;
    if (const auto* product = step.as<MatMul>()) box = {product->rows, product->depth, product->columns};
    if (const auto* call = step.as<Call>()) box = {call->tasks};
    if (const auto* reduce = step.as<Reduce>()) {
      box = reduce->shape;
      box.insert(box.end(), reduce->reduced.begin(), reduce->reduced.end());
    }
    charge(std::max(setup_work, element_count(machine_.extents_of(box))));
  }

  void charge(std::int64_t work) {
    if (!work_left_) return;
    if (work > *work_left_) fail("computing a constant would take more than {} operations", fold_work_limit);
    *work_left_ -= work;
  }

  Machine& machine_;
  Observer observer_;
  std::optional<std::int64_t> work_left_;
};

/// An optional input counts as present unless `inputs` has it with a first extent of 0.
void set_entry_dims(Machine& machine, const Program& program, std::vector<std::int64_t> free_dims,
                    const std::vector<TensorData>& inputs = {}) {
  if (free_dims.size() != stated_dim_count(program))
    fail("the model has {} free dimensions, but {} were given", stated_dim_count(program), free_dims.size());
  for (std::size_t position = 0; position < program.inputs.size(); ++position) {
    const bool is_absent =
        position < inputs.size() && inputs[position].size() == 0 && inputs[position].shape()[0] == 0;
    if (program.inputs[position].is_optional) free_dims.push_back(is_absent ? 0 : 1);
  }
  for (std::size_t position = 0; position < free_dims.size(); ++position) {
    const std::int64_t value = free_dims[position];
    if (value < 0 || value > max_dimension) fail("the dimension {} is not in [0, {}]", value, max_dimension);
    machine.set_dim(program.free_dims[position].dim, value);
  }
  for (const DerivedDim& derived : program.derived_dims)
    machine.set_dim(derived.dim, machine.value_of(derived.value));
}

void set_inputs(Machine& machine, const Program& program, const std::vector<TensorData>& inputs) {
  if (inputs.size() != program.inputs.size()) {
    fail("the model has {} inputs, but {} were given", program.inputs.size(), inputs.size());
  }
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    const Port& port = program.inputs[position];
    const TensorData& data = inputs[position];
    const std::vector<std::int64_t> extents = machine.extents_of(port.buffer->shape);
    if (storage_type(data.type()) != port.buffer->type || data.shape() != extents) {
      fail("the input '{}' must be {} {}, but is {} {}", port.name, onnx2cpp::name_of(port.buffer->type),
           to_string(to_shape(extents)), onnx2cpp::name_of(data.type()), to_string(to_shape(data.shape())));
    }
    machine.set_input(port.buffer, data);
  }
}

}  // namespace

std::vector<TensorData> interpret(const Program& program, const std::vector<std::int64_t>& free_dims,
                                  const std::vector<TensorData>& inputs, const Observer& observer,
                                  const RandomState& random) {
  Machine machine(run_memory_limit);
  Runner runner(machine, observer, std::nullopt);
  set_entry_dims(machine, program, free_dims, inputs);
  runner.run(program.body.checks);
  set_inputs(machine, program, inputs);
  if (program.random_state != nullptr)
    machine.set_input(program.random_state,
                      TensorData::of(DType::uint64, {2}, std::vector{random.seed, random.call}));
  runner.run(program.body.steps);
  std::vector<TensorData> outputs;
  outputs.reserve(program.outputs.size());
  for (const Port& port : program.outputs) outputs.push_back(machine.take(port.buffer));
  return outputs;
}

std::vector<TensorData> fold(const std::vector<Step>& steps, const std::vector<const Buffer*>& wanted) {
  Machine machine(fold_memory_limit);
  Runner(machine, {}, fold_work_limit).run(steps);
  std::vector<TensorData> results;
  results.reserve(wanted.size());
  const Lineage lineage = lineage_of(steps);
  for (const Buffer* buffer : wanted)
    results.push_back(machine.take(buffer).descended_from(lineage.then(results.size())));
  return results;
}

std::int64_t evaluate_size(const Program& program, const std::vector<std::int64_t>& free_dims, Expr size) {
  Machine machine(0);
  set_entry_dims(machine, program, free_dims);
  return machine.value_of(size);
}

}  // namespace onnx2cpp::ir
