#include <array>

#include "codegen/cuda/stage_writer.hpp"
#include "codegen/passes/analysis.hpp"
#include "codegen/text/text.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using enum Attention::Position;

void write_element(DeviceFunction& code, const char* name, ir::Expr value, std::size_t outer,
                   std::size_t inner, ir::Expr product = {}) {
  const std::string head = fmt::format(
      "const auto {} = [&]([[maybe_unused]] int64_t {}, [[maybe_unused]] int64_t {}{}) ONNX2CPP_INLINED",
      name, code.index_name(outer), code.index_name(inner),
      product.defined() ? ", [[maybe_unused]] float product" : "");
  code.block(
      head,
      [&] {
        if (product.defined()) code.bind(product, "product");
        code.line("return {};", value);
      },
      ";");
}

}  // namespace

void write_attention(DeviceFunction& function, const GpuKernel& plan) {
  constexpr std::array kinds{"nan", "zero", "zero_for_any_nan"};
  const Attention& attention = *plan.attention;
  const bool is_half = plan.allows_half && plan.tile_rows > 1;
  function.include(fmt::format("runtime/cuda/{}attention.cuh", is_half              ? "half_"
                                                               : plan.tile_rows > 1 ? "tile_"
                                                                                    : ""));
  function.shared_bytes = std::max(function.shared_bytes, plan.shared_bytes);
  function.name_indices({"i_matrix", "i_query", "i_key", "i_term"});
  const std::string keys = function.loop_end(attention.keys);
  const std::string tiles = function.declare(ir::ceil_div(attention.queries, plan.tile_rows));
  function.require_countable(plan.rows);
  for_each_item(function, attention.tiles(plan.tile_rows), plan.threads, [&] {
    function.let("const int64_t", "i_matrix", fmt::format("cuda::position_quotient(item, {})", tiles));
    function.let("const unsigned", "first",
                 fmt::format("(item - i_matrix * {}) * {}", tiles, plan.tile_rows));
    // A division in an element would be a branch between the loads.
    std::vector<ir::Expr> elements{attention.query};
    for (const Attention::Run& run : attention.runs)
      elements.insert(elements.end(), {run.key, run.score, run.value});
    function.hoist(elements, ~std::uint64_t{1}, false);
    write_element(function, "query", attention.query, query_at, inner_at);
    function.line(
        "cuda::{}Attention<threads, {}, {}, layout::Blind::{}{}> attention(first, cuda::lesser<unsigned>({} "
        "- "
        "first, {}), query);",
        plan.tile_rows == 1 ? "Row" : "Tile", attention.depth, attention.width,
        kinds.at(static_cast<std::size_t>(attention.blind)), is_half ? ", cuda::HalfWeighing" : "",
        attention.queries, plan.tile_rows);
    for (const Attention::Run& run : attention.runs) {
      function.block("", [&] {
        write_element(function, "key", run.key, key_at, inner_at);
        write_element(function, "score", run.score, query_at, key_at, attention.product);
        write_element(function, "value", run.value, key_at, inner_at);
        function.line("attention.take<{}>({}, key, score, value);", run.batch, run.count);
      });
    }
    function.line("attention.finish({} + (i_matrix * ({}) + first) * {}, {});", output_of(plan.stages.back()),
                  attention.queries, attention.width, keys);
  });
}

}  // namespace onnx2cpp::codegen::cuda
