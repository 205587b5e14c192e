#include <algorithm>
#include <optional>

#include "codegen/cuda/chain_writer.hpp"
#include "codegen/cuda/tile_stage.hpp"
#include "codegen/text/text.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using std::int64_t;

// For what later stages have loaded early. A product in float32 needs more for its sums.
int64_t most_held_registers(const KernelPlan& plan) { return plan.allows_half ? 56 : 40; }

class TileChainWriter {
 public:
  TileChainWriter(DeviceFunction& function, const KernelPlan& plan)
      : function_(function), out_(function.out), names_(function.entry.names), plan_(plan) {
    stages_.resize(plan.stages.size());
    int64_t warp = 0;
    for (std::size_t stage = 0; stage < stages_.size(); ++stage) {
      if (plan.level_start(stage) == stage) warp = 0;
      if (product_at(stage) == nullptr)
        warp = stages_[stage].emplace(function, plan, stage, warp).next_warp();
    }
  }

  void write(const RowRange& range) {
    declare_locals();
    out_.open("for (unsigned first = {}; first < {}; first += {})", range.begin, range.end, range.step);
    out_.line("const unsigned count = cuda::lesser<unsigned>({} - first, {});", range.end, plan_.tile_rows);
    if (const std::optional<Recurrence>& loop = plan_.recurrence) {
      write_stages(0, loop->first_stage);
      const std::string trips = function_.printer.declare(loop->trips);
      {
        const ExprPrinter::Scope scope(function_.printer);
        out_.verbatim("#pragma unroll 1");
        out_.open("for (int64_t {0} = 0; {0} < {1}; ++{0})", names_.of(loop->counter), trips);
        write_stages(loop->first_stage, loop->end_stage);
        out_.close();
      }
      write_stages(loop->end_stage, stages_.size());
    } else {
      write_stages(0, stages_.size());
    }
    out_.close();
    function_.shared_bytes = std::max(function_.shared_bytes, plan_.shared_bytes);
  }

 private:
  void declare_locals() {
    std::vector<const ir::Buffer*> declared;
    for (const ir::Step& stage : plan_.stages) {
      const ir::Buffer* output = output_of(stage);
      if (!is_local(output) || std::count(declared.begin(), declared.end(), output) != 0) continue;
      declared.push_back(output);
      out_.line("{0}* const {1} = cuda::shared_at<{0}>({2});", element_type(output), names_.of(output),
                plan_.locals.at(output).offset);
    }
  }

  /// They end with a barrier.
  void write_stages(std::size_t first, std::size_t end) {
    std::size_t unsynchronized = first;
    next_to_load_ = first;
    for (std::size_t stage = first; stage < end; ++stage) {
      // Constants need no wait, so the first product's weights come before the loads that do.
      if (stage == first && stage + 1 < end && product_at(stage + 1) != nullptr &&
          product_at(stage) == nullptr) {
        start_loads(stage + 1);
        start_loads(stage);
        next_to_load_ = stage + 2;
      }
      if (next_to_load_ == stage) start_loads(next_to_load_++);
      if (stage == first && product_at(stage) != nullptr) load_ahead(stage, end);
      out_.line("// {}", nodes_comment(plan_.stages[stage]));
      if (const ir::MatMul* product = product_at(stage)) {
        out_.line("product{}.run({}, {}, count, {});", stage, tile_of(product->output, product->columns),
                  tile_of(product->left, product->depth), clamp_of(*product));
      } else {
        stages_[stage]->write_rest();
      }
      load_ahead(stage + 1, end);
      if (stage + 1 == end || must_wait(stage + 1, unsynchronized)) {
        out_.line("__syncthreads();");
        unsynchronized = stage + 1;
      }
    }
  }

  /// Starts the loads of as many stages as registers allow, given the first that hasn't run.
  void load_ahead(std::size_t waiting, std::size_t end) {
    int64_t held = 0;
    for (std::size_t stage = waiting; stage < end; ++stage) {
      held += registers_at(stage);
      if (stage < next_to_load_) continue;
      if (stage > waiting && held > most_held_registers(plan_)) return;
      start_loads(next_to_load_++);
    }
  }

