#include "codegen/custom/gpu_launches.hpp"

#include "codegen/custom/declaration.hpp"
#include "rmodel/ir/custom_call.hpp"
#include "rmodel/ir/index_math.hpp"

namespace onnx2cpp::custom {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

constexpr std::array<std::int64_t, 3> most_blocks{INT32_MAX, 65535, 65535};

std::vector<Check> checks_of(const Call& call) {
  const Operator& declared = *declaration_of(call);
  const GpuCode& code = declared.gpu.value();
  std::vector<Check> checks;
  const auto require = [&](Expr condition, std::size_t scalar, const std::string& demand) {
    if (condition.is(1)) return;
    checks.push_back({condition, fmt::format("the GPU kernel of {} needs '{}' to be {}", declared.name,
                                             declared.scalars[scalar].text(), demand)});
    if (condition.is(0)) fail("{}, but it is {}", checks.back().message, to_string(call.sizes[scalar]));
  };
  for (std::size_t axis = 0; axis < code.grid.size(); ++axis) {
    require(in_range(call.sizes[code.grid[axis]], most_blocks[axis] + 1), code.grid[axis],
            fmt::format("0 to {}, as an extent of its grid", most_blocks[axis]));
  }
  for (const Argument& argument : code.arguments) {
    if (argument.is_pointer || is_float(argument.type)) continue;
    const Expr value = call.sizes[argument.position];
    if (argument.type == DType::int32)
      require(value >= INT32_MIN && value <= INT32_MAX, argument.position, "an i32");
    require(equal(floor_mod(value, argument.divisor), 0), argument.position,
            fmt::format("a multiple of {}", argument.divisor));
  }
  return checks;
}

Map copy(const Buffer* source, const Buffer* target) {
  const Shape shape{product(source->shape)};
  return {target, shape, load(source, indices(shape))};
}

// The arena and the weights are aligned, but the caller owes only the element type's alignment.
void append_secured(Step step, std::vector<Step>& steps) {
  Call& call = *step.as<Call>();
  for (Check& check : checks_of(call)) steps.push_back({std::move(check), step.nodes});
  std::vector<Step> later;
  for (const Argument& argument : declaration_of(call)->gpu.value().arguments) {
    if (!argument.is_pointer || argument.divisor == 1) continue;
    const bool is_input = argument.position < call.inputs.size();
    const Buffer*& buffer =
        is_input ? call.inputs[argument.position] : call.outputs[argument.position - call.inputs.size()];
    if (buffer->role != Role::input && buffer->role != Role::output) continue;
    const Buffer* aligned = new_buffer(Role::temporary, buffer->type, buffer->shape, buffer->name);
    if (!product(buffer->shape).is(0))
      (is_input ? steps : later)
          .push_back({is_input ? copy(buffer, aligned) : copy(aligned, buffer), step.nodes});
    buffer = aligned;
  }
  steps.push_back(std::move(step));
  steps.insert(steps.end(), later.begin(), later.end());
}

}  // namespace

void secure_gpu_launches(Program& program) {
  for_each_block(program.body, [](Block& block) {
    std::vector<Step> steps;
    for (Step& step : block.steps) {
      if (custom_call_of(step) != nullptr) {
        append_secured(std::move(step), steps);
      } else {
        steps.push_back(std::move(step));
      }
    }
    block.steps = std::move(steps);
  });
}

}  // namespace onnx2cpp::custom
