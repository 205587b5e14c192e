#include "codegen/cuda/stage_writer.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "codegen/cuda/scatter_plan.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using ir::Expr;
using std::int64_t;

// The last index positions stand for loop variables that the emitter adds.
constexpr std::size_t item_position = ir::max_index_positions - 1;
constexpr std::size_t term_position = ir::max_index_positions - 2;
constexpr std::size_t read_row_position = ir::max_index_positions - 3;
constexpr std::size_t written_row_position = ir::max_index_positions - 4;

constexpr int64_t most_unrolled_nodes = 1024;
constexpr std::size_t most_pieces = 6;
constexpr int64_t most_batched_nodes = 200;
constexpr std::size_t most_vectorized_nodes = 400;

/// Loads of neighbouring elements under one mask, which one instruction can do.
struct VectorLoad {
  Expr start;
  std::vector<Expr> lanes;
};

// The caller's pointers have only their type's alignment, so ports are never read as vectors.
std::vector<VectorLoad> find_vector_loads(const std::vector<Expr>& values) {
  const auto width = static_cast<int64_t>(values.size());
  std::map<std::tuple<std::uint32_t, std::uint32_t, std::uint32_t>, std::size_t> known;
  std::vector<VectorLoad> loads;
  for (const Expr node : ir::post_order(values)) {
    if (width == 1 || node.op() != ir::Op::load || node->operands.size() != 2 || is_port(node->buffer))
      continue;
    for (int64_t lane = 0; lane < width && byte_size(node.type()) <= 4; ++lane) {
      const Expr start = node.operand(1) - lane;
      if (!ir::exact_quotient(start, width)) continue;
      const auto [entry, is_new] =
          known.emplace(std::tuple(node->buffer->id, node.operand(0)->id, start->id), loads.size());
      if (is_new) loads.push_back({start, std::vector<Expr>(values.size())});
      loads[entry->second].lanes[static_cast<std::size_t>(lane)] = node;
    }
  }
  std::erase_if(loads, [](const VectorLoad& load) {
    return std::count(load.lanes.begin(), load.lanes.end(), Expr()) != 0;
  });
  return loads;
}

std::size_t count_loads(const std::vector<Expr>& values) {
  const std::vector<Expr> nodes = ir::post_order(values);
  return static_cast<std::size_t>(
      std::count_if(nodes.begin(), nodes.end(), [](Expr node) { return node.op() == ir::Op::load; }));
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

std::string accumulator_for(const ir::Reduce& reduce) {
  const std::string type = cpp_type(reduce.value.type());
  const auto plain = [&](const char* name) {
    return fmt::format("cuda::{}<{}> total{{{}}}", name, type,
                       literal(ir::identity_of(reduce.combine, reduce.value.type())));
  };
  switch (reduce.combine) {
    case ir::Combine::arg_min: return fmt::format("cuda::ArgMinimum<{}> total", type);
    case ir::Combine::arg_max: return fmt::format("cuda::ArgMaximum<{}> total", type);
    case ir::Combine::product: return plain("Product");
    case ir::Combine::min: return plain("Minimum");
    case ir::Combine::max: return plain("Maximum");
    default: return plain("Sum");
  }
}

std::string first_lane(int lanes) { return lanes == 1 ? "" : fmt::format("threadIdx.x % {} == 0", lanes); }

}  // namespace

Expr StageWriter::within_tile(const ir::Buffer* buffer, Expr offset, std::size_t row_position) const {
  const auto local = plan_.locals.find(buffer);
  if (local == plan_.locals.end()) return offset;
  const Expr in_row = offset - ir::index(0, plan_.rows) * local->second.width;
  return plan_.form == Form::rows ? in_row
                                  : in_row + ir::index(row_position, plan_.tile_rows) * local->second.stride;
}

