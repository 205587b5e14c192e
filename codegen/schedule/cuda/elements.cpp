#include "codegen/schedule/cuda/elements.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/schedule/cuda/kernel_plan.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/simplify.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using ir::Expr;
using std::int64_t;

Expr within_tile(const ir::Buffer* buffer, Expr offset, const GpuKernel& plan, bool stays_in_row = true) {
  const auto local = plan.locals.find(buffer);
  if (local == plan.locals.end()) return offset;
  const Expr in_row = offset - ir::index(0, plan.rows) * local->second.width;
  if (plan.band) {
    const Expr row =
        ir::index(0, plan.rows) + (stays_in_row ? 0 : ir::floor_div(in_row, local->second.width));
    return offset + row * (local->second.stride - local->second.width);
  }
  return plan.form == Form::rows
             ? in_row
             : in_row + ir::index(tile_row_position, plan.tile_rows) * local->second.stride;
}

std::vector<Expr> loads_in(const std::vector<Expr>& values) {
  std::vector<Expr> nodes = ir::post_order(values);
  std::erase_if(nodes, [](Expr node) {
    return node.op() != ir::Op::load || node->buffer->role == ir::Role::argument || is_lone_weight(node);
  });
  return nodes;
}

// What takes the place of all these masked bytes, wherever they are used. Undefined if nothing does.
Expr padding_of(const std::vector<Expr>& loads, const std::vector<Expr>& values) {
  if (byte_size(loads[0].type()) != 1 || loads.size() % 4 != 0) return {};
  const auto is_load = [&](Expr node) { return std::ranges::count(loads, node) != 0; };
  Expr padding;
  for (const Expr node : ir::post_order(values)) {
    if (std::ranges::none_of(node->operands, is_load)) continue;
    if (node.op() != ir::Op::select || node.operand(0) != loads[0].operand(0)) return {};
    const Expr other = node.operand(2);
    if ((!other.is_constant() && !is_lone_weight(other)) || (padding.defined() && other != padding))
      return {};
    padding = other;
  }
  return std::ranges::any_of(values, is_load) ? Expr() : padding;
}

bool is_zero_unless(Expr factor, Expr condition) {
  while (factor.op() == ir::Op::cast) factor = factor.operand(0);
  if (factor.op() != ir::Op::load && (factor.op() != ir::Op::select || factor.operand(2).as_double() != 0))
    return false;
  const std::vector<Expr> known = ir::conjuncts_of(factor.operand(0));
  return std::ranges::all_of(ir::conjuncts_of(condition),
                             [&](Expr part) { return std::ranges::count(known, part) != 0; });
}

// The products in a line of a window, last first; none for any other value.
std::vector<Expr> products_of_line(Expr line) {
  const bool is_selected = line.op() == ir::Op::select && line.operand(2).as_double() == 0;
  std::vector<Expr> products{is_selected ? line.operand(1) : line};
  while (products.back().op() == ir::Op::fma) products.push_back(products.back().operand(2));
  const auto vanishes = [&](Expr product) {
    return !is_selected || is_zero_unless(product.operand(0), line.operand(0)) ||
           is_zero_unless(product.operand(1), line.operand(0));
  };
  const bool is_line =
      products.size() > 1 && products.back().op() == ir::Op::mul && std::ranges::all_of(products, vanishes);
  return is_line ? products : std::vector<Expr>();
}

// A CPU skips the lines that lie in the padding. A GPU can't, so one chain of all products is a third
// shorter.
Expr with_chained_lines(Expr value) {
  return ir::rewrite(value, [](Expr node) {
    if (node.op() != ir::Op::add || node.type() != DType::float32) return node;
    const std::vector<Expr> first = products_of_line(node.operand(0));
    const std::vector<Expr> second = products_of_line(node.operand(1));
    if (first.empty() || second.empty()) return node;
    Expr sum = first.front();
    for (const Expr product : second)
      sum = ir::apply(ir::Op::fma, {product.operand(0), product.operand(1), sum});
    return sum;
  });
}

// The lane that a load would have in an aligned vector. The caller's pointers have only their type's
// alignment, so ports are never read as vectors.
std::optional<int64_t> lane_of(Expr load, int64_t lanes) {
  if (lanes == 1 || is_port(load->buffer) || byte_size(load.type()) > 4) return std::nullopt;
  for (int64_t lane = 0; lane < lanes; ++lane) {
    if (ir::exact_quotient(offset_of(load) - lane, lanes)) return lane;
  }
  return std::nullopt;
}

