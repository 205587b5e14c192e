#include "codegen/cpu/kernel.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "codegen/cpu/chains.hpp"
#include "codegen/cpu/groups.hpp"
#include "codegen/cpu/loops.hpp"
#include "codegen/cpu/product_call.hpp"
#include "codegen/cpu/vector_forms.hpp"
#include "codegen/cpu/vector_printer.hpp"
#include "codegen/cpu/winograd.hpp"
#include "codegen/custom/emit.hpp"
#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/ir/custom_call.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

constexpr double first_level_bytes = 24 << 10;
constexpr double second_level_bytes = 256 << 10;
constexpr double work_of_an_element = 4;  // In multiply-adds of a product.
constexpr double work_of_a_task = 1 << 16;

double work_per_row(const Step& stage) {
  if (const auto* product = stage.as<MatMul>()) return typical(product->depth) * typical(product->columns);
  return typical(row_width(stage)) * typical(nest_of(stage).reduced) * work_of_an_element;
}

// A tile's rows should stay in the first-level cache. But weights that overflow the second are read again for
// every tile, so they want more rows.
std::int64_t choose_tile_rows(const Kernel& kernel) {
  double row_bytes = 1;
  double weight_bytes = 0;
  for (const Step& stage : kernel.stages) {
    const auto* product = stage.as<MatMul>();
    const double written = sizeof(float) * typical(row_width(stage));
    if (product == nullptr) {
      row_bytes = std::max(row_bytes, 2 * written);
      continue;
    }
    // The rows of a view share most of their data.
    const auto factor_bytes = static_cast<double>(byte_size(product->left->type));
    row_bytes =
        std::max(row_bytes, written + factor_bytes * typical(product->depth) / (product->view ? 4 : 1));
    weight_bytes += factor_bytes * work_per_row(stage);
  }
  const auto fitting = static_cast<std::int64_t>(first_level_bytes / row_bytes);
  std::int64_t rows = fitting >= 16 ? fitting / 16 * 16 : std::max<std::int64_t>(fitting, 1);
  // A lone stencil keeps nothing in a tile, whose ends only cut its lines.
  if (kernel.stages.size() == 1) rows = std::max<std::int64_t>(rows, 8 * block_rows);
  if (weight_bytes > 0) {
    const double cache_bytes = weight_bytes > second_level_bytes ? 3 * second_level_bytes : first_level_bytes;
    rows = block_rows *
           std::clamp<std::int64_t>(static_cast<std::int64_t>(cache_bytes / row_bytes) / block_rows, 1, 4);
  }
  const std::int64_t all = kernel.rows.as_int().value_or(INT64_MAX);
  return all <= rows + rows / 2 ? std::max<std::int64_t>(all, 1) : rows;
}

Expr write_chain(KernelWriter& writer, const Kernel& kernel) {
  const bool uses_row_lanes = writer.unit.may_inline_products && suits_row_lanes(kernel);
  const std::int64_t tile_rows = uses_row_lanes ? layout::lane_tile_rows : choose_tile_rows(kernel);
  double work = 0;
  for (const Step& stage : kernel.stages) {
    work += work_per_row(stage);
    if (const auto* product = stage.as<MatMul>()) write_packing(writer, *product);
  }
  Expr scratch_bytes;
  write_tiles(writer, kernel.rows, tile_rows, work, [&](const Tile& tile) {
    if (!uses_row_lanes) {
      scratch_bytes = write_column_lanes(writer, kernel, tile, tile_rows,
                                         writer.unit.may_inline_products && tile_rows == 1);
    } else if (kernel.rows.is_constant()) {
      scratch_bytes = write_row_lanes(writer, kernel, tile);
    } else {
      writer.out.open("if (rows >= row_lanes::fewest_rows)");
      {
        const ExprPrinter::Scope scope(writer.scalars);
        scratch_bytes = write_row_lanes(writer, kernel, tile);
      }
      writer.out.reopen("else");
      scratch_bytes = max(scratch_bytes, write_column_lanes(writer, kernel, tile, tile_rows, true));
      writer.out.close();
    }
  });
  return scratch_bytes;
}

