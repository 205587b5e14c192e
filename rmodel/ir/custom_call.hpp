#pragma once

#include <memory>
#include <string>

#include "rmodel/ir/program.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::custom {
struct Operator;
}

namespace onnx2cpp::ir {

/// The `invoke` of a Call to the user's own code, which only a generated header can run. Such a Call has one
/// task, and its sizes are the values of the declaration's scalars.
struct CustomFunction {
  std::shared_ptr<const custom::Operator> declaration;
  std::string label;

  void operator()(std::int64_t, std::span<const std::byte* const>, std::span<std::byte* const>,
                  std::span<const std::int64_t>) const {
    fail("the interpreter can't run the custom operator {}", label);
  }
};

/// Null for a routine of the runtime.
inline const custom::Operator* declaration_of(const Call& call) {
  const auto* function = call.routine.invoke.target<CustomFunction>();
  return function == nullptr ? nullptr : function->declaration.get();
}

/// The Call to a custom operator that a step is, or that its Kernel holds. Otherwise null.
inline const Call* custom_call_of(const Step& step) {
  const auto* kernel = step.as<Kernel>();
  const auto* call = (kernel == nullptr ? step : kernel->stages.front()).as<Call>();
  return call != nullptr && declaration_of(*call) != nullptr ? call : nullptr;
}

}  // namespace onnx2cpp::ir
