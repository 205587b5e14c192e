#include "codegen/schedule/cuda/scheduler.hpp"

#include "codegen/schedule/fusion.hpp"
#include "codegen/schedule/operands.hpp"

namespace onnx2cpp::codegen::cuda {

Schedule schedule(ir::Program program, Scheduling scheduling) {
  store_operands(program, scheduling);
  scheduling.chooser.number_steps(program);
  Loners loners;
  ir::for_each_step(program.body, [&](const ir::Step& step) {
    const auto* product = step.as<ir::MatMul>();
    if (product != nullptr && scheduling.suits_library(*product))
      loners.emplace(product->output, "a product for the BLAS library");
  });
  fuse_rows(program, scheduling, loners);
  split_unfit_chains(program, scheduling);
  split_long_reductions(program, scheduling);
  Schedule schedule(std::move(program));
  MemoryDemands demands;
  schedule.launches = plan_launches(schedule.program.body, scheduling, demands.overlaps);
  schedule.memory = plan_memory(schedule.program, demands);
  schedule.row_entry = plan_row_entry(schedule, scheduling);
  return schedule;
}

}  // namespace onnx2cpp::codegen::cuda
