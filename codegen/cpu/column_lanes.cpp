#include <algorithm>

#include "codegen/cpu/chains.hpp"
#include "codegen/cpu/lines.hpp"
#include "codegen/cpu/loops.hpp"
#include "codegen/passes/axes.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

class ColumnLanes {
 public:
  ColumnLanes(KernelWriter& writer, const Kernel& kernel, const Tile& tile)
      : writer_(writer), kernel_(kernel), tile_(tile) {}

  Expr declare_locals(std::int64_t tile_rows) {
    std::vector<TileBuffer> buffers;
    for (std::size_t stage = 0; stage < kernel_.stages.size(); ++stage) {
      const Buffer* output = writes_of(kernel_.stages[stage])[0];
      if (std::find(kernel_.locals.begin(), kernel_.locals.end(), output) == kernel_.locals.end()) continue;
      const Expr width = row_width(kernel_.stages[stage]);
      skipped_.emplace(output, tile_.first * width);
      buffers.push_back({output, width * tile_rows, stage, last_stage_using(kernel_, output)});
    }
    return declare_tile_buffers(writer_, buffers);
  }

  void write_nest(const Step& stage) {
    const Nest nest = nest_of(stage);
    const std::optional<Lines> lines = find_lines(nest);
    if (!lines) return write_part(nest, tile_);
    writer_.need("lines.hpp");
    ExprPrinter& scalars = writer_.scalars;
    const std::string width = scalars.print(lines->width);
    writer_.out.open(
        "for_lines({}, {}, {}, [&]([[maybe_unused]] int64_t line, int64_t begin, int64_t end) "
        "ONNX2CPP_INLINED",
        scalars.print(tile_.first), scalars.print(tile_.count), width);
    const ExprPrinter::Scope scope(scalars);
    if (!lines->line.is_constant()) scalars.bind(lines->line, "line");
    write_runs(*lines);
    writer_.out.close(");");
  }

  void write_product(const MatMul& product, bool has_few_rows) {
    writer_.need("matmul.hpp");
    const bool is_packed =
        product.right->data && product.depth.is_constant() && product.columns.is_constant();
    ExprPrinter& scalars = writer_.scalars;
    const std::string left =
        writer_.address(product.left, in_tile(product.left, tile_.first * product.depth));
    const std::string output =
        writer_.address(product.output, in_tile(product.output, tile_.first * product.columns));
    const std::string depth = scalars.print(product.depth);
    const std::string operands =
        fmt::format("{{{}, {}, {}, {}, {}, {}}}", left,
                    is_packed ? panels_of(writer_, product) : writer_.name(product.right), output, depth,
                    scalars.print(product.columns), finish_of(writer_, product));
    const char* storage = is_packed ? "Storage::panels" : "Storage::rows";
    const std::string count = scalars.print(tile_.count);
    if (product.rows_per_matrix == product.rows) {
      writer_.out.line("{}<{}>({}, {});", has_few_rows ? "multiply_by_row" : "multiply", storage, operands,
                       count);
    } else {
      const std::string first = scalars.print(tile_.first);
      writer_.out.line("multiply_batch<{}>({}, {}, {}, {});", storage, operands, first, count,
                       scalars.print(product.rows_per_matrix));
    }
  }

 private:
  void write_runs(const Lines& lines) {
    ExprPrinter& scalars = writer_.scalars;
    const Tile run{new_dim(DimKind::counter, lines.width - 1), new_dim(DimKind::counter, lines.width)};
    scalars.bind(run.first, "start");
    scalars.bind(run.count, "length");
    const std::string inner_begin = scalars.declare(lines.inner_begin);
    const bool is_uniform = lines.inner.value == lines.border.value;
    // A run that is too short for a group goes the way of the border.
    const std::int64_t shortest = !is_uniform && shares_loads(lines.inner, 0) ? group_size : 0;
    writer_.out.open(
        "for_runs(begin, end, {}, {}, [&](int64_t start, int64_t length, [[maybe_unused]] bool is_inner) "
        "ONNX2CPP_INLINED",
        inner_begin, scalars.declare(lines.inner_end));
    if (is_uniform) {
      write_part(lines.inner, run);
    } else {
      const Expr excess = new_dim(DimKind::counter, lines.width);
      scalars.bind(excess, fmt::format("(length - {})", shortest));
      writer_.out.open("if (is_inner && length >= {})", shortest);
      write_part(lines.inner, {run.first, shortest == 0 ? run.count : excess + shortest});
      writer_.out.reopen("else");
      write_part(lines.border, run);
      writer_.out.close();
    }
    writer_.out.close(");");
  }

  void write_part(Nest nest, const Tile& rows) {
    const ExprPrinter::Scope scope(writer_.scalars);
    nest.restrict_axis(0, rows.first, rows.count);
    nest.offset = in_tile(nest.output, nest.offset);
    nest.value = rewrite(nest.value, [&](Expr node) {
      return node.op() == Op::load
                 ? load(node->buffer, {in_tile(node->buffer, node.operand(1))}, node.operand(0))
                 : node;
    });
    for (Nest& piece : split_at_seams(nest)) {
      merge_axes(piece);
      write_loops(writer_, piece);
    }
  }

  Expr in_tile(const Buffer* buffer, Expr offset) const {
    const auto found = skipped_.find(buffer);
    return found == skipped_.end() ? offset : offset - found->second;
  }

  KernelWriter& writer_;
  const Kernel& kernel_;
  Tile tile_;
  std::unordered_map<const Buffer*, Expr> skipped_;  ///< Of each local, the elements before the tile.
};

}  // namespace

Expr write_column_lanes(KernelWriter& writer, const Kernel& kernel, const Tile& tile, std::int64_t tile_rows,
                        bool has_few_rows) {
  ColumnLanes chain(writer, kernel, tile);
  const Expr scratch_bytes = chain.declare_locals(tile_rows);
  for (const Step& stage : kernel.stages) {
    if (kernel.stages.size() > 1) writer.out.line("// {}", nodes_comment(stage));
    stage.as<MatMul>() != nullptr ? chain.write_product(*stage.as<MatMul>(), has_few_rows)
                                  : chain.write_nest(stage);
  }
  return scratch_bytes;
}

}  // namespace onnx2cpp::codegen::cpu