// Threads share the outermost axis of a large nest.
void write_lone_nest(KernelWriter& writer, const Step& stage) {
  for (Nest& piece : simple_pieces(nest_of(stage))) {
    const double work = typical(piece.all_extents()) * work_of_an_element;
    if (piece.is_scatter || piece.shape[0].is(1) || work < 4 * work_of_a_task) {
      write_loops(writer, piece);
      continue;
    }
    const double row_work = work / typical(piece.shape[0]);
    const std::int64_t least_rows = choose_lane_axis(piece) == 0 ? 64 : 1;
    const auto tile_rows =
        static_cast<std::int64_t>(std::ceil(work_of_a_task / row_work / static_cast<double>(least_rows))) *
        least_rows;
    write_tiles(writer, piece.shape[0], tile_rows, row_work, [&](const Tile& tile) {
      piece.restrict_axis(0, tile.first, tile.count);
      write_loops(writer, piece);
    });
  }
}

// A stencil by itself is walked like one that feeds a product: with its pixels as rows.
std::optional<Kernel> over_pixels(const Step& stage) {
  const Shape& shape = *shape_of(stage);
  if (stage.as<Scatter>() != nullptr || shape.size() < 3 || typical(shape.back()) < 4 ||
      !shares_loads(nest_of(stage), shape.size() - 2))
    return std::nullopt;
  const Expr pixels = product({shape.begin(), shape.end() - 1});
  return Kernel{pixels, {with_rows(stage, pixels).value()}};
}

void write_call(KernelWriter& writer, const Call& call) {
  writer.unit.runtime_headers.insert(call.routine.header);
  std::vector<std::string> arguments;
  for (const Buffer* buffer : call.inputs) {
    arguments.push_back(buffer->data ? writer.name(buffer)
                                     : fmt::format("static_cast<const {}*>({})", cpp_type(buffer->type),
                                                   writer.name(buffer)));
  }
  for (const Buffer* buffer : call.outputs) arguments.push_back(writer.name(buffer));
  for (const Expr size : call.sizes) arguments.push_back("int64_t{" + writer.scalars.print(size) + "}");
  double work = 0;
  for (const Buffer* buffer : call.inputs)
    work += typical(buffer->shape) * work_of_an_element / std::max(typical(call.tasks), 1.0);
  write_tiles(writer, call.tasks, 1, work, [&](const Tile& tile) {
    writer.out.line("if ({} > 0) {}(int64_t{{{}}}, {});", writer.scalars.print(tile.count),
                    call.routine.function, writer.scalars.print(tile.first), join(arguments));
  });
}

void write_custom_call(KernelWriter& writer, const Call& call) {
  writer.out.verbatim(custom::cpu_call(call, {[&](const Buffer* buffer) { return writer.name(buffer); },
                                              [&](Expr scalar) { return writer.scalars.print(scalar); }}));
}

void write_blas_call(KernelWriter& writer, const MatMul& product) {
  writer.need("matmul.hpp");
  if (product.panels != nullptr) writer.out.line("static_cast<void>({});", writer.name(product.panels));
  std::vector<std::string> sizes;
  for (const Expr size : {product.depth, product.columns, product.rows, product.rows_per_matrix}) {
    const ExprPrinter::Scope scope(writer.scalars);
    sizes.push_back(writer.scalars.print(size));
  }
  writer.out.line("multiply_with_blas({{{}, {}, {}, {}, {}, {}}}, {}, {});", writer.name(product.left),
                  writer.name(product.right), writer.name(product.output), sizes[0], sizes[1],
                  finish_of(writer, product), sizes[2], sizes[3]);
}

