#pragma once

#include "codegen/schedule/schedule.hpp"
#include "codegen/schedule/scheduling.hpp"

// What is decided for several kernels together, once the steps are grouped.

namespace onnx2cpp::codegen::cpu {

/// Of one element of a nest, or of one row of a stage, in multiply-adds of a product.
std::int64_t element_work(ir::Expr value);
ir::Expr work_per_row(const ir::Step& stage);

/// Brings such steps together, so it comes before the kernels are planned.
void plan_branches(Schedule& schedule, MemoryDemands& demands);

void plan_sweeps(Schedule& schedule, const Scheduling& scheduling, MemoryDemands& demands);

/// Marks the kernels that may take subnormal numbers as zero.
void plan_flushing(Schedule& schedule);

}  // namespace onnx2cpp::codegen::cpu
