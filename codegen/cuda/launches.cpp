#include "codegen/cuda/launches.hpp"

#include <algorithm>

#include "codegen/cuda/kernel_plan.hpp"
#include "codegen/passes/axes.hpp"
#include "rmodel/ir/custom_call.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

// The compiler's time grows faster than a kernel's length.
constexpr std::size_t most_region_steps = 24;

void for_each_kernel(const ir::Step& step, const std::function<void(const ir::Kernel&)>& visit) {
  const auto visit_step = [&](const ir::Step& inner) {
    if (const auto* kernel = inner.as<ir::Kernel>()) visit(*kernel);
  };
  visit_step(step);
  for (const ir::Block* block : ir::blocks_of(step)) ir::for_each_step(*block, visit_step);
}

// cuBLAS and custom operators have kernels of their own, which no region can hold.
bool needs_own_launch(const ir::Step& step, const Options& options) {
  bool needs = false;
  for_each_kernel(step, [&](const ir::Kernel& kernel) {
    needs = needs || (options.gemm == Gemm::library && kernel.stages.front().as<ir::MatMul>() != nullptr);
    needs = needs || ir::custom_call_of(kernel.stages.front()) != nullptr;
  });
  return needs;
}

bool fits_one_block(const ir::Step& step, const Options& options) {
  return !needs_own_launch(step, options) && region_blocks({&step, 1})->high <= 1;
}

bool is_for_host(const ir::Step& step, const Options& options) {
  if (const auto* check = step.as<ir::Check>()) return is_known_to_host(check->condition);
  if (const auto* branch = step.as<ir::If>())
    return is_known_to_host(branch->condition) || !fits_one_block(step, options);
  return step.as<ir::Loop>() != nullptr && needs_own_launch(step, options);
}

}  // namespace

bool is_known_to_host(ir::Expr value) {
  const std::vector<ir::Expr> dims = ir::find_all(value, ir::Op::dim);
  return value.is_size() && std::none_of(dims.begin(), dims.end(),
                                         [](ir::Expr dim) { return dim->dim_kind == ir::DimKind::measured; });
}

ir::Expr region_blocks(std::span<const ir::Step> steps) {
  ir::Expr most = 1;
  for (const ir::Step& step : steps) {
    for_each_kernel(step, [&](const ir::Kernel& kernel) {
      most = ir::max(most, ir::upper_bound(blocks_in_region(kernel)).value_or(ir::Expr(ir::max_dimension)));
    });
  }
  return most;
}

int region_threads(std::span<const ir::Step> steps) {
  bool has_total = false;
  bool has_chain = false;
  for (const ir::Step& step : steps) {
    for_each_kernel(step, [&](const ir::Kernel& kernel) {
      has_total = has_total || is_total(kernel);
      has_chain = has_chain || kernel.stages.size() > 1 || shape_of(kernel.stages[0]) == nullptr;
    });
  }
  // Chains, products and routines need more registers than so many threads leave.
  return has_total && !has_chain ? most_threads : usual_threads;
}

std::vector<Launch> launches_of(const ir::Block& block, const Options& options) {
  std::vector<Launch> launches;
  bool may_join = false;
  for (const ir::Step& step : block.steps) {
    const bool is_host = is_for_host(step, options);
    const bool is_small = !is_host && fits_one_block(step, options);
    if (is_small && may_join && launches.back().steps.size() < most_region_steps) {
      launches.back() = {Launch::Kind::region,
                         {launches.back().steps.data(), launches.back().steps.size() + 1}};
    } else {
      const bool is_kernel = step.as<ir::Kernel>() != nullptr;
      launches.push_back({is_host     ? Launch::Kind::host
                          : is_kernel ? Launch::Kind::kernel
                                      : Launch::Kind::region,
                          {&step, 1}});
    }
    may_join = is_small;
  }
  return launches;
}

}  // namespace onnx2cpp::codegen::cuda
