#include "codegen/schedule/cuda/chains.hpp"

#include <algorithm>
#include <utility>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/schedule/cuda/kernel_plan.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using std::int64_t;

// Wide blocks leave no room for the next launch's to start early, so a product's long left side doesn't
// count.
int threads_for_tiles(const GpuKernel& plan) {
  const bool has_product = weights_of(plan) > 0;
  int64_t widest = 1;
  for (const ir::Step& stage : plan.stages) {
    if (!has_product || stage.as<ir::MatMul>() != nullptr)
      widest = std::max(widest, *row_width(stage).as_int());
  }
  return (plan.line_rows == 0 && widest * plan.tile_rows > tuned::small_work) ||
                 widest >= tuned::usual_threads
             ? tuned::wide_threads
             : tuned::usual_threads;
}

}  // namespace

bool has_tile_stages(const ir::Kernel& kernel) {
  return std::ranges::all_of(kernel.stages, [&](const ir::Step& stage) {
    if (const auto* product = stage.as<ir::MatMul>())
      return has_packed_right(*product) && product->rows == kernel.rows &&
             product->rows_per_matrix == kernel.rows;
    const int64_t width = shape_of(stage) != nullptr ? row_width(stage).as_int().value_or(0) : 0;
    return width > 0 && width < (1 << 24);
  });
}

bool can_chain(const ir::Kernel& kernel, const Scheduling& scheduling) {
  return has_tile_stages(kernel) && std::ranges::none_of(kernel.stages, [&](const ir::Step& stage) {
           const auto* product = stage.as<ir::MatMul>();
           return product != nullptr && (scheduling.options.gemm == Gemm::library ||
                                         weights_of(*product) > tuned::most_chained_weights);
         });
}

int64_t weights_of(const ir::MatMul& product) { return estimate(product.depth * product.columns); }

int64_t weights_of(const GpuKernel& plan) {
  int64_t weights = 0;
  for (const ir::Step& stage : plan.stages) {
    if (const auto* product = stage.as<ir::MatMul>()) weights += weights_of(*product);
  }
  return weights;
}

ir::Step copy_of(const ir::Buffer* target, const ir::Buffer* source, const ir::Shape& shape) {
  return {ir::Map{target, shape, ir::load(source, {ir::linearize(ir::indices(shape), shape)})}, {}};
}

GpuKernel chain_of(const ir::Kernel& kernel, const Scheduling& scheduling) {
  GpuKernel plan{.rows = kernel.rows,
                 .subject = subject_of(kernel),
                 .allows_half = scheduling.options.precision == Precision::fp16};
  const auto new_local = [&](const ir::Buffer* like, ir::Expr width) {
    const ir::Buffer* local =
        ir::new_buffer(ir::Role::temporary, like->type, {kernel.rows, width}, like->name);
    plan.locals[local].width = *width.as_int();
    return local;
  };
  Renaming kept;
  for (auto next = kernel.stages.begin(); next != kernel.stages.end(); ++next) {
    const ir::Buffer* output = output_of(*next);
    const auto reads_output = [&](const ir::Step& later) { return reads(later, output); };
    if (std::count(kernel.locals.begin(), kernel.locals.end(), output) != 0) {
      plan.locals[output].width = *row_width(*next).as_int();
    } else if (output->role == ir::Role::temporary &&
               std::any_of(next + 1, kernel.stages.end(), reads_output)) {
      kept[output] = new_local(output, row_width(*next));
    }
    ir::Step stage = *next;
    rename_buffers(stage, kept);
    if (auto* product = stage.as<ir::MatMul>(); product != nullptr && !plan.locals.contains(product->left)) {
      const ir::Buffer* left = new_local(product->left, product->depth);
      plan.stages.push_back(copy_of(left, std::exchange(product->left, left), left->shape));
    }
    plan.stages.push_back(std::move(stage));
    if (kept.contains(output)) plan.stages.push_back(copy_of(output, kept[output], kept[output]->shape));
  }
  return plan;
}

int64_t choose_tile_rows(const GpuKernel& plan, int64_t usual, const Chooser& chooser) {
  const int64_t most = weights_of(plan) > 0 ? 4 * tuned::product_tile_rows : tuned::usual_threads;
  return chooser.choose(plan.subject, Knob::tile_rows, usual,
                        doublings(1, std::min(most, 2 * std::min(plan.rows->high, most) - 1)));
}