StageWriter::Elements StageWriter::elements_of(const ir::Step& stage) const {
  const auto* reduce = stage.as<ir::Reduce>();
  const auto* map = stage.as<ir::Map>();
  const ir::Shape& shape = map != nullptr ? map->shape : reduce->shape;
  const Expr value = ir::rewrite(map != nullptr ? map->value : reduce->value, [&](Expr node) {
    if (node.op() != ir::Op::load || !plan_.locals.contains(node->buffer)) return node;
    const Expr offset = node->operands.size() == 2 ? node.operand(1) : Expr(0);
    return ir::load(node->buffer, {within_tile(node->buffer, offset, read_row_position)}, node.operand(0));
  });
  const ir::Buffer* output = output_of(stage);
  return {output,
          reduce,
          shape,
          {value},
          within_tile(output, ir::linearize(ir::indices(shape), shape), written_row_position)};
}

// A thread that takes neighbouring elements does their index arithmetic once. That pays where most of the
// loads become vectors, or are the same for all lanes.
void StageWriter::vectorize(Elements& elements, int64_t fewest_vectors, int64_t estimated_count) const {
  if (elements.reduce != nullptr || is_port(elements.output) || byte_size(elements.output->type) > 4) return;
  if (elements.shape.size() < (plan_.form == Form::grid ? 1U : 2U)) return;
  if (ir::post_order(elements.values).size() > most_vectorized_nodes) return;
  for (const int64_t width : {4, 2}) {
    const std::optional<Expr> vectors = ir::exact_quotient(elements.shape.back(), width);
    if (!vectors || estimated_count / width < fewest_vectors) continue;
    Elements wide = elements;
    wide.shape.back() = *vectors;
    wide.values.clear();
    ir::Index index = ir::indices(wide.shape);
    index.back() = index.back() * width;
    wide.offset = ir::substitute_indices(elements.offset, index);
    for (int64_t lane = 0; lane < width; ++lane, index.back() = index.back() + 1) {
      wide.values.push_back(ir::substitute_indices(elements.values[0], index));
    }
    const std::size_t saved = find_vector_loads(wide.values).size() * (wide.values.size() - 1);
    if (!ir::exact_quotient(wide.offset, width) ||
        2 * (count_loads(wide.values) - saved) > 3 * count_loads(elements.values))
      continue;
    elements = std::move(wide);
    return;
  }
}

void StageWriter::open_grid_loop(Expr count, int lanes) {
  const std::string share = lanes == 1 ? "" : fmt::format(" / {}", lanes);
  const std::string end = function_.loop_end(count);
  out_.open(
      "for (unsigned turn = place.thread(threads){0}; turn < {1}; turn += place.all_threads(threads){0})",
      share, end);
  out_.line("[[maybe_unused]] const int64_t item = turn;");
}

void StageWriter::declare_indices(Expr item, const ir::Shape& shape, std::size_t first_position,
                                  std::size_t first_axis) {
  const ir::Index index = ir::delinearize(item, shape);
  for (std::size_t axis = first_axis; axis < shape.size(); ++axis) {
    if (shape[axis].is(1)) continue;
    const std::string value = printer_.print(index[axis]);
    out_.line("[[maybe_unused]] const int64_t i{} = {};", first_position + axis, value);
  }
}

int StageWriter::open_loops(const ir::Shape& shape, std::size_t first_position, std::size_t first_axis,
                            const char* last_pragma) {
  std::vector<std::pair<std::size_t, std::string>> loops;
  for (std::size_t axis = first_axis; axis < shape.size(); ++axis) {
    if (!shape[axis].is(1)) loops.emplace_back(first_position + axis, printer_.declare(shape[axis]));
  }
  for (const auto& [position, end] : loops) {
    if (plan_.form == Form::rows || position == loops.back().first) out_.verbatim(last_pragma);
    out_.open("for (int64_t i{0} = 0; i{0} < {1}; ++i{0})", position, end);
  }
  return static_cast<int>(loops.size());
}

void StageWriter::close_loops(int count) {
  for (int loop = 0; loop < count; ++loop) out_.close();
}

