#include "codegen/cuda/stage_writer.hpp"

#include <algorithm>
#include <utility>

#include "codegen/text/text.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using ir::Expr;
using std::int64_t;

constexpr int64_t most_batched_nodes = 200;
constexpr int64_t most_gathered_registers = 32;
constexpr int64_t longest_plain_sum = 1024;

std::string accumulator_for(const ir::Reduce& reduce, int lanes) {
  const bool is_long =
      reduce.value.type() == DType::float32 && ir::product(reduce.reduced)->high / lanes > longest_plain_sum;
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
    default: return is_long ? "cuda::LongSum total" : plain("Sum");
  }
}

}  // namespace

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
  out_.line("{};", accumulator_for(*elements.reduce, lanes));
  {
    const ExprPrinter::Scope scope(printer_);
    const bool is_short = plan_.form == Form::rows || terms->high <= 8;
    printer_.hoist(elements.values,
                   ~std::uint64_t{0} << first_position & ~(std::uint64_t{1} << tile_row_position), false);
    int loops = 2;
    std::string guard;
    if (lanes == 1) {
      loops = open_loops(reduced, first_position, 0, is_short ? "#pragma unroll" : "#pragma unroll 4");
    } else {
      const std::string end = function_.loop_end(terms);
      // The terms of a batch beyond the last repeat it, so that no branch keeps their loads apart.
      const int64_t batch = std::clamp<int64_t>(
          most_batched_nodes / std::ssize(ir::post_order(elements.values)), 1,
          std::clamp<int64_t>((std::min<int64_t>(terms->high, 1 << 20) + lanes - 1) / lanes, 1, 8));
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
    const std::string value = printer_.fresh_name('t');
    out_.line("const auto {} = {};", value, printer_.print_term(elements.values[0]));
    out_.line("{}total.take({}, {});", guard, value, printer_.print(position));
    close_loops(loops);
  }
  if (lanes > 1) out_.line("cuda::join_lanes<{}>(total);", lanes);
  return "total.result()";
}

std::string StageWriter::load_of(const Fetch& fetch) {
  const std::string start = printer_.declare(fetch.start());
  const std::string mask = fetch.mask().is(1) ? "" : ", " + printer_.print(fetch.mask());
  return fmt::format("cuda::load_vector<{}>({} + {}{})", fetch.loads.size(),
                     function_.entry.names.of(fetch.buffer()), start, mask);
}

void StageWriter::bind(const Fetch& fetch, const std::string& vector) {
  for (std::size_t lane = 0; lane < fetch.loads.size(); ++lane)
    printer_.bind(fetch.loads[lane], fmt::format("{}.lanes[{}]", vector, lane));
}

// A division or a function may branch, and no load after it starts until that is done. So a few loads all
// come first.
std::vector<std::string> StageWriter::write_values(const Elements& elements,
                                                   const std::vector<Fetch>& fetches, int lanes) {
  if (elements.reduce != nullptr) return {write_reduction(elements, lanes)};
  const bool are_few = registers_of(fetches) <= most_gathered_registers;
  for (const Fetch& fetch : fetches) {
    if (fetch.loads.size() == 1 && (!are_few || plan_.locals.contains(fetch.buffer()))) continue;
    const std::string name = printer_.fresh_name('v');
    const std::string load = load_of(fetch);
    out_.line("const auto {} = {};", name, load);
    bind(fetch, name);
  }
  std::vector<std::string> values;
  values.reserve(elements.values.size());
  for (const Expr value : elements.values) values.push_back(printer_.declare(value));
  return values;
}

void StageWriter::write_item(const Elements& elements, const std::vector<Fetch>& fetches, int lanes,
                             std::string condition) {
  const std::vector<std::string> values = write_values(elements, fetches, lanes);
  if (lanes > 1) condition += fmt::format("{}threadIdx.x % {} == 0", condition.empty() ? "" : " && ", lanes);
  const std::string guard = condition.empty() ? "" : "if (" + condition + ") ";
  auto next = values.begin();
  for (const Expr offset : elements.offsets) {
    const std::string element =
        fmt::format("{}[{}]", function_.entry.names.of(elements.output), printer_.print(offset));
    const std::string vector = join({next, next + elements.lanes()});
    next += elements.lanes();
    if (elements.lanes() == 1) {
      out_.line("{}{} = {};", guard, element, vector);
    } else {
      out_.line("{}cuda::store_vector(&{}, {});", guard, element, vector);
    }
  }
}

void StageWriter::write_over_grid(const ir::Step& stage) {
  const ExprPrinter::Scope scope(printer_);
  if (const auto* call = stage.as<ir::Call>()) return write_call(*call);
  const Elements scalars(stage, plan_);
  const Elements elements = vectorized(scalars, estimate(ir::product(scalars.shape)), 1 << 14);
  const Expr count = ir::product(elements.shape);
  const Expr item = ir::index(item_position, count);
  open_grid_loop(count, plan_.lanes);
  if (!item.is_constant()) printer_.bind(item, "item");
  declare_indices(item, elements.shape, 0);
  // Dense offsets then need none of those divisions.
  if (!elements.offsets[0].is_constant() && elements.lanes() == 1) printer_.bind(elements.offsets[0], "item");
  write_item(elements, fetches_of(elements), plan_.lanes, "");
  out_.close();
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