// The positions at which a comparison of an index with a constant changes, and its extent.
std::set<int64_t> seams_of(Expr value, Expr index) {
  if (index.is_constant()) return {};
  std::set<int64_t> seams{index->high + 1};
  for (const Expr node : ir::find_all(value, ir::Op::less_equal)) {
    if (node.operand(0) == index && node.operand(1).is_constant())
      seams.insert(*node.operand(1).as_int() + 1);
    if (node.operand(1) == index && node.operand(0).is_constant()) seams.insert(*node.operand(0).as_int());
  }
  std::erase_if(seams, [&](int64_t seam) { return seam <= 0 || seam > index->high + 1; });
  return seams;
}

// The parts of a Concat get a loop each, in which nothing is left to choose.
std::vector<Elements> split_at_seams(const Elements& elements) {
  std::vector<Elements> pieces;
  std::size_t loads = 0;
  int64_t first = 0;
  for (const int64_t end : seams_of(elements.values[0], ir::indices(elements.shape).back())) {
    Elements& piece = pieces.emplace_back(elements);
    piece.shape.back() = end - first;
    ir::Index index = ir::indices(piece.shape);
    index.back() = index.back() + std::exchange(first, end);
    piece.values[0] = ir::substitute_indices(piece.values[0], index);
    piece.offsets[0] = ir::substitute_indices(piece.offsets[0], index);
    loads += loads_in(piece.values).size();
  }
  const bool pays = pieces.size() > 1 && pieces.size() <= tuned::most_gpu_pieces &&
                    loads <= loads_in(elements.values).size() + pieces.size();
  return pays ? pieces : std::vector{elements};
}

std::optional<Elements> with_lanes(const Elements& elements, int64_t lanes) {
  if (lanes == 1) return elements;
  if (elements.shape.size() < 2 || is_port(elements.output) || byte_size(elements.output->type) > 4 ||
      lanes * static_cast<int64_t>(byte_size(elements.output->type)) > 16)
    return std::nullopt;
  const std::optional<Expr> vectors = ir::exact_quotient(elements.shape.back(), lanes);
  if (!vectors) return std::nullopt;
  Elements wide = elements;
  wide.shape.back() = *vectors;
  wide.values.clear();
  ir::Index index = ir::indices(wide.shape);
  index.back() = index.back() * lanes;
  wide.offsets = {ir::substitute_indices(elements.offsets[0], index)};
  for (int64_t lane = 0; lane < lanes; ++lane, index.back() = index.back() + 1) {
    if (ir::substitute_indices(elements.offsets[0], index) != wide.offsets[0] + lane) return std::nullopt;
    wide.values.push_back(ir::substitute_indices(elements.values[0], index));
  }
  return ir::exact_quotient(wide.offsets[0], lanes) ? std::optional(wide) : std::nullopt;
}

// Within a selection, others needn't test again what it has tested.
Expr without_repeated_tests(Expr selection) {
  const std::vector<Expr> known = ir::conjuncts_of(selection.operand(0));
  const Expr chosen = ir::rewrite(selection.operand(1), [&](Expr node) {
    if (node.op() != ir::Op::select) return node;
    Expr condition = true;
    for (const Expr part : ir::conjuncts_of(node.operand(0))) {
      if (std::ranges::count(known, part) == 0) condition = condition && part;
    }
    return ir::select(condition, node.operand(1), node.operand(2));
  });
  return ir::select(selection.operand(0), chosen, selection.operand(2));
}

// The rows of a strip read the same elements under different masks. Each is then loaded once, wherever it
// lies within its buffer, and the masks select.
void share_loads(Elements& elements, const GpuKernel& plan) {
  const std::vector<Expr> declared = ir::find_all(plan.rows, ir::Op::dim);
  std::map<const ir::Buffer*, bool> is_shared;
  std::set<std::pair<const ir::Buffer*, std::uint32_t>> seen;
  for (const Expr load : loads_in(elements.values)) {
    if (seen.emplace(load->buffer, offset_of(load)->id).second || plan.locals.contains(load->buffer))
      continue;
    is_shared[load->buffer] =
        std::ranges::all_of(ir::find_all(ir::product(load->buffer->shape), ir::Op::dim),
                            [&](Expr dim) { return std::ranges::count(declared, dim) != 0; });
  }
  const auto share = [&](Expr node) {
    if (node.op() == ir::Op::select) return without_repeated_tests(node);
    if (node.op() != ir::Op::load || !is_shared[node->buffer] || offset_of(node)->reads_memory) return node;
    const Expr size = ir::product(node->buffer->shape);
    const bool has_whole_vectors = ir::exact_quotient(size, elements.lanes()).has_value();
    const Expr start =
        offset_of(node) - (has_whole_vectors ? lane_of(node, elements.lanes()).value_or(0) : 0);
    const Expr element = ir::load(node->buffer, {offset_of(node)}, ir::in_range(start, size));
    return ir::select(node.operand(0), element, ir::constant(node.type(), 0));
  };
  for (Expr& value : elements.values) value = ir::rewrite(value, share);
}

