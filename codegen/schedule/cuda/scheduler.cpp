#include "codegen/schedule/cuda/scheduler.hpp"

#include "codegen/schedule/fusion.hpp"
#include "codegen/schedule/operands.hpp"

namespace onnx2cpp::codegen::cuda {

Schedule schedule(ir::Program program, Scheduling scheduling) {
  store_operands(program, scheduling);
  scheduling.chooser.number_steps(program);
  if (scheduling.options.gemm != Gemm::library) {
    find_attentions(program, scheduling);
    unroll_products(program, scheduling);
  }
  // A header may never call cuBLAS, so only one that must keeps its products apart.
  Loners loners;
  ir::for_each_step(program.body, [&](const ir::Step& step) {
    if (step.as<ir::MatMul>() != nullptr && scheduling.options.gemm == Gemm::library)
      loners.emplace(step.as<ir::MatMul>()->output, "a product for the BLAS library");
  });
  fuse_rows(program, scheduling, loners);
  if (scheduling.options.precision == Precision::fp16) store_halves(program, scheduling);
  split_unfit_chains(program, scheduling);
  fuse_halos(program, scheduling);
  split_long_reductions(program, scheduling);
  Schedule schedule(std::move(program));
  MemoryDemands demands;
  schedule.launches = plan_launches(schedule.program.body, scheduling, demands.overlaps);
  schedule.memory = plan_memory(schedule.program, demands);
  plan_forks(schedule, scheduling);
  if (scheduling.options.states.empty()) schedule.row_entry = plan_row_entry(schedule, scheduling);
  return schedule;
}

}  // namespace onnx2cpp::codegen::cuda
