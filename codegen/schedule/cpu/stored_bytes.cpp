#include "codegen/schedule/cpu/stored_bytes.hpp"

#include <algorithm>
#include <cmath>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/passes/passes.hpp"
#include "codegen/schedule/byte_functions.hpp"
#include "codegen/schedule/cpu/byte_filters.hpp"
#include "codegen/schedule/cpu/requantization.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

using Replacement = std::function<Expr(Expr)>;

bool is_load_of(Expr node, const Buffer* buffer) { return node.op() == Op::load && node->buffer == buffer; }

// The element of `bytes` in place of a load, less `zero`. As that does, it is zero where the mask is false.
Expr centered(const Buffer* bytes, Expr given, Expr zero) {
  const Expr mask = given.operand(0);
  return cast(DType::float32, select(mask, load(bytes, index_of(given), mask), zero)) -
         cast(DType::float32, zero);
}

// Rewrites all readers of a temporary, if then none reads it and all are acceptable.
bool replace_reads(const StepOrder& order, const Buffer* buffer, const Replacement& replace,
                   bool (*is_acceptable)(const Step&) = nullptr) {
  if (buffer->role != Role::temporary || order.is_read_whole(buffer)) return false;
  std::vector<Step> readers;
  for (const std::size_t position : order.readers_of(buffer)) {
    if (shape_of(order[position]) == nullptr) return false;
    Step& reader = readers.emplace_back(order[position]);
    transform_expressions(reader, [&](Expr value) { return rewrite(value, replace); });
    if (reads(reader, buffer) || (is_acceptable != nullptr && !is_acceptable(reader))) return false;
  }
  for (std::size_t next = 0; next < readers.size(); ++next)
    order[order.readers_of(buffer)[next]] = std::move(readers[next]);
  return !readers.empty();
}

Expr as_unsigned(Expr byte) {
  return byte.type() == DType::int8 ? cast(DType::uint8, cast(DType::float32, byte) - INT8_MIN) : byte;
}

bool takes_integers(const Step& stage) {
  const auto* map = stage.as<Map>();
  const auto is_of_bytes = [](Expr node) { return node.type() == DType::uint8; };
  return byte_filter_fill(stage) >= tuned::least_narrowing_fill ||
         (map != nullptr &&
          std::ranges::any_of(find_all(simplify_byte_functions(map->value), Op::max), is_of_bytes));
}

// Floats that are bytes less their zero point, and perhaps scaled, for filters and pools alone.
void narrow_image(const StepOrder& order, Map& map) {
  if (map.value.type() != DType::float32) return;
  const bool has_scale = map.value.op() == Op::mul && map.value.operand(1).is_constant();
  const Expr scale = has_scale ? map.value.operand(1) : constant(DType::float32, 1);
  const Expr steps = has_scale ? map.value.operand(0) : map.value;
  const Expr number = steps.op() == Op::sub ? steps.operand(0) : steps;
  if (number.op() != Op::cast) return;
  const Expr byte = number.operand(0);
  if (byte.type() != DType::uint8 && byte.type() != DType::int8) return;
  const Expr zero = steps.op() == Op::sub ? cast(byte.type(), steps.operand(1)) : constant(byte.type(), 0);
  if (zero->index_mask != 0 || reads_variable(zero) || number - cast(DType::float32, zero) != steps) return;
  const Buffer* bytes = new_buffer(Role::temporary, DType::uint8, map.output->shape, map.output->name);
  const auto replace = [&](Expr node) {
    return is_load_of(node, map.output) ? centered(bytes, node, as_unsigned(zero)) * scale : node;
  };
  // Where a load is masked, that must give +0.
  if (std::isnormal(static_cast<float>(*scale.as_double())) && *scale.as_double() > 0 &&
      replace_reads(order, map.output, replace, takes_integers))
    map = {bytes, map.shape, simplify_byte_functions(as_unsigned(byte))};
}

// Signed bytes that are made from floats, and are only dequantized.
void make_unsigned(const StepOrder& order, Map& map) {
  if (map.value.type() != DType::int8 || map.value.op() != Op::cast ||
      map.value.operand(0).type() != DType::float32)
    return;
  const Buffer* bytes = new_buffer(Role::temporary, DType::uint8, map.output->shape, map.output->name);
  const auto replace = [&](Expr node) {
    return node.op() == Op::cast && node.type() == DType::float32 && is_load_of(node.operand(0), map.output)
               ? centered(bytes, node.operand(0), constant(DType::uint8, -INT8_MIN))
               : node;
  };
  if (replace_reads(order, map.output, replace))
    map = {bytes, map.shape, simplify_byte_functions(as_unsigned(map.value))};
}

// A Map that quantizes a product of bytes, if all its readers did that alike on their way to something else.
std::optional<Map> quantization_of(const StepOrder& order, const MatMul& product) {
  const Buffer* sums = product.output;
  const auto only_rounds = [&](std::size_t reader) {
    const auto* map = order[reader].as<Map>();
    const std::optional<Rounding> rounding = map != nullptr ? rounding_of(map->value) : std::nullopt;
    return rounding && is_load_of(rounding->source, sums);
  };
  if (product.scale == nullptr || std::ranges::all_of(order.readers_of(sums), only_rounds))
    return std::nullopt;
  const Buffer* bytes = new_buffer(Role::temporary, DType::uint8, sums->shape, sums->name);
  std::optional<double> zero;
  const auto replace = [&](Expr node) {
    const std::optional<Rounding> rounding = is_integer(node.type()) ? rounding_of(node) : std::nullopt;
    if (!rounding || !is_load_of(rounding->source, sums) || rounding->high - rounding->low != UINT8_MAX ||
        rounding->low > 0 || rounding->high < 0 || zero.value_or(-rounding->low) != -rounding->low)
      return node;
    zero = 0 - rounding->low;
    return cast(node.type(),
                centered(bytes, rounding->source, constant(DType::uint8, *zero)) - (0 - rounding->offset));
  };
  if (!replace_reads(order, sums, replace)) return std::nullopt;
  const Shape shape{product.rows, product.columns};
  return Map{bytes, shape, cast(DType::uint8, round(load(sums, {linearize(indices(shape), shape)})) + *zero)};
}

}  // namespace

void store_bytes(Program& program) {
  bool has_changed = false;
  const StepOrder order(program);
  Insertions products;
  for (std::size_t position = 0; position < order.size(); ++position) {
    Step& step = order[position];
    if (const auto* product = step.as<MatMul>()) {
      const std::optional<Map> map = quantization_of(order, *product);
      if (!map) continue;
      products[&step].push_back(step);
      step.action = *map;
      has_changed = true;
    } else if (shape_of(step) != nullptr) {
      const Buffer* output = output_of(step);
      transform_expressions(step, simplify_byte_functions);
      if (auto* map = step.as<Map>()) {
        narrow_image(order, *map);
        make_unsigned(order, *map);
      }
      has_changed |= output_of(step) != output;
    }
  }
  insert_steps(program, std::move(products));
  if (has_changed) remove_copies(program);
}

}  // namespace onnx2cpp::codegen::cpu
