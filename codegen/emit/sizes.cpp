#include "codegen/emit/sizes.hpp"

#include <algorithm>
#include <unordered_set>

#include "codegen/emit/signature.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen {
namespace {

std::vector<ir::Expr> entry_dims(const ir::Program& program) {
  std::vector<ir::Expr> dims;
  for (const ir::FreeDim& free : program.free_dims) dims.push_back(free.dim);
  for (const ir::DerivedDim& derived : program.derived_dims) dims.push_back(derived.dim);
  return dims;
}

void write_struct(const Schedule& schedule, Names& names, CodeWriter& out) {
  const auto length = [](std::size_t count) { return std::max<std::size_t>(count, 1); };
  out.open("struct Sizes");
  for (const ir::Expr dim : entry_dims(schedule.program)) out.line("int64_t {};", names.of(dim));
  out.line("std::size_t slot[{}];", length(schedule.memory.slot_bytes.size()));
  out.line("std::size_t arena_bytes;");
  out.line("std::size_t input_bytes[{}];", length(schedule.program.inputs.size()));
  out.line("std::size_t output_bytes[{}];", length(schedule.program.outputs.size()));
  out.close(";\n");
}

// Kernels do their index arithmetic unchecked. It stays below their iteration counts, so those are computed
// here once with checks, also for values that are never stored.
std::vector<ir::Expr> iteration_counts(const ir::Program& program) {
  std::vector<ir::Expr> counts;
  const auto add = [&](const ir::Shape& shape, const ir::Shape& reduced) {
    const ir::Expr count = ir::product(shape) * ir::product(reduced);
    const bool may_overflow = count.is_entry_size() && count->high == INT64_MAX;
    if (may_overflow && std::find(counts.begin(), counts.end(), count) == counts.end())
      counts.push_back(count);
  };
  ir::for_each_step(program.body, [&](const ir::Step& step) {
    const auto* kernel = step.as<ir::Kernel>();
    if (kernel == nullptr) return;
    for (const ir::Step& stage : kernel->stages) {
      if (const auto* map = stage.as<ir::Map>()) add(map->shape, {});
      if (const auto* reduce = stage.as<ir::Reduce>()) add(reduce->shape, reduce->reduced);
    }
  });
  return counts;
}

}  // namespace

std::string given_name(ir::Expr free_dim, Names& names) {
  return "n" + names.of(free_dim).substr(std::string("dim").size());
}

void declare_dims_of(const std::vector<ir::Expr>& sizes, const ir::Program& program, Names& names,
                     ExprPrinter& printer, CodeWriter& out) {
  const std::vector<ir::Expr> nodes = ir::post_order(sizes);
  std::unordered_set<ir::Expr> used(nodes.begin(), nodes.end());
  for (auto derived = program.derived_dims.rbegin(); derived != program.derived_dims.rend(); ++derived) {
    if (!used.contains(derived->dim)) continue;
    for (const ir::Expr dim : ir::find_all(derived->value, ir::Op::dim)) used.insert(dim);
  }
  for (const ir::FreeDim& free : program.free_dims) {
    if (used.contains(free.dim))
      out.line("const int64_t {} = size::dimension({});", names.of(free.dim), given_name(free.dim, names));
  }
  for (const ir::DerivedDim& derived : program.derived_dims) {
    if (!used.contains(derived.dim)) continue;
    const std::string value = printer.print(derived.value);
    out.line("const int64_t {} = size::dimension(size::extent({}));", names.of(derived.dim), value);
  }
}

void write_sizes(const Schedule& schedule, Names& names, CodeWriter& out) {
  const ir::Program& program = schedule.program;
  write_struct(schedule, names, out);
  out.open("inline Sizes sizes_for({})", join(dimension_parameters(program, names).declarations));
  ExprPrinter printer(out, names, ExprPrinter::Mode::size);
  declare_dims_of(entry_dims(program), program, names, printer, out);
  for (const ir::Check& check : program.body.checks) write_check(check, printer, out);
  for (const ir::Expr count : iteration_counts(program)) out.line("size::extent({});", printer.print(count));

  out.line("Sizes sizes{{}};");
  for (const ir::Expr dim : entry_dims(program)) out.line("sizes.{0} = {0};", names.of(dim));
  for (const auto& [kind, ports] :
       {std::pair{"input", &program.inputs}, std::pair{"output", &program.outputs}}) {
    for (std::size_t position = 0; position < ports->size(); ++position) {
      out.line("sizes.{}_bytes[{}] = size::extent({});", kind, position,
               printer.print(byte_bound(*(*ports)[position].buffer)));
    }
  }
  for (std::size_t slot = 0; slot < schedule.memory.slot_bytes.size(); ++slot) {
    out.line("sizes.slot[{}] = size::allot(sizes.arena_bytes, {}, {});", slot,
             printer.print(schedule.memory.slot_bytes[slot]), slot_alignment);
  }
  out.line("return sizes;");
  out.close("\n");
}

void unpack_sizes(const ir::Program& program, Names& names, CodeWriter& out) {
  for (const ir::Expr dim : entry_dims(program))
    out.line("[[maybe_unused]] const int64_t {0} = sizes.{0};", names.of(dim));
}

void write_check(const ir::Check& check, ExprPrinter& printer, CodeWriter& out) {
  out.line("if ({}) fail({});", printer.print(!check.condition), string_literal(check.message));
}

}  // namespace onnx2cpp::codegen
