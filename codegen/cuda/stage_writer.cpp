#include "codegen/cuda/stage_writer.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "codegen/text/text.hpp"
#include "rmodel/ir/index_math.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using ir::Expr;
using std::int64_t;

bool is_long_sum(const ir::Reduce& reduce, int lanes) {
  return reduce.combine == ir::Combine::sum && reduce.value.type() == DType::float32 &&
         ir::product(reduce.reduced)->high / lanes > layout::longest_plain_sum;
}

// Has a load's address computed here, before a wait.
void prepare_load(Code& code, const Fetch& fetch) {
  if (!fetch.is_direct()) return;
  const std::string start = code.declare(fetch.start());
  code.line("cuda::have_ready({} + {}, {});", fetch.buffer(), start, fetch.mask());
}

std::string accumulator_for(const ir::Reduce& reduce, int lanes) {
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
    default: return is_long_sum(reduce, lanes) ? "cuda::LongSum total" : plain("Sum");
  }
}

// Threads that share an element take its terms in turn.
void for_each_own_term(DeviceFunction& function, const Piece& piece,
                       const std::function<void(const std::string& counts)>& body) {
  const ir::Shape& reduced = piece.elements.reduce->reduced;
  const std::size_t first_position = piece.elements.shape.size();
  const Expr term = ir::index(term_position, ir::product(reduced));
  const std::string end = function.loop_end(ir::product(reduced));
  const std::string reach = std::to_string(piece.batch * piece.lanes);
  const std::array loops{
      For{"start", end, "#pragma unroll 1", "unsigned", fmt::format("threadIdx.x % {}", piece.lanes), reach},
      For{"step", reach, "#pragma unroll", "unsigned", "0", std::to_string(piece.lanes)}};
  const auto take_term = [&] {
    // The terms of a batch beyond the last repeat it, so that no branch keeps their loads apart.
    function.let("const int64_t", "term", fmt::format("cuda::lesser<unsigned>(start + step, {} - 1)", end));
    function.bind(term, "term");
    declare_indices(function, term, reduced, first_position);
    const Expr position = ir::linearize(ir::indices(reduced, first_position), reduced);
    if (!position.is_constant()) function.bind(position, "term");
    body("start + step < " + end);
  };
  function.loop(loops[0], [&] {
    function.loop(loops[1], take_term);
    if (is_long_sum(*piece.elements.reduce, piece.lanes)) function.line("total.count({});", piece.batch);
  });
}

std::string write_reduction(DeviceFunction& function, const Piece& piece, Form form) {
  function.include("runtime/cuda/reduce.cuh");
  const Elements& elements = piece.elements;
  const ir::Shape& reduced = elements.reduce->reduced;
  const std::size_t first_position = elements.shape.size();
  // Under a branch the compiler would make a term's loads wait for the term before. An extreme may take one
  // twice.
  const auto take = [&](const std::string& counts) {
    const std::string value = function.fresh_name('t');
    function.let("const auto", value, function.print_term(elements.values[0]));
    const ir::Combine combine = elements.reduce->combine;
    const bool is_once = !counts.empty() && (combine == ir::Combine::sum || combine == ir::Combine::product);
    function.line("total.take({}, {});",
                  is_once ? function.format("{} ? {} : {}", counts, value,
                                            ir::identity_of(combine, elements.values[0].type()))
                          : value,
                  ir::linearize(ir::indices(reduced, first_position), reduced));
  };
  for (const Expr extent : reduced) function.require_countable(extent);
  function.line("{};", accumulator_for(*elements.reduce, piece.lanes));
  function.scoped([&] {
    function.hoist(elements.values,
                   ~std::uint64_t{0} << first_position & ~(std::uint64_t{1} << tile_row_position), false);
    function.await_earlier_kernels();
    if (piece.lanes > 1) return for_each_own_term(function, piece, take);
    if (elements.reduce->combine == ir::Combine::arg_min || elements.reduce->combine == ir::Combine::arg_max)
      function.require_countable(ir::product(reduced));
    function.loops(
        loops_over(function, reduced, first_position, 0,
                   piece.unrolls_terms ? "#pragma unroll" : "#pragma unroll 4", form == Form::rows),
        [&] {
          take("");
          if (is_long_sum(*elements.reduce, 1)) function.line("total.count(1);");
        });
  });
  if (piece.lanes > 1) function.line("cuda::join_lanes<{}>(total);", piece.lanes);
  return "total.result()";
}

}  // namespace

