#pragma once

#include <optional>

#include "codegen/cuda/kernel_plan.hpp"

// Plans in the forms `tiles` and `rows`.
namespace onnx2cpp::codegen::cuda {

/// A kernel that shares a launch with others is given its threads, and favours few blocks. Else they are 0.
std::optional<KernelPlan> plan_chain(const ir::Kernel& kernel, const Options& options, int region_threads);

/// A plan for a loop whose rows never meet, as those of a recurrent cell don't.
std::optional<KernelPlan> plan_recurrence(const ir::Loop& loop, const Options& options);

/// As many of the threads wanted as shared memory has room for, in the form `rows`.
int threads_for_rows(const KernelPlan& plan, int wanted);

/// Whether a product that stands alone is better off in the form `gemm`.
bool prefers_gemm(const ir::MatMul& product, const Options& options);

}  // namespace onnx2cpp::codegen::cuda