std::string StageWriter::write_reduction(const Elements& elements, int lanes) {
  function_.include("runtime/cuda/reduce.cuh");
  const ir::Shape& reduced = elements.reduce->reduced;
  const std::size_t first_position = elements.shape.size();
  const Expr terms = ir::product(reduced);
  const Expr position = ir::linearize(ir::indices(reduced, first_position), reduced);
  out_.line("{};", accumulator_for(*elements.reduce));
  {
    const ExprPrinter::Scope scope(printer_);
    const bool is_short = plan_.form == Form::rows || terms->high <= 8;
    int loops = 2;
    std::string guard;
    if (lanes == 1) {
      loops = open_loops(reduced, first_position, 0, is_short ? "#pragma unroll" : "#pragma unroll 4");
    } else {
      const std::string end = function_.loop_end(terms);
      // The terms of a batch beyond the last repeat it, so that no branch keeps their loads apart.
      const int64_t batch =
          std::clamp<int64_t>(most_batched_nodes / std::ssize(ir::post_order(elements.values)), 1,
                              std::clamp<int64_t>(terms->high / lanes, 1, 8));
      out_.verbatim("#pragma unroll 1");
      out_.open("for (unsigned start = threadIdx.x % {}; start < {}; start += {})", lanes, end,
                batch * lanes);
      out_.verbatim("#pragma unroll");
      out_.open("for (unsigned step = 0; step < {}; step += {})", batch * lanes, lanes);
      out_.line("const int64_t term = cuda::lesser<unsigned>(start + step, {} - 1);", end);
      guard = fmt::format("if (start + step < {}) ", end);
      printer_.bind(ir::index(term_position, terms), "term");
      declare_indices(ir::index(term_position, terms), reduced, first_position);
      if (!position.is_constant()) printer_.bind(position, "term");
    }
    const std::string value = printer_.declare(elements.values[0]);
    out_.line("{}total.take({}, {});", guard, value, printer_.print(position));
    close_loops(loops);
  }
  if (lanes > 1) out_.line("cuda::join_lanes<{}>(total);", lanes);
  return "total.result()";
}

std::string StageWriter::write_values(const Elements& elements, int lanes) {
  Names& names = function_.entry.names;
  for (const VectorLoad& load : find_vector_loads(elements.values)) {
    const std::string name = printer_.fresh_name('v');
    const std::string start = printer_.declare(load.start);
    const std::string mask = printer_.print(load.lanes[0].operand(0));
    out_.line("const auto {} = cuda::load_vector<{}>({} + {}, {});", name, load.lanes.size(),
              names.of(load.lanes[0]->buffer), start, mask);
    for (std::size_t lane = 0; lane < load.lanes.size(); ++lane)
      printer_.bind(load.lanes[lane], fmt::format("{}.lanes[{}]", name, lane));
  }
  std::vector<std::string> values;
  for (const Expr value : elements.values) {
    values.push_back(elements.reduce != nullptr ? write_reduction(elements, lanes) : printer_.declare(value));
  }
  return join(values);
}

void StageWriter::write_store(const Elements& elements, const std::string& values,
                              const std::string& condition) {
  const std::string element =
      fmt::format("{}[{}]", function_.entry.names.of(elements.output), printer_.print(elements.offset));
  const std::string guard = condition.empty() ? "" : "if (" + condition + ") ";
  if (elements.values.size() == 1) {
    out_.line("{}{} = {};", guard, element, values);
  } else {
    out_.line("{}cuda::store_vector(&{}, {});", guard, element, values);
  }
}

void StageWriter::write_over_grid(const ir::Step& stage) {
  const ExprPrinter::Scope scope(printer_);
  if (const auto* scatter = stage.as<ir::Scatter>()) return write_scatter(*scatter);
  if (const auto* call = stage.as<ir::Call>()) return write_call(*call);
  Elements elements = elements_of(stage);
  vectorize(elements, 1 << 14, estimate(ir::product(elements.shape)));
  const int lanes = elements.reduce == nullptr ? 1 : lanes_over_grid(*elements.reduce, plan_.threads);
  const Expr count = ir::product(elements.shape);
  const Expr item = ir::index(item_position, count);
  open_grid_loop(count, lanes);
  if (!item.is_constant()) printer_.bind(item, "item");
  declare_indices(item, elements.shape, 0);
  // Dense offsets then need none of those divisions.
  if (!elements.offset.is_constant() && elements.values.size() == 1) printer_.bind(elements.offset, "item");
  write_store(elements, write_values(elements, lanes), first_lane(lanes));
  out_.close();
}

