// Writes a kernel's tiles and their actions.

#include "codegen/cpu/kernel_code.hpp"
#include "codegen/custom/emit.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/ir/custom_call.hpp"
#include "rmodel/support/overloaded.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

void write_runs(KernelCode& code, const LineWalk& walk) {
  const auto write_all = [&](const std::vector<LoopNest>& pieces) {
    for (const LoopNest& piece : pieces) write_loops(code, piece);
  };
  code.bind(walk.run.first, "start");
  code.bind(walk.run.count, "length");
  if (walk.excess.defined()) code.bind(walk.excess, fmt::format("(length - {})", walk.shortest_inner));
  const std::string inner_begin = code.declare(walk.inner_begin);
  code.call_with(fmt::format("for_runs(begin, end, {}, {}, ", inner_begin, code.declare(walk.inner_end)),
                 "int64_t start, int64_t length, [[maybe_unused]] bool is_inner", [&] {
                   if (!walk.border) return write_all(walk.inner);
                   code.branch(
                       fmt::format("is_inner && length >= {}", walk.shortest_inner),
                       [&] { write_all(walk.inner); }, [&] { write_all(*walk.border); });
                 });
}

void declare_lookahead(KernelCode& code, const TileLoop& loop, const TileBody& body) {
  code.need("lookahead.hpp");
  code.line("Lookahead lookahead;");
  for (const auto& [buffer, width, lead] : body.streams) {
    code.line("lookahead.add({}, {}, {}, {});", buffer, loop.rows * width,
              (loop.tile.first + loop.tile.count) * width + lead, loop.tile.count * width);
  }
}

void write_body(KernelCode& code, const TileLoop& loop, const TileBody& body) {
  const Tile& tile = loop.tile;
  if (body.padded_rows.defined()) {
    code.need("row_lanes.hpp");
    code.let("const int64_t", "padded_rows", code.format("row_lanes::padded({})", tile.count));
    code.bind(body.padded_rows, "padded_rows");
  }
  for (const auto& [buffer, offset] : body.scratch) {
    const std::string type = cpp_type(buffer->type);
    code.offer(type + "* const", code.name(buffer), code.format("at<{}>(scratch, {})", type, offset));
    code.uses_scratch = true;
  }
  code.has_lookahead = !body.streams.empty();
  if (code.has_lookahead) declare_lookahead(code, loop, body);
  const Overloaded write{
      [&](const Heading& heading) { code.comment(nodes_comment(*heading.stage)); },
      [&](const LoopNest& loops) { write_loops(code, loops); },
      [&](const Microkernel& call) { write_microkernel(code, call, tile); },
      [&](const LineWalk& walk) {
        write_lines(code, tile, walk.line, walk.width, [&] { write_runs(code, walk); });
      },
      [&](const ByteFilter& filter) { write_byte_filter(code, filter); },
      [&](const Transposition& move) {
        const Expr width = move.lanes->shape[0];
        const std::string rows = code.address(move.rows, tile.first * width);
        move.is_inwards
            ? code.line("row_lanes::load_tile<{}>({}, {}, {});", width, move.lanes, rows, tile.count)
            : code.line("row_lanes::store_tile<{}>({}, {}, {});", width, rows, move.lanes, tile.count);
      }};
  for (const auto& action : body.actions) std::visit(write, action);
  code.has_lookahead = false;
}

void write_routine(KernelCode& code, const Call& call, const TileLoop& loop) {
  code.include(call.routine.header);
  std::vector<std::string> arguments;
  for (const Buffer* buffer : call.inputs)
    arguments.push_back(buffer->data
                            ? code.name(buffer)
                            : code.format("static_cast<const {}*>({})", cpp_type(buffer->type), buffer));
  for (const Buffer* buffer : call.outputs) arguments.push_back(code.name(buffer));
  for (const Expr size : call.sizes) arguments.push_back(code.format("int64_t{{{}}}", size));
  const bool has_vectors = call.routine.function == "select_smallest" && call.inputs[0]->type == DType::int32;
  if (has_vectors) code.need("selection.hpp");
  write_tiles(code, loop, [&] {
    code.line("if ({} > 0) {}(int64_t{{{}}}, {});", loop.tile.count,
              has_vectors ? "select_few" : call.routine.function, loop.tile.first, join(arguments));
  });
}

void write_own_loops(KernelCode& code, const CpuKernel& plan) {
  for (const Packing& packing : plan.packings) write_packing(code, packing);
  for (const TileLoop& loop : plan.loops) {
    write_tiles(code, loop, [&] {
      const auto usual = [&] { write_body(code, loop, loop.body); };
      if (!loop.few_rows_body) return usual();
      code.branch("rows >= row_lanes::fewest_rows", usual,
                  [&] { write_body(code, loop, *loop.few_rows_body); });
    });
  }
}

}  // namespace

std::string as_double(Code& code, Expr size) {
  return size.is_constant() ? fmt::format("{:.3g}", static_cast<double>(size->low))
                            : code.format("static_cast<double>({})", size);
}

void write_tiles(KernelCode& code, const TileLoop& loop, const Code::Body& body) {
  if (loop.tile.first.is(0)) return body();
  code.uses_scratch = true;
  const std::string head = code.format(
      "for_tiles<{}{}>(frame, {}, {}, [=]([[maybe_unused]] int64_t first, int64_t rows, "
      "[[maybe_unused]] unsigned char* scratch) ONNX2CPP_INLINED",
      loop.tile_rows, loop.fewest_divided > 0 ? fmt::format(", {}", loop.fewest_divided) : "",
      code.has_band ? "band" : code.print(loop.rows), as_double(code, loop.work_per_row));
  const auto bound = [&] {
    code.bind(loop.tile.first, "first");
    code.bind(loop.tile.count, "rows");
    body();
  };
  code.block(head, bound, ");");
}

void write_lines(KernelCode& code, const Tile& tile, Expr line, Expr width, const Code::Body& body) {
  code.need("lines.hpp");
  code.call_with(code.format("for_lines({}, {}, {}, ", tile.first, tile.count, width),
                 "[[maybe_unused]] int64_t line, int64_t begin, int64_t end", [&] {
                   if (!line.is_constant()) code.bind(line, "line");
                   body();
                 });
}

void write_kernel_body(KernelCode& code, const Kernel& kernel, const CpuKernel& plan) {
  const Step& first = kernel.stages[0];
  if (const Call* call = custom_call_of(first)) {
    return code.verbatim(custom::cpu_call(*call, {[&](const Buffer* buffer) { return code.name(buffer); },
                                                  [&](Expr scalar) { return code.print(scalar); }}));
  }
  if (const auto* call = first.as<Call>()) return write_routine(code, *call, plan.loops.front());
  if (plan.pairing) return write_winograd(code, *first.as<MatMul>(), plan);
  if (!plan.is_for_library) return write_own_loops(code, plan);
  const auto call_library = [&] {
    for (const Packing& packing : plan.packings) code.line("static_cast<void>({});", packing.panels);
    write_library_call(code, *first.as<MatMul>());
  };
  if (plan.loops.empty()) return call_library();
  code.where_defined("ONNX2CPP_USE_CBLAS", call_library, [&] { write_own_loops(code, plan); });
}

}  // namespace onnx2cpp::codegen::cpu