  int64_t registers_at(std::size_t stage) const {
    const ir::MatMul* product = product_at(stage);
    if (product == nullptr) return stages_[stage]->registers();
    const int64_t depth = *product->depth.as_int();
    return 4 + std::min<int64_t>(plan_.uses_half(*product) ? (depth + 15) / 16 * 4 : 4 * depth, 32);
  }

  void start_loads(std::size_t stage) {
    const ir::MatMul* product = product_at(stage);
    if (product == nullptr) return stages_[stage]->write_early_loads();
    const bool is_half = plan_.uses_half(*product);
    function_.include(is_half ? "runtime/cuda/half_product.cuh" : "runtime/cuda/product.cuh");
    DeviceWeights& weights = function_.weights();
    const std::string right = is_half ? weights.fragments(*product, true) : weights.panels(*product);
    out_.line("cuda::{}TileProduct<threads, {}, {}, {}> product{}({}, {});", is_half ? "Half" : "",
              plan_.tile_rows, *product->depth.as_int(), *product->columns.as_int(), stage, right,
              weights.bias(*product));
  }

  bool is_local(const ir::Buffer* buffer) const { return plan_.locals.contains(buffer); }
  const ir::MatMul* product_at(std::size_t stage) const { return plan_.stages[stage].as<ir::MatMul>(); }

  std::string element_type(const ir::Buffer* buffer) const {
    return is_local(buffer) && plan_.locals.at(buffer).is_half ? "float16" : cpp_type(buffer->type);
  }

  bool overlap(const ir::Buffer* first, const ir::Buffer* second) const {
    if (!is_local(first) || !is_local(second)) return first == second;
    const Local& one = plan_.locals.at(first);
    const Local& other = plan_.locals.at(second);
    return one.offset < other.offset + other.bytes && other.offset < one.offset + one.bytes;
  }

  /// Whether a stage reads or overwrites what the stages since the last barrier use.
  bool must_wait(std::size_t stage, std::size_t unsynchronized) const {
    const ir::Step& next = plan_.stages[stage];
    for (; unsynchronized < stage; ++unsynchronized) {
      const ir::Step& earlier = plan_.stages[unsynchronized];
      std::vector<const ir::Buffer*> used = ir::reads_of(earlier);
      used.push_back(output_of(earlier));
      const auto is_overwritten = [&](const ir::Buffer* buffer) { return overlap(buffer, output_of(next)); };
      if (reads(next, output_of(earlier)) || std::any_of(used.begin(), used.end(), is_overwritten))
        return true;
    }
    return false;
  }

  std::string tile_of(const ir::Buffer* buffer, ir::Expr width) {
    const int64_t stride = is_local(buffer) ? plan_.locals.at(buffer).stride : *width.as_int();
    return fmt::format("cuda::TileRows<{}, {}, {}>{{{}{}}}", element_type(buffer), stride, !is_port(buffer),
                       names_.of(buffer),
                       is_local(buffer) ? "" : fmt::format(" + int64_t{{first}} * {}", stride));
  }

  DeviceFunction& function_;
  CodeWriter& out_;
  Names& names_;
  const KernelPlan& plan_;
  std::vector<std::optional<TileStage>> stages_;  ///< Empty for a product.
  std::size_t next_to_load_ = 0;
};

}  // namespace

std::string clamp_of(const ir::MatMul& product) {
  return fmt::format("cuda::Clamp{{{}, {}}}", literal(ir::constant(DType::float32, product.low)),
                     literal(ir::constant(DType::float32, product.high)));
}

void write_tile_chain(DeviceFunction& function, const KernelPlan& plan, const RowRange& range) {
  TileChainWriter(function, plan).write(range);
}

}  // namespace onnx2cpp::codegen::cuda
