#include <algorithm>

#include "codegen/cpu/chains.hpp"
#include "codegen/cpu/depth_steps.hpp"
#include "codegen/cpu/groups.hpp"
#include "codegen/cpu/lines.hpp"
#include "codegen/cpu/lookahead.hpp"
#include "codegen/cpu/loops.hpp"
#include "codegen/cpu/product_call.hpp"
#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

class ColumnLanes {
 public:
  ColumnLanes(KernelWriter& writer, const Kernel& kernel, const Tile& tile, bool has_few_rows)
      : writer_(writer), kernel_(kernel), tile_(tile), has_few_rows_(has_few_rows) {}

  Expr declare_locals(std::int64_t tile_rows) {
    std::vector<TileBuffer> buffers;
    for (std::size_t stage = 0; stage < kernel_.stages.size(); ++stage) {
      if (const auto* product = kernel_.stages[stage].as<MatMul>(); product != nullptr && product->view)
        add_tables(*product, stage, tile_rows, buffers);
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

  void write_product(const MatMul& product) {
    ProductOperands operands{
        product.view ? writer_.name(product.left)
                     : writer_.address(product.left, in_tile(product.left, tile_.first * product.depth)),
        writer_.address(product.output, in_tile(product.output, tile_.first * product.columns))};
    if (product.view) {
      const ViewTables& tables = tables_.at(&product);
      write_nest({tables.starts, {}});
      operands.starts = writer_.name(tables.starts.output);
      operands.offsets = list_offsets(tables.offsets);
    }
    operands.is_rectified = std::ranges::any_of(kernel_.stages, [&](const Step& stage) {
      const auto* earlier = stage.as<MatMul>();
      return earlier != nullptr && earlier->output == product.left && earlier->low == 0;
    });
    write_product_call(writer_, product, operands, tile_, has_few_rows_);
  }

 private:
  /// Maps of where a view's rows start, and of the offsets from there.
  struct ViewTables {
    Map starts;
    Map offsets;
  };

  void add_tables(const MatMul& product, std::size_t stage, std::int64_t tile_rows,
                  std::vector<TileBuffer>& buffers) {
    const View& view = *product.view;
    const Expr row = index(0, product.rows);
    const Map starts{new_buffer(Role::temporary, DType::int64, {product.rows}, "starts"),
                     {product.rows},
                     start_of_row(view, delinearize(row, extents_of(view.rows)))};
    const Map offsets = depth_steps(product, has_few_rows_).offsets();
    skipped_.emplace(starts.output, tile_.first);
    buffers.push_back({starts.output, tile_rows, stage, stage});
    if (!is_fixed(offsets.value))
      buffers.push_back({offsets.output, ir::product(offsets.shape), stage, stage});
    tables_.emplace(&product, ViewTables{starts, offsets});
  }

  std::string list_offsets(const Map& offsets) {
    if (is_fixed(offsets.value)) {
      const Buffer* table = tabulate(offsets.shape, offsets.value, offsets.output->name);
      return weight_pointer(DType::int64, writer_.unit.weights.offset_of(table));
    }
    write_loops(writer_, nest_of({offsets, {}}));
    return writer_.name(offsets.output);
  }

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
    for (const Nest& piece : simple_pieces(nest)) write_loops(writer_, piece);
  }

  Expr in_tile(const Buffer* buffer, Expr offset) const {
    const auto found = skipped_.find(buffer);
    return found == skipped_.end() ? offset : offset - found->second;
  }

  KernelWriter& writer_;
  const Kernel& kernel_;
  Tile tile_;
  bool has_few_rows_;
  std::unordered_map<const Buffer*, Expr> skipped_;  ///< Of each local, the elements before the tile.
  std::unordered_map<const MatMul*, ViewTables> tables_;
};

}  // namespace

Expr write_column_lanes(KernelWriter& writer, const Kernel& kernel, const Tile& tile, std::int64_t tile_rows,
                        bool has_few_rows) {
  ColumnLanes chain(writer, kernel, tile, has_few_rows);
  const Expr scratch_bytes = chain.declare_locals(tile_rows);
  writer.has_lookahead = !has_few_rows && declare_lookahead(writer, kernel, tile);
  for (const Step& stage : kernel.stages) {
    if (kernel.stages.size() > 1) writer.out.line("// {}", nodes_comment(stage));
    stage.as<MatMul>() != nullptr ? chain.write_product(*stage.as<MatMul>()) : chain.write_nest(stage);
  }
  writer.has_lookahead = false;
  return scratch_bytes;
}

}  // namespace onnx2cpp::codegen::cpu
