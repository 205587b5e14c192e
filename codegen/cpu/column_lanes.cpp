#include <algorithm>

#include "codegen/cpu/chains.hpp"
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
    Nest nest = nest_of(stage);
    nest.restrict_axis(0, tile_.first, tile_.count);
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
