#include "codegen/schedule/gpu_plan.hpp"

#include <algorithm>
#include <bit>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/schedule/footprint.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cuda {

using std::int64_t;

int64_t Elements::items_in(int64_t tile_rows) const {
  return tile_rows / strip_rows() * *ir::product({shape.begin() + 1, shape.end()}).as_int();
}

ir::Expr Fetch::start() const { return offset_of(loads.front()); }

int64_t Fetch::registers() const {
  return (std::ssize(loads) * static_cast<int64_t>(byte_size(buffer()->type)) + 3) / 4;
}

ir::Expr ScatterPlan::items() const { return moves_rows ? ir::Expr(owners) : ir::product(parallel) * owners; }

std::size_t GpuKernel::end_of_run(std::size_t stage) const {
  for (; allows_half && stage + 1 < stages.size(); ++stage) {
    const ir::Buffer* between = output_of(stages[stage]);
    const auto* next = stages[stage + 1].as<ir::MatMul>();
    const auto readers =
        std::ranges::count_if(stages, [&](const ir::Step& step) { return reads(step, between); });
    if (next == nullptr || next->left != between || !locals.contains(between) || readers != 1) break;
  }
  return stage;
}

bool GpuKernel::must_wait(std::size_t stage, std::size_t first) const {
  for (std::size_t earlier = first; has_parts(stage) && earlier < stage; ++earlier) {
    if (has_parts(earlier)) return true;
  }
  const ir::Buffer* output = output_of(stages[stage]);
  const auto is_overwritten = [&](const ir::Buffer* buffer) {
    if (!locals.contains(buffer) || !locals.contains(output)) return buffer == output;
    return locals.at(buffer).overlaps(locals.at(output));
  };
  return std::ranges::any_of(std::span(stages).subspan(first, stage - first), [&](const ir::Step& earlier) {
    return reads(stages[stage], output_of(earlier)) || is_overwritten(output_of(earlier)) ||
           std::ranges::any_of(ir::reads_of(earlier), is_overwritten);
  });
}

bool GpuKernel::uses_half(const ir::MatMul& product) const {
  return allows_half && !team && product.zero_point == nullptr &&
         (form == Form::rows || *product.depth.as_int() >= 16);
}

int64_t GpuKernel::chunk_rows(const ir::MatMul& product) const {
  return !band ? padded_rows() : *product.columns.as_int() > 32 ? 32 : 64;
}

int64_t GpuKernel::padded_rows() const {
  if (band) return 1;
  return static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(tile_rows)));
}

bool GpuKernel::exchanges(std::size_t stage) const {
  return team && team->is_divided[stage] && locals.contains(output_of(stages[stage]));
}

ir::Expr GpuKernel::needs_teams() const {
  const ir::Expr own = team && team->words > 0;
  return small != nullptr ? ir::select(is_small, small->needs_teams(), own) : own;
}

const Team* GpuKernel::shared_team() const {
  if (team && team->words > 0) return &*team;
  return small != nullptr ? small->shared_team() : nullptr;
}

bool has_halos(const ir::Kernel& kernel) {
  if (kernel.stages.size() == 1) return false;
  std::unordered_map<const ir::Buffer*, ir::Expr> widths;
  for (const ir::Step& stage : kernel.stages) {
    for (const ir::Expr load :
         stage.as<ir::MatMul>() == nullptr ? loads_of(stage) : std::vector<ir::Expr>()) {
      const auto width = widths.find(load->buffer);
      if (width != widths.end() && !halo_of(load, kernel.rows, width->second).is_zero()) return true;
    }
    widths.emplace(output_of(stage), row_width(stage));
  }
  return false;
}

bool is_lone_weight(ir::Expr value) {
  return value.op() == ir::Op::load && value->buffer->is_trained() && value->buffer->data->size() == 1 &&
         std::ranges::all_of(value->operands, [](ir::Expr operand) { return operand.is_constant(); });
}

bool has_packed_right(const ir::MatMul& product) {
  return product.right->data && product.depth.as_int().value_or(0) > 0 &&
         product.columns.as_int().value_or(0) > 0;
}

bool is_known_to_host(ir::Expr value) {
  const std::vector<ir::Expr> dims = ir::find_all(value, ir::Op::dim);
  return value.is_size() && std::none_of(dims.begin(), dims.end(),
                                         [](ir::Expr dim) { return dim->dim_kind == ir::DimKind::measured; });
}

std::vector<const ir::Buffer*> port_buffers(const ir::Program& program) {
  std::vector<const ir::Buffer*> buffers;
  for (const ir::Port& port : program.inputs) {
    if (is_port(port.buffer)) buffers.push_back(port.buffer);
  }
  for (const ir::Port& port : program.outputs) buffers.push_back(port.buffer);
  for (const ir::Count& count : program.counts) buffers.push_back(count.buffer);
  return buffers;
}

std::vector<const ir::Step*> GpuLaunch::steps() const {
  std::vector<const ir::Step*> all;
  for (const Strand& strand : strands) all.insert(all.end(), strand.steps.begin(), strand.steps.end());
  return all;
}

void for_each_launch(const std::vector<GpuLaunch>& launches,
                     const std::function<void(const GpuLaunch&)>& visit) {
  for (const GpuLaunch& launch : launches) {
    if (launch.has_kernel()) visit(launch);
    for (const std::vector<GpuLaunch>& inner : launch.inner) for_each_launch(inner, visit);
  }
}

}  // namespace onnx2cpp::codegen::cuda
