#include <algorithm>

#include "codegen/cuda/chain_writer.hpp"
#include "codegen/passes/analysis.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using std::int64_t;

class BandChainWriter final : public ChainWriter {
 public:
  using ChainWriter::ChainWriter;

  void write() {
    code_.include("runtime/cuda/band.cuh");
    code_.add_field("int64_t", "band_rows", "0");  // The launcher sets it.
    const std::string rows = code_.loop_end(plan_.rows);
    code_.let("const unsigned", "height", "band_rows");
    code_.line("const cuda::Band band{{place.block * height, height, static_cast<unsigned>({})}};", rows);
    for (std::size_t stage = 0; stage < plan_.stages.size(); ++stage) {
      const ir::Buffer* buffer = output_of(plan_.stages[stage]);
      if (!plan_.locals.contains(buffer)) continue;
      const Local& local = plan_.locals.at(buffer);
      code_.let("auto* const", code_.name(buffer),
                fmt::format("band.local<{}, {}>({} * height + {}, {})", element_type(buffer), local.stride,
                            local.offset, local.halo_offset, plan_.band->reaches[stage].before));
    }
    write_phase(0);
  }

 private:
  std::string span_of(std::size_t stage) const {
    const Reach reach = plan_.band->reaches[stage];
    return fmt::format("band.with({}, {})", reach.before, reach.after);
  }

  Rows rows_of(std::size_t stage) const override {
    return {span_of(stage) + ".first", fmt::format("{0}.end - {0}.first", span_of(stage))};
  }

  static int64_t columns_of(const Piece& piece) {
    return piece.elements.items_in(piece.elements.strip_rows());
  }
  /// The strips that the threads take side by side.
  int64_t strips_at_once(const Piece& piece) const {
    return std::max<int64_t>(plan_.threads / piece.lanes / columns_of(piece), 1);
  }

  void for_each_round(const Piece& piece, const Code::Body& body) override {
    const int64_t columns = columns_of(piece);
    name_axes(code_, piece.elements, true);
    code_.loop({"round", std::to_string(piece.rounds),
                piece.rounds == 1 ? "#pragma unroll" : "#pragma unroll 1", "unsigned"},
               [&] {
                 code_.offer("const unsigned", "seat",
                             fmt::format("(round * threads + threadIdx.x) / {}", piece.lanes));
                 code_.offer("const int64_t", "item", fmt::format("seat % {}", columns));
                 if (columns > 1) code_.bind(ir::index(item_position, columns), "item");
                 ir::Shape shape = piece.elements.shape;
                 shape[0] = 1;
                 declare_indices(code_, ir::index(item_position, columns), shape, 0, 1);
                 bind_early(piece);
                 body();
               });
  }

  void run(const Piece& piece, std::size_t stage) override {
    const int64_t strip = piece.elements.strip_rows();
    const int64_t at_once = strips_at_once(piece);
    for_each_round(piece, [&] {
      if (piece.rounds * plan_.threads != at_once * columns_of(piece) * piece.lanes)
        code_.line("if (seat >= {}) break;", at_once * columns_of(piece));
      code_.loop({"strip", fmt::format("{}.end / {}", span_of(stage), strip),
                  piece.is_unrolled ? "#pragma unroll 2" : "#pragma unroll 1", "unsigned",
                  fmt::format("{}.first / {} + seat / {}", span_of(stage), strip, columns_of(piece)),
                  std::to_string(at_once)},
                 [&] {
                   code_.offer("const int64_t", code_.index_name(0), "strip");
                   write_item(code_, piece, Form::tiles, "");
                 });
    });
  }
};

}  // namespace

void write_band_chain(DeviceFunction& function, const GpuKernel& plan) {
  BandChainWriter(function, plan).write();
}

}  // namespace onnx2cpp::codegen::cuda
