#pragma once

#include <functional>
#include <optional>
#include <string>

#include "rmodel/ops/scope.hpp"

namespace onnx2cpp::ops {

/// Says that the results of two branches differ in rank or kind, so that no variable can hold both. The
/// graph around them then lowers all that follows once per branch.
class Fork : public Refusal {
 public:
  Fork(Expr differs_by, const std::string& message) : Refusal(message), condition(differs_by) {}

  Expr condition;
};

/// Whether a condition holds, if the sizes or the branches around this point say.
std::optional<bool> decided(const Lowering& lowering, Expr condition);

/// Fails the call unless a boolean scalar holds, which may read tensors.
void require_at_run_time(Builder& builder, Expr condition, const std::string& message);

/// Builds `path(true)` where a boolean scalar holds and `path(false)` elsewhere, and joins their results.
/// A path that can't be lowered makes the call fail when it is taken.
Values lower_branches(Lowering& lowering, Expr condition, const std::function<Values(bool)>& path);

}  // namespace onnx2cpp::ops
