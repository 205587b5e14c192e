#include <algorithm>
#include <unordered_set>

#include "codegen/cuda/stage_writer.hpp"
#include "codegen/passes/analysis.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using std::int64_t;

class TileChainWriter {
 public:
  TileChainWriter(DeviceFunction& function, const GpuKernel& plan) : code_(function), plan_(plan) {}

  void write(const RowRange& range) {
    std::unordered_set<const ir::Buffer*> declared;
    for (const ir::Step& stage : plan_.stages) {
      const ir::Buffer* output = output_of(stage);
      if (!is_local(output) || !declared.insert(output).second) continue;
      const std::string type = element_type(output);
      code_.let(type + "* const", code_.name(output),
                fmt::format("cuda::shared_at<{}>({})", type, plan_.locals.at(output).offset));
    }
    if (plan_.team) form_team();
    code_.loop(range.loop(), [&] {
      code_.let("const unsigned", "count",
                fmt::format("cuda::lesser<unsigned>({} - first, {})", range.end, plan_.tile_rows));
      write_phase(0);
      if (!plan_.recurrence) return;
      write_iterations(*plan_.recurrence);
      write_phase(2);
    });
    if (plan_.team) code_.line("team.end();");
    code_.shared_bytes = std::max(code_.shared_bytes, plan_.shared_bytes);
  }

 private:
  using Arrays = std::vector<std::pair<const Fetch*, std::string>>;

  bool is_local(const ir::Buffer* buffer) const { return plan_.locals.contains(buffer); }
  std::string element_type(const ir::Buffer* buffer) const {
    return is_local(buffer) && plan_.locals.at(buffer).is_half ? "float16" : cpp_type(buffer->type);
  }

  /// The weights are loaded while earlier kernels run, and serve all tiles.
  void form_team() {
    const Team& team = *plan_.team;
    code_.include("runtime/cuda/slice_product.cuh");
    DeviceWeights& weights = code_.weights();
    code_.line("cuda::Team<threads, {}, {}, {}> team(place, {}, {});", team.blocks, team.words,
               team.is_cluster, weights.boards(team), team.inbox_offset);
    for (std::size_t stage = 0; stage < plan_.stages.size(); ++stage) {
      const auto* product = plan_.stages[stage].as<ir::MatMul>();
      if (product == nullptr) continue;
      const int blocks = team.is_divided[stage] ? team.blocks : 1;
      code_.line("const cuda::SliceProduct<threads, {}, {}, {}, {}, {}> product{}({}, {}, team.rank);",
                 plan_.tile_rows, product->depth, product->columns, blocks, plan_.exchanges(stage), stage,
                 weights.slices(*product, plan_.threads, blocks), weights.bias(*product));
    }
    code_.await_earlier_kernels();
    code_.line("team.begin();");
  }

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

  void write_phase(std::size_t phase) {
    for (const auto& [kind, stage] : plan_.phases[phase]) {
      if (kind == TileAction::Kind::barrier) code_.line("__syncthreads();");
      if (kind == TileAction::Kind::load) start_loads(stage);
      if (kind == TileAction::Kind::run) run(stage);
    }
  }

  /// The loads wait for earlier kernels as late as they can.
  void start_loads(std::size_t stage) {
    for (const bool only_constants : {true, false}) {
      for (const Piece& piece : plan_.pieces[stage]) {
        if (!only_constants || !code_.has_waited) write_loads(piece, only_constants);
      }
    }
    const auto* product = plan_.stages[stage].as<ir::MatMul>();
    if (product == nullptr || plan_.team) return;
    if (product->zero_point != nullptr) {
      code_.include("runtime/cuda/byte_product.cuh");
      DeviceWeights& weights = code_.weights();
      return code_.line(
          "cuda::ByteTileProduct<threads, {}, {}, {}, {}> product{}({}, {}, {});", plan_.padded_rows(),
          product->depth, product->columns, product->scale != nullptr, stage, weights.bytes(*product),
          product->scale != nullptr ? weights.constant(product->scale) : "nullptr", weights.bias(*product));
    }
    const bool is_half = plan_.uses_half(*product);
    code_.include(is_half ? "runtime/cuda/half_product.cuh" : "runtime/cuda/product.cuh");
    DeviceWeights& weights = code_.weights();
    const std::string right = is_half ? weights.fragments(*product, true) : weights.panels(*product);
    code_.line("cuda::{}TileProduct<threads, {}, {}, {}> product{}({}, {});", is_half ? "Half" : "",
               plan_.padded_rows(), product->depth, product->columns, stage, right, weights.bias(*product));
  }

