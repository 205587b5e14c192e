#include "codegen/cuda/chain_writer.hpp"

#include <algorithm>

#include "codegen/passes/analysis.hpp"

namespace onnx2cpp::codegen::cuda {

std::vector<const ir::Buffer*> ChainWriter::locals() const {
  std::vector<const ir::Buffer*> buffers;
  for (const ir::Step& stage : plan_.stages) {
    if (is_local(output_of(stage)) && std::ranges::count(buffers, output_of(stage)) == 0)
      buffers.push_back(output_of(stage));
  }
  return buffers;
}

std::string ChainWriter::element_type(const ir::Buffer* buffer) const {
  return is_local(buffer) && plan_.locals.at(buffer).is_half ? "float16" : cpp_type(buffer->type);
}

void ChainWriter::write_phase(std::size_t phase) {
  for (const auto& [kind, stage] : plan_.phases[phase]) {
    if (kind == TileAction::Kind::barrier) code_.line("__syncthreads();");
    if (kind == TileAction::Kind::load) start_loads(stage);
    if (kind == TileAction::Kind::run) run_stage(stage);
  }
}

// The loads wait for earlier kernels as late as they can.
void ChainWriter::start_loads(std::size_t stage) {
  for (const bool only_constants : {true, false}) {
    for (const Piece& piece : plan_.pieces[stage]) {
      if (!only_constants || !code_.has_waited) write_loads(piece, only_constants);
    }
  }
  const auto* product = plan_.stages[stage].as<ir::MatMul>();
  if (product != nullptr && !plan_.team) declare_product(*product, stage);
}

void ChainWriter::declare_float_product(const ir::MatMul& product, std::size_t stage) {
  const std::int64_t rows = plan_.chunk_rows(product);
  const std::string sizes = code_.format("threads, {}, {}, {}", rows, product.depth, product.columns);
  const auto shares = plan_.warp_shares.find(stage);
  const bool is_plain = shares == plan_.warp_shares.end();
  code_.include(is_plain ? "runtime/cuda/product.cuh" : "runtime/cuda/tf32_product.cuh");
  std::string type = is_plain ? fmt::format("cuda::TileProduct<{}>", sizes)
                              : fmt::format("cuda::Tf32Product<{}, {}, {}, {}>", sizes, shares->second.rows,
                                            shares->second.slices, plan_.parts_offset);
  if (plan_.band) type = fmt::format("cuda::BandProduct<{}, {}>", rows, type);
  const std::string panels = code_.weights().panels(product);
  code_.line("{} product{}({}, {});", type, stage, panels, code_.weights().bias(product));
}

void ChainWriter::declare_product(const ir::MatMul& product, std::size_t stage) {
  if (product.zero_point == nullptr && !plan_.uses_half(product))
    return declare_float_product(product, stage);
  DeviceWeights& weights = code_.weights();
  const std::string sizes = code_.format("{}, {}", product.depth, product.columns);
  std::string arithmetic = code_.format("HalfArithmetic<{}>", product.columns);
  std::string arguments =
      product.zero_point != nullptr ? weights.bytes(product) : weights.fragments(product, true);
  if (product.zero_point != nullptr) {
    arithmetic = code_.format("ByteArithmetic<{}, {}>", product.columns, product.scale != nullptr);
    arguments += fmt::format(", cuda::totals_after<{}>({}), {}", sizes, arguments,
                             product.scale != nullptr ? weights.constant(product.scale) : "nullptr");
  }
  code_.include(product.zero_point != nullptr ? "runtime/cuda/byte_product.cuh"
                                              : "runtime/cuda/half_product.cuh");
  code_.line("cuda::Tensor{}, {}, cuda::{}> product{}({}, {});",
             plan_.band ? "BandProduct<threads" : fmt::format("TileProduct<threads, {}", plan_.padded_rows()),
             sizes, arithmetic, stage, arguments, weights.bias(product));
}

void ChainWriter::run_stage(std::size_t stage) {
  code_.comment(nodes_comment(plan_.stages[stage]));
  if (const auto* product = plan_.stages[stage].as<ir::MatMul>()) {
    const Rows rows = rows_of(stage);
    return code_.line("product{}.run({}{}, {}, {}, {}{});", stage, plan_.team ? "team, " : "",
                      tile_of(product->output, product->columns, rows),
                      tile_of(product->left, product->depth, rows), rows.count, clamp_of(*product),
                      product->zero_point != nullptr
                          ? code_.format(", {}", ir::cast(DType::int32, ir::load(product->zero_point, {0})))
                          : "");
  }
  code_.await_earlier_kernels();
  for (const Piece& piece : plan_.pieces[stage]) run(piece, stage);
}

std::string ChainWriter::tile_of(const ir::Buffer* buffer, ir::Expr width, const Rows& rows) {
  const std::int64_t stride = is_local(buffer) ? plan_.locals.at(buffer).stride : *width.as_int();
  return code_.format(
      "cuda::TileRows<{}, {}, {}>{{{}{}}}", element_type(buffer), stride, !is_port(buffer), buffer,
      is_local(buffer) && !plan_.band ? "" : fmt::format(" + int64_t{{{}}} * {}", rows.first, stride));
}

void ChainWriter::bind_early(const Piece& piece) {
  for (const Fetch& fetch : piece.early) {
    if (arrays_.contains(&fetch)) bind_lanes(code_, fetch, arrays_.at(&fetch) + ".at[round]");
  }
}

ChainWriter::Arrays ChainWriter::declare_arrays(const Piece& piece, bool only_constants) {
  Arrays arrays;
  for (const Fetch& fetch : piece.early) {
    if (arrays_.contains(&fetch) || (only_constants && !fetch.is_constant())) continue;
    arrays.emplace_back(&fetch, code_.fresh_name('f'));
    code_.line("cuda::Registers<cuda::Vector<{}, {}>, {}> {}{{}};", cpp_type(fetch.buffer()->type),
               fetch.loads.size(), piece.rounds, arrays.back().second);
  }
  return arrays;
}

void ChainWriter::fill(const Piece& piece, const Arrays& arrays) {
  for_each_round(piece, [&] {
    for (const auto& [fetch, array] : arrays) {
      code_.line("{}.at[round] = {};", array, load_of(code_, *fetch));
      bind_lanes(code_, *fetch, array + ".at[round]");
    }
  });
}

void ChainWriter::write_loads(const Piece& piece, bool only_constants) {
  const Arrays arrays = declare_arrays(piece, only_constants);
  if (arrays.empty()) return;
  if (!only_constants) code_.await_earlier_kernels();
  fill(piece, arrays);
  arrays_.insert(arrays.begin(), arrays.end());
}

}  // namespace onnx2cpp::codegen::cuda