int choose_threads(const GpuKernel& plan, int usual, const Chooser& chooser) {
  return static_cast<int>(
      chooser.choose(plan.subject, Knob::threads, usual, doublings(64, tuned::wide_threads)));
}

void store_products_directly(GpuKernel& plan) {
  for (std::size_t stage = 0; !plan.recurrence && stage < plan.stages.size(); ++stage) {
    auto* product = plan.stages[stage].as<ir::MatMul>();
    if (product == nullptr || !plan.locals.contains(product->output)) continue;
    const auto is_reader = [&](const ir::Step& later) { return reads(later, product->output); };
    if (std::ranges::count_if(plan.stages, is_reader) != 1) continue;
    const auto reader = std::ranges::find_if(plan.stages, is_reader);
    const auto* map = reader->as<ir::Map>();
    const auto uses_copy = [&](const ir::Step& other) {
      return reads(other, map->output) || output_of(other) == map->output;
    };
    if (map == nullptr || map->output->type != DType::float16 ||
        (map->output->role == ir::Role::variable && std::ranges::count_if(plan.stages, uses_copy) != 1) ||
        (plan.locals.contains(map->output) && !plan.band) || row_width(*reader) != product->columns ||
        map->value !=
            ir::cast(DType::float16, copy_of(map->output, product->output, map->shape).as<ir::Map>()->value))
      continue;
    plan.locals.erase(std::exchange(product->output, map->output));
    plan.stages.erase(reader);
  }
}

std::optional<GpuKernel> with_tiles(GpuKernel plan, int64_t most_rows) {
  plan.form = Form::tiles;
  if (!plan.team && plan.level_starts.empty()) store_products_directly(plan);
  for (plan.tile_rows = most_rows; plan.tile_rows > 0; plan.tile_rows /= 2) {
    lay_out_locals(plan);
    plan.threads = threads_for_tiles(plan);
    if (plan.shared_bytes <= (plan.is_for_host_call ? tuned::most_shared_bytes : tuned::most_local_bytes))
      return plan;
  }
  return std::nullopt;
}

GpuKernel in_levels(GpuKernel plan) {
  std::vector<std::size_t> levels(plan.stages.size());
  for (std::size_t stage = 0; stage < levels.size(); ++stage) {
    const ir::Step& later = plan.stages[stage];
    for (std::size_t other = 0; other < stage; ++other) {
      const ir::Step& earlier = plan.stages[other];
      if (reads(later, output_of(earlier)) || reads(earlier, output_of(later)) ||
          output_of(earlier) == output_of(later))
        levels[stage] = std::max(levels[stage], levels[other] + 1);
    }
  }
  std::vector<ir::Step> stages;
  for (std::size_t level = 0; stages.size() < levels.size(); ++level) {
    const std::size_t start = stages.size();
    for (std::size_t stage = 0; stage < levels.size(); ++stage) {
      if (levels[stage] == level) stages.push_back(std::move(plan.stages[stage]));
    }
    plan.level_starts.resize(stages.size(), start);
  }
  plan.stages = std::move(stages);
  return plan;
}

bool is_used_again(const ir::Step& stage, const GpuKernel& chain) {
  const ir::Buffer* output = output_of(stage);
  return std::ranges::any_of(chain.stages, [&](const ir::Step& other) {
    return reads(other, output) || (&other != &stage && output_of(other) == output);
  });
}

bool may_have_few_rows(const GpuKernel& plan, int64_t most_rows) {
  return !likely(plan.rows) && plan.rows.is_entry_size() &&
         typical(plan.rows, 1) <= static_cast<double>(most_rows);
}

void add_variant(GpuKernel& plan, GpuKernel small, ir::Expr is_small) {
  if (plan.small != nullptr) {
    GpuKernel between = *plan.small;
    add_variant(between, std::move(small), is_small);
    small = std::move(between);
  } else {
    plan.is_small = is_small;
  }
  small.threads = plan.threads;
  plan.small = std::make_shared<GpuKernel>(std::move(small));
}

void add_small_tiles(GpuKernel& plan, const GpuKernel& chain, int64_t tile_rows, int64_t most_rows,
                     const Chooser& chooser) {
  if (plan.tile_rows > tile_rows && may_have_few_rows(plan, most_rows) &&
      chooser.decide(plan.subject, Knob::small_variant, true))
    add_variant(plan, with_tiles(chain, tile_rows).value(), plan.rows <= most_rows);
}

}  // namespace onnx2cpp::codegen::cuda