  void run(std::size_t stage) {
    code_.comment(nodes_comment(plan_.stages[stage]));
    if (const auto* product = plan_.stages[stage].as<ir::MatMul>()) {
      return code_.line("product{}.run({}{}, {}, count, {}{});", stage, plan_.team ? "team, " : "",
                        tile_of(product->output, product->columns), tile_of(product->left, product->depth),
                        clamp_of(*product),
                        product->zero_point != nullptr
                            ? code_.format(", {}", ir::cast(DType::int32, ir::load(product->zero_point, {0})))
                            : "");
    }
    code_.await_earlier_kernels();
    for (const Piece& piece : plan_.pieces[stage])
      for_each_round(piece, [&] {
        write_item(code_, piece, Form::tiles, piece.is_unrolled ? "own_row < " + strip_count(piece) : "");
      });
  }

  std::string tile_of(const ir::Buffer* buffer, ir::Expr width) {
    const int64_t stride = is_local(buffer) ? plan_.locals.at(buffer).stride : *width.as_int();
    return code_.format("cuda::TileRows<{}, {}, {}>{{{}{}}}", element_type(buffer), stride, !is_port(buffer),
                        buffer, is_local(buffer) ? "" : fmt::format(" + int64_t{{first}} * {}", stride));
  }

  static std::string strip_count(const Piece& piece) {
    return piece.elements.strip_rows() == 1 ? "count"
                                            : fmt::format("count / {}", piece.elements.strip_rows());
  }

  // In unrolled rounds the rows beyond the tile's last repeat it, so that no branch keeps one round's loads
  // from starting with another's.
  void for_each_round(const Piece& piece, const Code::Body& body) {
    const int64_t items = piece.elements.items_in(plan_.tile_rows);
    const int64_t strip = piece.elements.strip_rows();
    const int64_t strips = plan_.tile_rows / strip;
    name_axes(code_, piece.elements, true);
    const int groups = plan_.threads / piece.lanes;
    const std::string thread = piece.first_warp == 0 ? "threadIdx.x"
                                                     : fmt::format("(threadIdx.x + {}) % threads",
                                                                   plan_.threads - 32 * piece.first_warp);
    code_.loop(
        {"round", std::to_string(piece.rounds),
         piece.is_unrolled || piece.rounds == 1 ? "#pragma unroll" : "#pragma unroll 1", "unsigned"},
        [&] {
          code_.let("const int64_t", "item",
                    fmt::format("round * {} + {}{}", groups, thread,
                                piece.lanes == 1 ? "" : fmt::format(" / {}", piece.lanes)));
          code_.let("const unsigned", "own_row",
                    fmt::format("static_cast<unsigned>(item) / {}", items / strips));
          if (!piece.is_unrolled) code_.line("if (own_row >= {}) break;", strip_count(piece));
          if (piece.is_unrolled && items % groups != 0 && items % groups <= groups * 3 / 4)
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
          shape[0] = strips;
          declare_indices(code_, ir::index(item_position, items), shape, 0, 1);
          for (const Fetch& fetch : piece.early) {
            if (arrays_.contains(&fetch)) bind_lanes(code_, fetch, arrays_.at(&fetch) + ".at[round]");
          }
          body();
        });
  }

  /// For those early loads that have none yet.
  Arrays declare_arrays(const Piece& piece, bool only_constants) {
    Arrays arrays;
    for (const Fetch& fetch : piece.early) {
      const bool is_constant = fetch.buffer()->role == ir::Role::constant && !fetch.start()->reads_memory &&
                               !fetch.mask()->reads_memory;
      if (arrays_.contains(&fetch) || (only_constants && !is_constant)) continue;
      arrays.emplace_back(&fetch, code_.fresh_name('f'));
      code_.line("cuda::Registers<cuda::Vector<{}, {}>, {}> {}{{}};", cpp_type(fetch.buffer()->type),
                 fetch.loads.size(), piece.rounds, arrays.back().second);
    }
    return arrays;
  }

  void fill(const Piece& piece, const Arrays& arrays) {
    for_each_round(piece, [&] {
      for (const auto& [fetch, array] : arrays) {
        code_.line("{}.at[round] = {};", array, load_of(code_, *fetch));
        bind_lanes(code_, *fetch, array + ".at[round]");
      }
    });
  }

  void write_loads(const Piece& piece, bool only_constants) {
    const Arrays arrays = declare_arrays(piece, only_constants);
    if (arrays.empty()) return;
    if (!only_constants) code_.await_earlier_kernels();
    fill(piece, arrays);
    arrays_.insert(arrays.begin(), arrays.end());
  }

  DeviceFunction& code_;
  const GpuKernel& plan_;
  std::unordered_map<const Fetch*, std::string> arrays_;  ///< Of the early loads so far.
};

}  // namespace

void write_tile_chain(DeviceFunction& function, const GpuKernel& plan, const RowRange& range) {
  TileChainWriter(function, plan).write(range);
}

}  // namespace onnx2cpp::codegen::cuda
