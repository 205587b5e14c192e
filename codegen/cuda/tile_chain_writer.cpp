#include <algorithm>

#include "codegen/cuda/chain_writer.hpp"
#include "codegen/passes/analysis.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using std::int64_t;

class TileChainWriter final : public ChainWriter {
 public:
  using ChainWriter::ChainWriter;

  void write(const RowRange& range) {
    for (const ir::Buffer* output : locals()) {
      const std::string type = element_type(output);
      code_.let(type + "* const", code_.name(output),
                fmt::format("cuda::shared_at<{}>({})", type, plan_.locals.at(output).offset));
    }
    if (plan_.team && !plan_.is_for_host_call) form_team(code_, plan_);
    code_.loop(range.loop(), [&] {
      code_.let("const unsigned", "count",
                fmt::format("cuda::lesser<unsigned>({} - first, {})", range.end, plan_.tile_rows));
      write_phase(0);
      if (!plan_.recurrence) return;
      write_iterations(*plan_.recurrence);
      write_phase(2);
    });
    if (plan_.team && !plan_.is_for_host_call) code_.line("team.end();");
    code_.shared_bytes = std::max(code_.shared_bytes, plan_.shared_bytes);
  }

 private:
  void write_iterations(const Recurrence& loop) {
    const std::string trips = code_.declare(loop.trips);
    const std::string counter = code_.print(loop.counter);
    std::vector<std::pair<const Piece*, Arrays>> ahead;
    for (std::size_t stage = loop.first_stage; plan_.loads_iteration_ahead && stage < loop.end_stage;
         ++stage) {
      for (const Piece& piece : plan_.pieces[stage]) ahead.emplace_back(&piece, declare_arrays(piece, false));
    }
    const auto load_for = [&](const std::string& iteration) {
      code_.branch(iteration + " < " + trips, [&] {
        code_.bind(loop.counter, iteration);
        for (const auto& [piece, arrays] : ahead) fill(*piece, arrays);
      });
    };
    std::erase_if(ahead, [](const auto& loads) { return loads.second.empty(); });
    if (!ahead.empty()) load_for("int64_t{0}");
    code_.loop({counter, trips, "#pragma unroll 1"}, [&] {
      Arrays copies;
      for (const auto& [piece, arrays] : ahead) {
        for (const auto& [fetch, array] : arrays)
          code_.let("const auto", copies.emplace_back(fetch, code_.fresh_name('f')).second, array);
      }
      if (!ahead.empty()) load_for("(" + counter + " + 1)");
      arrays_.insert(copies.begin(), copies.end());
      write_phase(1);
    });
  }

  Rows rows_of(std::size_t /*stage*/) const override { return {"first", "count"}; }

  void run(const Piece& piece, std::size_t /*stage*/) override {
    for_each_round(piece, [&] {
      write_item(code_, piece, Form::tiles, piece.is_unrolled ? "own_row < " + strip_count(piece) : "");
    });
  }

  static std::string strip_count(const Piece& piece) {
    return piece.elements.strip_rows() == 1 ? "count"
                                            : fmt::format("count / {}", piece.elements.strip_rows());
  }

  // In unrolled rounds the rows beyond the tile's last repeat it, so that no branch keeps one round's loads
  // from starting with another's.
  void for_each_round(const Piece& piece, const Code::Body& body) override {
    const bool keeps_rows = piece.row_threads != 0;
    const int64_t strip = piece.elements.strip_rows();
    const int64_t strips = plan_.tile_rows / strip;
    const int64_t items = piece.elements.items_in(keeps_rows ? strip : plan_.tile_rows);
    name_axes(code_, piece.elements, true);
    const int64_t groups = keeps_rows ? piece.row_threads : plan_.threads / piece.lanes;
    const std::string thread = piece.first_warp == 0 ? "threadIdx.x"
                                                     : fmt::format("(threadIdx.x + {}) % threads",
                                                                   plan_.threads - 32 * piece.first_warp);
    std::string group = piece.lanes == 1 ? thread : fmt::format("{} / {}", thread, piece.lanes);
    std::string own_row = fmt::format("static_cast<unsigned>(item) / {}", items / strips);
    if (keeps_rows) {
      group = fmt::format("{} % {}", thread, groups);
      own_row = fmt::format("{} / {}", thread, groups);
    }
    code_.loop(
        {"round", std::to_string(piece.rounds),
         piece.is_unrolled || piece.rounds == 1 ? "#pragma unroll" : "#pragma unroll 1", "unsigned"},
        [&] {
          code_.let("const int64_t", "item", fmt::format("round * {} + {}", groups, group));
          code_.let("const unsigned", "own_row", own_row);
          if (!piece.is_unrolled) code_.line("if (own_row >= {}) break;", strip_count(piece));
          if (items % groups != 0 && (keeps_rows || (piece.is_unrolled && items % groups <= groups * 3 / 4)))
            code_.line("if (round == {} && item >= {}) break;", items / groups, items);
          code_.let("const int64_t", "row",
                    piece.is_unrolled ? fmt::format("cuda::lesser(own_row, {} - 1)", strip_count(piece))
                                      : "own_row");
          code_.offer("const int64_t", code_.index_name(0),
                      strip == 1 ? "first + static_cast<unsigned>(row)"
                                 : fmt::format("(first + {0} * static_cast<unsigned>(row)) / {0}", strip));
          if (strips > 1) code_.bind(ir::index(tile_row_position, strips), "row");
          if (items > 1) code_.bind(ir::index(item_position, items), "item");
          ir::Shape shape = piece.elements.shape;
          shape[0] = keeps_rows ? 1 : strips;
          declare_indices(code_, ir::index(item_position, items), shape, 0, 1);
          bind_early(piece);
          body();
        });
  }
};

}  // namespace

// The weights are loaded while earlier kernels run, and serve all tiles.
void form_team(DeviceFunction& function, const GpuKernel& plan) {
  const Team& team = *plan.team;
  function.include("runtime/cuda/slice_product.cuh");
  DeviceWeights& weights = function.weights();
  function.line("cuda::Team<threads, {}, {}, {}> team(place, {}, {});", team.blocks, team.words,
                team.is_cluster, plan.is_for_host_call ? "nullptr" : weights.boards(team), team.inbox_offset);
  for (std::size_t stage = 0; stage < plan.stages.size(); ++stage) {
    const auto* product = plan.stages[stage].as<ir::MatMul>();
    if (product == nullptr) continue;
    const int blocks = team.is_divided[stage] ? team.blocks : 1;
    function.line("const cuda::SliceProduct<threads, {}, {}, {}, {}, {}> product{}({}, {}, team.rank);",
                  plan.tile_rows, product->depth, product->columns, blocks, plan.exchanges(stage), stage,
                  weights.slices(*product, plan.threads, blocks), weights.bias(*product));
  }
  function.await_earlier_kernels();
  function.line("team.begin();");
}

void write_tile_chain(DeviceFunction& function, const GpuKernel& plan, const RowRange& range) {
  TileChainWriter(function, plan).write(range);
}

}  // namespace onnx2cpp::codegen::cuda
