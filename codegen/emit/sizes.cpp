#include "codegen/emit/sizes.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "codegen/emit/reservation.hpp"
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
  if (!schedule.memory.elastic_bytes.empty())
    out.line("std::size_t elastic[{}];", schedule.memory.elastic_bytes.size());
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

struct ByteCounts {
  std::vector<ir::Expr> inputs;
  std::vector<ir::Expr> outputs;
  std::vector<ir::Expr> slots;
  std::vector<ir::Expr> elastic;

  bool operator==(const ByteCounts&) const = default;
};

ByteCounts byte_counts(const Schedule& schedule, const std::function<ir::Expr(const ir::Buffer&)>& bytes_of) {
  const MemoryPlan& plan = schedule.memory;
  ByteCounts counts{.slots = plan.slot_bytes, .elastic = plan.elastic_bytes};
  for (const ir::Port& port : schedule.program.inputs) counts.inputs.push_back(bytes_of(*port.buffer));
  for (const ir::Port& port : schedule.program.outputs) counts.outputs.push_back(bytes_of(*port.buffer));
  for (const AliasGuard& guard : plan.alias_guards) counts.slots[guard.slot] = bytes_of(*guard.input);
  for (const auto& [slot_of, slots] :
       {std::pair{&plan.slot_of, &counts.slots}, std::pair{&plan.elastic_slot_of, &counts.elastic}}) {
    std::map<std::uint32_t, std::pair<const ir::Buffer*, std::size_t>> by_age;
    for (const auto& tenant : *slot_of) by_age.emplace(tenant.first->id, tenant);
    for (const auto& [id, tenant] : by_age) {
      const ir::Expr bytes = bytes_of(*tenant.first);
      if (bytes != byte_bound(*tenant.first))
        (*slots)[tenant.second] = ir::max((*slots)[tenant.second], bytes);
    }
  }
  return counts;
}

// Each count is worked out and checked once, however many tensors have it.
void write_byte_counts(const ByteCounts& counts, ExprPrinter& printer, CodeWriter& out) {
  std::unordered_map<ir::Expr, std::string> fields;
  for (const auto& [field, values] : {std::pair{"input_bytes", &counts.inputs},
                                      {"output_bytes", &counts.outputs},
                                      {"elastic", &counts.elastic}}) {
    for (std::size_t position = 0; position < values->size(); ++position) {
      const ir::Expr bytes = (*values)[position];
      const std::string target = fmt::format("sizes.{}[{}]", field, position);
      const auto [known, is_new] = fields.emplace(bytes, target);
      out.line("{} = {};", target, is_new ? "size::extent(" + printer.print(bytes) + ")" : known->second);
    }
  }
  for (std::size_t slot = 0; slot < counts.slots.size(); ++slot) {
    out.line("sizes.slot[{}] = size::allot(sizes.arena_bytes, {}, {});", slot,
             printer.declare(counts.slots[slot]), slot_alignment);
  }
}

void write_sizes_up_to(const Schedule& schedule, const ByteCounts& exact, Names& names, CodeWriter& out) {
  Reservation reservation(schedule.program);
  const ByteCounts most =
      byte_counts(schedule, [&](const ir::Buffer& buffer) { return reservation.bytes_of(buffer); });
  const Parameters dims = dimension_parameters(schedule.program, names);
  out.open("inline Sizes sizes_up_to({})", join(dims.declarations));
  out.line("Sizes sizes = sizes_for({});", join(size_arguments(schedule.program, names, Presence::all)));
  if (most != exact) {
    unpack_sizes(schedule.program, names, out);
    out.line("sizes.arena_bytes = 0;");
    ExprPrinter printer(out, names, ExprPrinter::Mode::size);
    write_byte_counts(most, printer, out);
  }
  out.line("return sizes;");
  out.close("\n");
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
  Parameters dims;
  for (const ir::FreeDim& free : program.free_dims) dims.add("std::size_t", given_name(free.dim, names));
  out.open("inline Sizes sizes_for({})", join(dims.declarations));
  ExprPrinter printer(out, names, ExprPrinter::Mode::size);
  declare_dims_of(entry_dims(program), program, names, printer, out);
  for (const ir::Check& check : program.body.checks) write_check(check, printer, out);
  for (const ir::Expr count : iteration_counts(program)) out.line("size::extent({});", printer.print(count));

  out.line("Sizes sizes{{}};");
  for (const ir::Expr dim : entry_dims(program)) out.line("sizes.{0} = {0};", names.of(dim));
  const ByteCounts exact = byte_counts(schedule, byte_bound);
  write_byte_counts(exact, printer, out);
  out.line("return sizes;");
  out.close("\n");
  write_sizes_up_to(schedule, exact, names, out);
}

void declare_output_addresses(const Schedule& schedule, Names& names, CodeWriter& out) {
  std::vector<std::string> addresses;
  for (const ir::Buffer* output : schedule.memory.outputs) addresses.push_back(names.of(output));
  out.line("const void* const output_list[] = {{{}}};", join(addresses));
  out.line("const OutputAddresses<{}> outputs(output_list);", addresses.size());
}

void unpack_sizes(const ir::Program& program, Names& names, CodeWriter& out) {
  for (const ir::Expr dim : entry_dims(program))
    out.line("[[maybe_unused]] const int64_t {0} = sizes.{0};", names.of(dim));
}

void write_check(const ir::Check& check, ExprPrinter& printer, CodeWriter& out) {
  out.line("if ({}) fail({});", printer.print(!check.condition), string_literal(check.message));
}

}  // namespace onnx2cpp::codegen