void name_axes(Code& code, const Elements& elements, bool has_rows) {
  code.name_axes(elements.shape, elements.reduce ? elements.reduce->reduced : ir::Shape(), has_rows);
}

void for_each_item(DeviceFunction& function, Expr count, int lanes, const Code::Body& body) {
  const std::string share = lanes == 1 ? "" : fmt::format(" / {}", lanes);
  function.loop({"turn", function.loop_end(count), "", "unsigned", "place.thread(threads)" + share,
                 "place.all_threads(threads)" + share},
                [&] {
                  function.offer("const int64_t", "item", "turn");
                  if (const Expr item = ir::index(item_position, count); !item.is_constant())
                    function.bind(item, "item");
                  body();
                });
}

void declare_indices(Code& code, Expr item, const ir::Shape& shape, std::size_t first_position,
                     std::size_t first_axis) {
  const ir::Index index = ir::delinearize(item, shape);
  for (std::size_t axis = first_axis; axis < shape.size(); ++axis) {
    if (!shape[axis].is(1))
      code.offer("const int64_t", code.index_name(first_position + axis), code.print(index[axis]));
  }
}

std::vector<For> loops_over(Code& code, const ir::Shape& shape, std::size_t first_position,
                            std::size_t first_axis, const char* pragma, bool is_for_all) {
  std::vector<For> loops;
  for (std::size_t axis = first_axis; axis < shape.size(); ++axis) {
    if (!shape[axis].is(1))
      loops.push_back(
          {code.index_name(first_position + axis), code.declare(shape[axis]), is_for_all ? pragma : ""});
  }
  if (!loops.empty()) loops.back().unroll = pragma;
  return loops;
}

std::string load_of(Code& code, const Fetch& fetch) {
  const std::string start = code.declare(fetch.start());
  return code.format("cuda::load_vector<{}>({} + {}{}{})", fetch.loads.size(), fetch.buffer(), start,
                     fetch.mask().is(1) ? "" : ", " + code.print(fetch.mask()),
                     fetch.padding.defined() ? ", " + code.print(fetch.padding) : "");
}

void bind_lanes(Code& code, const Fetch& fetch, const std::string& vector) {
  for (std::size_t lane = 0; lane < fetch.loads.size(); ++lane) {
    const Expr load = fetch.loads[lane];
    code.bind(fetch.padding.defined() ? ir::select(fetch.mask(), load, fetch.padding) : load,
              fmt::format("{}.lanes[{}]", vector, lane));
  }
}

std::vector<std::string> write_values(DeviceFunction& function, const Piece& piece, Form form) {
  if (piece.elements.reduce) return {write_reduction(function, piece, form)};
  const auto load = [&](const Fetch& fetch) {
    const std::string name = function.fresh_name('v');
    function.let("const auto", name, load_of(function, fetch));
    bind_lanes(function, fetch, name);
  };
  const bool has_waited = function.has_waited;
  for (const Fetch& fetch : piece.gathered) {
    if (!has_waited) fetch.is_constant() ? load(fetch) : prepare_load(function, fetch);
  }
  function.await_earlier_kernels();
  for (const Fetch& fetch : piece.gathered) {
    if (has_waited || !fetch.is_constant()) load(fetch);
  }
  std::vector<std::string> values;
  values.reserve(piece.elements.values.size());
  for (const Expr value : piece.elements.values) values.push_back(function.declare(value));
  return values;
}

void write_item(DeviceFunction& function, const Piece& piece, Form form, std::string condition) {
  const Elements& elements = piece.elements;
  const std::vector<std::string> values = write_values(function, piece, form);
  if (piece.lanes > 1)
    condition += fmt::format("{}threadIdx.x % {} == 0", condition.empty() ? "" : " && ", piece.lanes);
  const std::string guard = condition.empty() ? "" : "if (" + condition + ") ";
  auto next = values.begin();
  for (const Expr offset : elements.offsets) {
    const std::string vector = join({next, next + elements.lanes()});
    next += elements.lanes();
    elements.lanes() == 1
        ? function.line("{}{}[{}] = {};", guard, elements.output, offset, vector)
        : function.line("{}cuda::store_vector(&{}[{}], {});", guard, elements.output, offset, vector);
  }
}

}  // namespace onnx2cpp::codegen::cuda