int64_t StageWriter::tile_items(const Elements& elements) const {
  return plan_.tile_rows * *ir::product({elements.shape.begin() + 1, elements.shape.end()}).as_int();
}

// In an unrolled loop the rows beyond the tile's last repeat it, so that no branch keeps one round's loads
// from starting with another's.
void StageWriter::open_tile_loop(const Elements& elements, int lanes, bool is_unrolled) {
  const int64_t items = tile_items(elements);
  const int groups = plan_.threads / lanes;
  out_.verbatim(is_unrolled ? "#pragma unroll" : "#pragma unroll 1");
  out_.open("for (unsigned round = 0; round < {}; ++round)", (items + groups - 1) / groups);
  out_.line("const int64_t item = round * {} + threadIdx.x{};", groups,
            lanes == 1 ? "" : fmt::format(" / {}", lanes));
  out_.line("const int64_t written_row = static_cast<unsigned>(item) / {};", items / plan_.tile_rows);
  if (!is_unrolled) out_.line("if (written_row >= count) break;");
  if (is_unrolled && items % groups != 0)
    out_.line("if (round == {} && item >= {}) break;", items / groups, items);
  out_.line("const int64_t row = {};",
            is_unrolled ? "cuda::lesser<unsigned>(written_row, count - 1)" : "written_row");
  out_.line("[[maybe_unused]] const int64_t i0 = first + static_cast<unsigned>(row);");
  if (plan_.tile_rows > 1) {
    printer_.bind(ir::index(read_row_position, plan_.tile_rows), "row");
    printer_.bind(ir::index(written_row_position, plan_.tile_rows), "written_row");
  }
  if (items > 1) printer_.bind(ir::index(item_position, items), "item");
  ir::Shape shape = elements.shape;
  shape[0] = plan_.tile_rows;
  declare_indices(ir::index(item_position, items), shape, 0, 1);
}

// The parts of a Concat get a loop each, in which nothing is left to choose.
std::vector<StageWriter::Elements> StageWriter::split_at_seams(const Elements& elements) const {
  if (elements.reduce != nullptr || elements.shape.size() < 2 || tile_items(elements) <= plan_.threads)
    return {elements};
  std::vector<Elements> pieces;
  std::size_t loads = 0;
  int64_t first = 0;
  for (const int64_t end : seams_of(elements.values[0], ir::indices(elements.shape).back())) {
    Elements& piece = pieces.emplace_back(elements);
    piece.shape.back() = end - first;
    ir::Index index = ir::indices(piece.shape);
    index.back() = index.back() + std::exchange(first, end);
    piece.values[0] = ir::substitute_indices(piece.values[0], index);
    piece.offset = ir::substitute_indices(piece.offset, index);
    loads += count_loads(piece.values);
  }
  const bool pays = pieces.size() > 1 && pieces.size() <= most_pieces &&
                    loads <= count_loads(elements.values) + pieces.size();
  return pays ? pieces : std::vector{elements};
}

void StageWriter::write_over_tile(const ir::Step& stage) {
  for (Elements& piece : split_at_seams(elements_of(stage))) write_tile_piece(std::move(piece));
}

