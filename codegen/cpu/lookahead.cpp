#include "codegen/cpu/lookahead.hpp"

#include <algorithm>

#include "codegen/passes/axes.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

constexpr std::int64_t fewest_elements = 1 << 19;

// A tensor of which each row has `width` elements, and is needed up to `lead` elements early, as by a
// stencil.
struct Stream {
  const Buffer* buffer;
  Expr width;
  Expr lead;
};

std::vector<Stream> streams_of(const Kernel& kernel) {
  std::vector<Stream> streams;
  const auto add = [&](const Buffer* buffer, Expr width, Expr lead) {
    if (buffer->data || (kernel.rows * width)->high < fewest_elements ||
        std::ranges::count(kernel.locals, buffer) > 0)
      return;
    const auto known = std::ranges::find(streams, buffer, &Stream::buffer);
    if (known == streams.end()) return streams.push_back({buffer, width, lead});
    if (known->width == width && (lead > known->lead).is(1)) known->lead = lead;
  };
  for (const Step& stage : kernel.stages) {
    if (const auto* product = stage.as<MatMul>(); product != nullptr && !product->view)
      add(product->left, product->depth, 0);
    for (const Expr node : post_order(expressions_of(stage))) {
      if (node.op() != Op::load || node.operand(1)->reads_memory) continue;
      const Expr row = index(0, kernel.rows);
      const Expr width = stride_of(node.operand(1), row).value_or(0);
      if (!width.is_constant() || width->low <= 0) continue;
      const Expr lead = substitute_indices(node.operand(1), Index(max_index_positions, 0));
      if (lead.is_entry_size()) add(node->buffer, width, lead);
    }
    add(writes_of(stage)[0], row_width(stage), 0);
  }
  return streams;
}

}  // namespace

bool declare_lookahead(KernelWriter& writer, const Kernel& kernel, const Tile& tile) {
  if (tile.first.is(0) ||
      std::ranges::none_of(kernel.stages, [](const Step& stage) { return stage.as<MatMul>(); }))
    return false;
  const std::vector<Stream> streams = streams_of(kernel);
  if (streams.empty()) return false;
  writer.need("lookahead.hpp");
  writer.out.line("Lookahead lookahead;");
  for (const Stream& stream : streams) {
    const std::string size = writer.scalars.print(kernel.rows * stream.width);
    const std::string first = writer.scalars.print((tile.first + tile.count) * stream.width + stream.lead);
    writer.out.line("lookahead.add({}, {}, {}, {});", writer.name(stream.buffer), size, first,
                    writer.scalars.print(tile.count * stream.width));
  }
  return true;
}

}  // namespace onnx2cpp::codegen::cpu