Elements with_strips(const Elements& elements, int64_t rows, const GpuKernel& plan) {
  const Expr strips = *ir::exact_quotient(plan.rows, rows);
  Elements tall = elements;
  tall.shape[0] = strips;
  tall.values.clear();
  tall.offsets.clear();
  for (int64_t row = 0; row < rows; ++row) {
    const ir::Substitution moved{{ir::index(0, plan.rows), ir::index(0, strips) * rows + row},
                                 {ir::index(tile_row_position, plan.tile_rows),
                                  ir::index(tile_row_position, plan.tile_rows / rows) * rows + row}};
    for (const Expr value : elements.values) tall.values.push_back(ir::substitute(value, moved));
    tall.offsets.push_back(ir::substitute(elements.offsets[0], moved));
  }
  share_loads(tall, plan);
  return tall;
}

// Of the busiest thread: an instruction for each fetch, and the cache's time for each lane.
int64_t cost_of_loads(const Elements& elements, const GpuKernel& plan) {
  const std::vector<Fetch> fetches = fetches_of(elements);
  const int64_t rounds = (elements.items_in(plan.tile_rows) + plan.threads - 1) / plan.threads;
  return rounds * (std::ssize(fetches) + registers_of(fetches));
}

// A thread that takes neighbouring elements does their index arithmetic once. That pays where most of the
// loads become vectors, or are the same for all lanes.
Elements vectorized(const Elements& elements, int64_t count, int64_t fewest_items) {
  for (const int64_t lanes : {16, 8, 4, 2}) {
    // Only copies are short enough for so many.
    if (lanes > 4 && std::ranges::any_of(ir::post_order(elements.values), [](Expr node) {
          return node.type() == DType::float32 && node.op() != ir::Op::load && node.op() != ir::Op::cast;
        }))
      continue;
    const std::optional<Elements> wide =
        count / lanes >= fewest_items ? with_lanes(elements, lanes) : std::nullopt;
    if (wide && 2 * fetches_of(*wide).size() <= 3 * fetches_of(elements).size()) return *wide;
  }
  return elements;
}

std::vector<int64_t> strip_choices(const GpuKernel& plan) {
  std::vector<int64_t> choices = doublings(2, tuned::longest_strip);
  if (plan.line_rows > 1 && std::ranges::count(choices, plan.line_rows) == 0)
    choices.push_back(plan.line_rows);
  std::erase_if(choices, [&](int64_t rows) {
    return (plan.band ? plan.band->shape.step : plan.tile_rows) % rows != 0 ||
           !ir::exact_quotient(plan.rows, rows);
  });
  return choices;
}

// Neighbouring rows of a stencil share their weights and much of their input.
Elements cheapest_strips(const Elements& elements, Elements best, const GpuKernel& plan) {
  int64_t least_cost = cost_of_loads(best, plan) * 4 / 5;
  for (const int64_t lanes : {4, 2, 1}) {
    const std::optional<Elements> wide = with_lanes(elements, lanes);
    for (const int64_t rows : strip_choices(plan)) {
      const std::optional<Elements> tall =
          wide ? std::optional(with_strips(*wide, rows, plan)) : std::nullopt;
      if (!tall || registers_of(fetches_of(*tall)) > tuned::most_strip_registers) continue;
      const int64_t cost = cost_of_loads(*tall, plan);
      if (cost >= least_cost) continue;
      least_cost = cost;
      best = *tall;
    }
  }
  return best;
}

}  // namespace

