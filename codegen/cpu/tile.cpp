#include "codegen/cpu/tile.hpp"

#include <algorithm>
#include <cmath>

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

constexpr std::int64_t cache_line = 64;

bool contains(const std::vector<const Buffer*>& buffers, const Buffer* buffer) {
  return std::find(buffers.begin(), buffers.end(), buffer) != buffers.end();
}

// A limit as the two fields of the runtime's Finish.
std::string limit_fields(float limit, bool is_present) {
  return is_present ? "true, " + literal(constant(DType::float32, limit)) : "false, 0";
}

}  // namespace

Expr declare_tile_buffers(KernelWriter& writer, const std::vector<TileBuffer>& buffers) {
  struct Slot {
    Expr lines;
    std::size_t last_stage;
    std::vector<const Buffer*> buffers;
  };
  std::vector<Slot> slots;
  for (const TileBuffer& next : buffers) {
    auto slot = std::find_if(slots.begin(), slots.end(), [&](const Slot& s) {
      return s.last_stage < next.first_stage && s.buffers[0]->type == next.buffer->type;
    });
    if (slot == slots.end()) slot = slots.insert(slot, {0, 0, {}});
    slot->lines = max(slot->lines, ceil_div(next.elements * byte_size(next.buffer->type), cache_line));
    slot->last_stage = next.last_stage;
    slot->buffers.push_back(next.buffer);
  }
  Expr offset = 0;
  for (const Slot& slot : slots) {
    for (const Buffer* buffer : slot.buffers) {
      writer.out.line("[[maybe_unused]] {0}* const {1} = at<{0}>(scratch, {2});", cpp_type(buffer->type),
                      writer.name(buffer), writer.scalars.print(offset));
    }
    offset = offset + slot.lines * cache_line;
  }
  return offset;
}

std::size_t last_stage_using(const Kernel& kernel, const Buffer* buffer) {
  std::size_t stage = kernel.stages.size() - 1;
  while (stage > 0 && !contains(reads_of(kernel.stages[stage]), buffer) &&
         !contains(writes_of(kernel.stages[stage]), buffer))
    --stage;
  return stage;
}

void write_tiles(KernelWriter& writer, Expr rows, std::int64_t tile_rows, double work_per_row,
                 const std::function<void(const Tile&)>& body) {
  if (rows.is_constant() && *rows.as_int() <= tile_rows) return body({0, rows});
  writer.out.open(
      "for_tiles(frame, {}, {}, {:.3g}, [=]([[maybe_unused]] int64_t first, int64_t rows, [[maybe_unused]] "
      "unsigned char* scratch) ONNX2CPP_INLINED",
      writer.scalars.print(rows), tile_rows, work_per_row);
  const Tile tile{new_dim(DimKind::counter, rows - 1), new_dim(DimKind::counter, tile_rows)};
  const ExprPrinter::Scope scope(writer.scalars);
  writer.scalars.bind(tile.first, "first");
  writer.scalars.bind(tile.count, "rows");
  body(tile);
  writer.out.close(");");
}

Shape extents_of(const std::vector<View::Axis>& axes) {
  Shape extents;
  for (const View::Axis& axis : axes) extents.push_back(axis.extent);
  return extents;
}

Expr start_of_row(const View& view, const Index& at) {
  Expr start = view.first;
  for (std::size_t axis = 0; axis < at.size(); ++axis) start = start + at[axis] * view.rows[axis].stride;
  return start;
}

std::string finish_of(const KernelWriter& writer, const MatMul& product, const std::string& bias) {
  return fmt::format("{{{}, {}, {}{}}}", bias, limit_fields(product.low, product.low > -INFINITY),
                     limit_fields(product.high, product.high < INFINITY),
                     writer.has_lookahead ? ", lookahead.if_needed()" : "");
}

std::string finish_of(KernelWriter& writer, const MatMul& product) {
  return finish_of(writer, product, product.bias != nullptr ? writer.name(product.bias) : "nullptr");
}

std::string panels_of(KernelWriter& writer, const MatMul& product) {
  return weight_pointer(DType::float32, writer.unit.weights.offset_of_panels(product));
}

}  // namespace onnx2cpp::codegen::cpu
