#include "codegen/passes/channels.hpp"

#include <algorithm>
#include <optional>

#include "codegen/passes/analysis.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

// The innermost axis that has more than one element.
std::optional<std::size_t> last_axis(const Shape& shape) {
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (!shape[axis].is(1)) return axis;
  }
  return std::nullopt;
}

// The axis of a buffer that a load steps along, one by one, as the given index does.
std::optional<std::size_t> axis_following(Expr load, Expr variable) {
  for (std::size_t axis = 0; axis + 1 < load->operands.size(); ++axis) {
    if (stride_of(load.operand(axis + 1), variable) == Expr(1)) return axis;
  }
  return std::nullopt;
}

bool is_left_side(const StepOrder& order, const Buffer* buffer) {
  for (const std::size_t reader : order.readers_of(buffer)) {
    const auto* product = order[reader].as<MatMul>();
    if (product != nullptr && product->left == buffer) return true;
  }
  return false;
}

// A copy moves each element once by itself, and then the window moves them in vectors.
bool is_worth_copying(const Map& reader, const Buffer* buffer, std::size_t axis) {
  const std::vector<Expr> loads = find_all(reader.value, Op::load);
  const auto taps =
      std::count_if(loads.begin(), loads.end(), [&](Expr node) { return node->buffer == buffer; });
  const double reuse = static_cast<double>(taps) * typical(reader.shape) / typical(buffer->shape);
  return last_axis(buffer->shape) != axis &&
         reuse >= tuned::least_reuse_for_copy *
                      (typical(buffer->shape[axis]) >= tuned::fewest_transposed_channels ? 1 : 2);
}

}  // namespace

ChannelAxes request_channels_last(Program& program) {
  const StepOrder order(program);
  ChannelAxes requests;
  Insertions copies;
  for (std::size_t position = order.size(); position-- > 0;) {
    auto* map = order[position].as<Map>();
    if (map == nullptr) continue;
    const auto requested = requests.find(map->output);
    const bool feeds_product = is_left_side(order, map->output);
    const std::optional<std::size_t> inner = feeds_product                 ? last_axis(map->shape)
                                             : requested != requests.end() ? std::optional(requested->second)
                                                                           : std::nullopt;
    if (!inner || map->shape[*inner].is(1)) continue;
    Renaming renaming;
    for (const Expr node : find_all(map->value, Op::load)) {
      const Buffer* buffer = node->buffer;
      const std::optional<std::size_t> axis = axis_following(node, index(*inner, map->shape[*inner]));
      if (!axis || buffer->data || renaming.contains(buffer)) continue;
      if (has_free_layout(order, buffer)) {
        // A reader of a small slice, as of a streaming model's cache, doesn't decide for the whole.
        if (2 * typical(map->shape) >= typical(buffer->shape) || feeds_product)
          requests.emplace(buffer, *axis);
      } else if (feeds_product && is_worth_copying(*map, buffer, *axis)) {
        const Buffer* copy = renaming[buffer] =
            new_buffer(Role::temporary, buffer->type, buffer->shape, buffer->name);
        requests.emplace(copy, *axis);
        copies[&order[position]].push_back(
            {Map{copy, buffer->shape, load(buffer, indices(buffer->shape))}, order[position].nodes});
      }
    }
    if (!renaming.empty()) rename_buffers(order[position], renaming);
  }
  insert_steps(program, std::move(copies));
  return requests;
}

}  // namespace onnx2cpp::codegen