void StageWriter::write_tile_piece(Elements elements) {
  vectorize(elements, plan_.threads / 2, tile_items(elements));
  const int64_t items = tile_items(elements);
  const int lanes =
      elements.reduce == nullptr ? 1 : lanes_for(*elements.reduce, items, plan_.threads, plan_.threads);
  const int64_t rounds = (items + plan_.threads - 1) / plan_.threads;
  const bool is_unrolled = elements.reduce == nullptr && rounds > 1 && rounds <= 16 &&
                           rounds * std::ssize(ir::post_order(elements.values)) <= most_unrolled_nodes;
  // A store to global memory would hold back the next round's loads, so those rounds are stored afterwards.
  const bool is_held = is_unrolled && !plan_.locals.contains(elements.output);
  const std::string held = printer_.fresh_name('h');
  if (is_held)
    out_.line("cuda::Vector<{}, {}> {}[{}] = {{}};", cpp_type(elements.output->type), elements.values.size(),
              held, rounds);
  {
    const ExprPrinter::Scope scope(printer_);
    open_tile_loop(elements, lanes, is_unrolled);
    const std::string values = write_values(elements, lanes);
    if (is_held) {
      out_.line("{}[round] = {{{{{}}}}};", held, values);
    } else {
      write_store(elements, values, first_lane(lanes));
    }
    out_.close();
  }
  if (!is_held) return;
  const ExprPrinter::Scope scope(printer_);
  std::vector<std::string> values;
  for (std::size_t lane = 0; lane < elements.values.size(); ++lane)
    values.push_back(fmt::format("{}[round].lanes[{}]", held, lane));
  open_tile_loop(elements, lanes, true);
  write_store(elements, join(values), "written_row < count");
  out_.close();
}

void StageWriter::write_for_row(const ir::Step& stage, const std::string& row) {
  const ExprPrinter::Scope scope(printer_);
  const Elements elements = elements_of(stage);
  ir::Index index = ir::indices(elements.shape);
  index[0] = 0;
  out_.open("");
  const int loops = open_loops(elements.shape, 0, 1, "#pragma unroll");
  const std::string value = write_values(elements, 1);
  out_.line("{}[{}] = {};", row, printer_.print(ir::linearize(index, elements.shape)), value);
  close_loops(loops + 1);
}

void StageWriter::write_scatter(const ir::Scatter& scatter) {
  const ScatterPlan plan = plan_scatter(scatter);
  ir::Shape shape = plan.parallel;
  shape.insert(shape.begin(), plan.owners);
  const Expr item = ir::index(item_position, plan.threads());
  open_grid_loop(plan.threads(), 1);
  if (!item.is_constant()) printer_.bind(item, "item");
  const ir::Index position = ir::delinearize(item, shape);
  const std::string owner = printer_.declare(position[0]);
  declare_indices(ir::floor_mod(item, ir::product(plan.parallel)), plan.parallel, 0);
  const int loops = open_loops(plan.walked, 0, 0, "#pragma unroll 2");
  std::string condition = printer_.declare(scatter.mask);
  if (plan.owners > 1)
    condition += fmt::format(" && ({} & {}) == {}", printer_.declare(plan.key), plan.owners - 1, owner);
  out_.open("if ({})", condition);
  const std::string offset = printer_.declare(scatter.offset);
  const DType type = scatter.output->type;
  const Expr joined =
      scatter.combine == ir::Combine::replace
          ? scatter.value
          : ir::combined(scatter.combine,
                         ir::cast(compute_type(type), ir::load(scatter.output, {scatter.offset})),
                         ir::cast(compute_type(type), scatter.value));
  const std::string value = printer_.print(ir::cast(type, joined));
  out_.line("{}[{}] = {};", function_.entry.names.of(scatter.output), offset, value);
  close_loops(loops + 2);
}

void StageWriter::write_call(const ir::Call& call) {
  function_.include(call.routine.header);
  std::vector<std::string> arguments{"item"};
  Names& names = function_.entry.names;
  for (const ir::Buffer* input : call.inputs)
    arguments.push_back(fmt::format("static_cast<const {}*>({})", cpp_type(input->type), names.of(input)));
  for (const ir::Buffer* output : call.outputs) arguments.push_back(names.of(output));
  for (const Expr size : call.sizes) arguments.push_back(fmt::format("int64_t{{{}}}", printer_.print(size)));
  open_grid_loop(call.tasks, 1);
  out_.line("{}({});", call.routine.function, join(arguments));
  out_.close();
}

}  // namespace onnx2cpp::codegen::cuda