void write_body(KernelWriter& writer, const Kernel& kernel, const Target& target, KernelFunction& function) {
  const Step& first = kernel.stages[0];
  function.scratch_bytes = 0;
  function.may_call_blas = first.as<MatMul>() != nullptr && suits_library(*first.as<MatMul>(), target);
  if (const Call* call = custom_call_of(first)) return write_custom_call(writer, *call);
  if (const auto* call = first.as<Call>()) return write_call(writer, *call);
  if (kernel.stages.size() == 1 && first.as<MatMul>() == nullptr) {
    const std::optional<Kernel> stencil = over_pixels(first);
    return stencil ? static_cast<void>(write_chain(writer, *stencil)) : write_lone_nest(writer, first);
  }
  if (const auto pairing =
          first.as<MatMul>() != nullptr ? pairing_of(*first.as<MatMul>(), target) : std::nullopt) {
    function.scratch_bytes = write_winograd(writer, *first.as<MatMul>(), *pairing);
    return;
  }
  if (function.may_call_blas && target.gemm == Gemm::library)
    return write_blas_call(writer, *first.as<MatMul>());
  if (function.may_call_blas) {
    writer.out.verbatim("#if defined(ONNX2CPP_USE_CBLAS)");
    write_blas_call(writer, *first.as<MatMul>());
    writer.out.verbatim("#else");
  }
  function.scratch_bytes = write_chain(writer, kernel);
  if (function.may_call_blas) writer.out.verbatim("#endif");
}

// The identifiers in code, comments aside. What simplification has removed then needs no parameter.
std::unordered_set<std::string_view> identifiers_in(std::string_view code) {
  constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
  std::unordered_set<std::string_view> found;
  for (std::string_view line : lines_of(code)) {
    line = line.substr(0, line.find("//"));
    for (std::size_t begin = line.find_first_of(letters); begin != std::string_view::npos;) {
      const std::size_t end = line.find_first_not_of(letters, begin);
      found.insert(line.substr(begin, end - begin));
      begin = line.find_first_of(letters, end);
    }
  }
  return found;
}

}  // namespace

KernelFunction write_kernel(const Step& step, const Unit& unit, const Target& target, CodeWriter& out) {
  const Kernel& kernel = *step.as<Kernel>();
  KernelFunction function{.name = unit.names.kernel(step)};
  KernelWriter writer(unit);
  match_scalars_to_vectors(writer);
  write_body(writer, kernel, target, function);

  const std::unordered_set<std::string_view> used = identifiers_in(writer.out.text());
  std::vector<std::string> parameters{"[[maybe_unused]] const Frame& frame"};
  std::vector<Expr> expressions = expressions_of(step);
  if (unit.counter.defined()) expressions.push_back(unit.counter);
  for (const Expr node : post_order(expressions)) {
    if (node.op() != Op::dim || !used.contains(unit.names.of(node))) continue;
    function.dims.push_back(node);
    parameters.push_back("int64_t " + unit.names.of(node));
  }
  const std::vector<const Buffer*> written = writes_of(step);
  std::vector<const Buffer*> buffers = reads_of(step);
  std::erase_if(buffers, [&](const Buffer* buffer) {
    return std::find(written.begin(), written.end(), buffer) != written.end();
  });
  const std::size_t read_only = buffers.size();
  buffers.insert(buffers.end(), written.begin(), written.end());
  std::vector<std::string> constants;
  for (std::size_t position = 0; position < buffers.size(); ++position) {
    const Buffer* buffer = buffers[position];
    const std::string& name = unit.names.of(buffer);
    if (!used.contains(name) ||
        std::find(kernel.locals.begin(), kernel.locals.end(), buffer) != kernel.locals.end())
      continue;
    const std::string type = cpp_type(buffer->type);
    if (buffer->data) {
      constants.push_back(fmt::format("const {}* const {} = {};", type, name,
                                      weight_pointer(buffer->type, unit.weights.offset_of(buffer))));
    } else {
      function.buffers.push_back(buffer);
      parameters.push_back(fmt::format(fmt::runtime(buffer->role == Role::argument ? "{} {}"
                                                    : position < read_only         ? "const {}* {}"
                                                                                   : "{}* {}"),
                                       type, name));
    }
  }
  function.checks_indices = used.contains("status");
  if (function.checks_indices) parameters.emplace_back("int* status");

  out.line("// {}", nodes_comment(step));
  out.open("inline void {}({})", function.name, join(parameters));
  if (used.contains("weights") || !constants.empty())
    out.line("const unsigned char* const weights = frame.weights;");
  if (used.contains("scratch")) out.line("[[maybe_unused]] unsigned char* const scratch = frame.scratch;");
  for (const std::string& constant : constants) out.verbatim(constant);
  out.line("reuse_memory();");
  for (const std::string_view line : lines_of(writer.out.text())) out.verbatim(line);
  out.close("\n");
  return function;
}

}  // namespace onnx2cpp::codegen::cpu