Elements elements_of(const ir::Step& stage, const GpuKernel& plan) {
  const ir::Buffer* output = output_of(stage);
  const ir::Shape& shape = *shape_of(stage);
  const auto* reduce = stage.as<ir::Reduce>();
  const auto* scatter = stage.as<ir::Scatter>();
  const Expr value = reduce != nullptr    ? reduce->value
                     : scatter != nullptr ? ir::cast(output->type, scatter->value)
                                          : stage.as<ir::Map>()->value;
  const Expr in_tile = ir::rewrite(with_chained_lines(value), [&](Expr node) {
    if (node.op() != ir::Op::load || !plan.locals.contains(node->buffer)) return node;
    const bool stays = !plan.band || offset_in_row(node, plan.rows, plan.locals.at(node->buffer).width);
    return ir::load(node->buffer, {within_tile(node->buffer, offset_of(node), plan, stays)}, node.operand(0));
  });
  return {output,
          reduce != nullptr ? std::optional(*reduce) : std::nullopt,
          shape,
          {in_tile},
          {scatter != nullptr ? scatter->offset
                              : within_tile(output, ir::linearize(ir::indices(shape), shape), plan)}};
}

int64_t registers_of(const std::vector<Fetch>& fetches) {
  int64_t total = 0;
  for (const Fetch& fetch : fetches) total += fetch.registers();
  return total;
}

std::vector<Fetch> fetches_of(const Elements& elements) {
  using Key = std::tuple<std::uint32_t, std::uint32_t, std::uint32_t>;
  const std::vector<Expr> loads = loads_in(elements.values);
  const int64_t lanes = elements.lanes();
  const auto vector_of = [&](Expr load, int64_t lane) {
    return Key(load->buffer->id, (offset_of(load) - lane)->id, load.operand(0)->id);
  };
  std::map<Key, std::vector<Expr>> vectors;
  for (const Expr load : loads) {
    if (const auto lane = lane_of(load, lanes)) {
      std::vector<Expr>& vector = vectors[vector_of(load, *lane)];
      vector.resize(static_cast<std::size_t>(lanes));
      vector[static_cast<std::size_t>(*lane)] = load;
    }
  }
  std::erase_if(vectors, [](const auto& entry) { return std::ranges::count(entry.second, Expr()) != 0; });
  std::vector<Fetch> fetches;
  for (const Expr load : loads) {
    const std::optional<int64_t> lane = lane_of(load, lanes);
    const auto vector = lane ? vectors.find(vector_of(load, *lane)) : vectors.end();
    if (vector == vectors.end()) {
      fetches.push_back({{load}});
    } else if (!vector->second.empty()) {
      const Expr padding = padding_of(vector->second, elements.values);
      fetches.push_back({std::exchange(vector->second, {}), padding});
    }
  }
  return fetches;
}

std::vector<Elements> tile_pieces(const ir::Step& stage, const GpuKernel& plan) {
  const Elements whole = elements_of(stage, plan);
  const bool may_split =
      !whole.reduce && whole.shape.size() >= 2 && whole.items_in(plan.tile_rows) > plan.threads;
  return may_split ? split_at_seams(whole) : std::vector{whole};
}

Elements widened(const Elements& elements, const GpuKernel& plan, const Chooser& chooser, int piece) {
  if (elements.reduce || ir::post_order(elements.values).size() > tuned::most_vectorized_nodes)
    return elements;
  const bool is_tile = plan.form == Form::tiles;
  Elements usual =
      is_tile ? vectorized(elements, elements.items_in(plan.tile_rows), plan.threads / 2)
              : vectorized(elements, estimate(ir::product(elements.shape)), tuned::fewest_vector_items);
  const bool is_stencil = is_tile && !plan.is_for_host_call &&
                          std::ssize(loads_in(elements.values)) >= tuned::fewest_stencil_loads;
  if (is_stencil) usual = cheapest_strips(elements, usual, plan);
  if (!chooser.is_listening()) return usual;

  std::vector<int64_t> legal = doublings(1, 16);
  std::erase_if(legal, [&](int64_t lanes) { return !with_lanes(elements, lanes); });
  const Elements wide =
      *with_lanes(elements, chooser.choose(plan.subject, Knob::vector, usual.lanes(), legal, piece));
  legal = is_stencil ? strip_choices(plan) : std::vector<int64_t>();
  legal.push_back(1);
  const int64_t rows = chooser.choose(plan.subject, Knob::strip, usual.strip_rows(), legal, piece);
  return rows > 1 ? with_strips(wide, rows, plan) : wide;
}

}  // namespace onnx2cpp::codegen::cuda
