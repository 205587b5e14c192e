#include "codegen/loops/sizes.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "codegen/loops/parameters.hpp"
#include "codegen/loops/reservation.hpp"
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

void write_members(const Schedule& schedule, Names& names, Statements& out) {
  const auto length = [](std::size_t count) { return std::max<std::size_t>(count, 1); };
  for (const ir::Expr dim : entry_dims(schedule.program)) out.line("int64_t {};", names.of(dim));
  out.line("std::size_t slot[{}];", length(schedule.memory.slot_bytes.size()));
  out.line("std::size_t arena_bytes;");
  if (!schedule.memory.elastic_bytes.empty())
    out.line("std::size_t elastic[{}];", schedule.memory.elastic_bytes.size());
  out.line("std::size_t input_bytes[{}];", length(schedule.program.inputs.size()));
  out.line("std::size_t output_bytes[{}];", length(schedule.program.outputs.size()));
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
void write_byte_counts(const ByteCounts& counts, Code& out) {
  std::unordered_map<ir::Expr, std::string> fields;
  for (const auto& [field, values] : {std::pair{"input_bytes", &counts.inputs},
                                      {"output_bytes", &counts.outputs},
                                      {"elastic", &counts.elastic}}) {
    for (std::size_t position = 0; position < values->size(); ++position) {
      const ir::Expr bytes = (*values)[position];
      const std::string target = fmt::format("sizes.{}[{}]", field, position);
      const auto [known, is_new] = fields.emplace(bytes, target);
      out.line("{} = {};", target, is_new ? "size::extent(" + out.print(bytes) + ")" : known->second);
    }
  }
  for (std::size_t slot = 0; slot < counts.slots.size(); ++slot) {
    out.line("sizes.slot[{}] = size::allot(sizes.arena_bytes, {}, {});", slot,
             out.declare(counts.slots[slot]), slot_alignment);
  }
}

void write_sizes_up_to(const Schedule& schedule, const ByteCounts& exact, Code& out) {
  Reservation reservation(schedule.program);
  const ByteCounts most =
      byte_counts(schedule, [&](const ir::Buffer& buffer) { return reservation.bytes_of(buffer); });
  out.let("Sizes", "sizes",
          fmt::format("sizes_for({})", join(size_arguments(schedule.program, out.names(), Presence::all))));
  if (most != exact) {
    unpack_sizes(schedule.program, out);
    out.line("sizes.arena_bytes = 0;");
    write_byte_counts(most, out);
  }
  out.line("return sizes;");
}

void write_sizes_for(const ir::Program& program, const ByteCounts& exact, Code& out) {
  declare_dims_of(entry_dims(program), program, out);
  std::vector<std::string> sizes;
  for (const ir::FreeDim& free : program.free_dims)
    sizes.push_back(fmt::format("{{{}, {}}}", string_literal(ir::to_string(free.dim)), out.print(free.dim)));
  if (!program.body.checks.empty())
    out.line("const auto refuse = [&](const char* cause) {{ size::refuse(cause, {{{}}}); }};", join(sizes));
  for (const ir::Check& check : program.body.checks)
    out.line("if ({}) refuse({});", !check.condition, string_literal(check.message));
  for (const ir::Expr count : iteration_counts(program)) out.line("size::extent({});", count);
  out.line("Sizes sizes{{}};");
  for (const ir::Expr dim : entry_dims(program)) out.line("sizes.{0} = {0};", dim);
  write_byte_counts(exact, out);
  out.line("return sizes;");
}

}  // namespace

void declare_dims_of(const std::vector<ir::Expr>& sizes, const ir::Program& program, Code& out) {
  const std::vector<ir::Expr> nodes = ir::post_order(sizes);
  std::unordered_set<ir::Expr> used(nodes.begin(), nodes.end());
  for (auto derived = program.derived_dims.rbegin(); derived != program.derived_dims.rend(); ++derived) {
    if (!used.contains(derived->dim)) continue;
    for (const ir::Expr dim : ir::find_all(derived->value, ir::Op::dim)) used.insert(dim);
  }
  for (const ir::FreeDim& free : program.free_dims) {
    if (used.contains(free.dim))
      out.let("const int64_t", out.names().of(free.dim),
              "size::dimension(" + given_name(free.dim, out.names()) + ")");
  }
  for (const ir::DerivedDim& derived : program.derived_dims) {
    if (used.contains(derived.dim))
      out.let("const int64_t", out.names().of(derived.dim),
              out.format("size::dimension(size::extent({}))", derived.value));
  }
}

void write_sizes(const Schedule& schedule, Names& names, Statements& out) {
  const ir::Program& program = schedule.program;
  out.structure("Sizes", [&] { write_members(schedule, names, out); });
  Parameters dims;
  for (const ir::FreeDim& free : program.free_dims) dims.add("std::size_t", given_name(free.dim, names));
  const ByteCounts exact = byte_counts(schedule, byte_bound);
  Code one(names, Code::Mode::size);
  one.function(fmt::format("inline Sizes sizes_for({})", join(dims.declarations)),
               [&] { write_sizes_for(program, exact, one); });
  out.append(one);
  Code all(names, Code::Mode::size);
  all.function(
      fmt::format("inline Sizes sizes_up_to({})", join(dimension_parameters(program, names).declarations)),
      [&] { write_sizes_up_to(schedule, exact, all); });
  out.append(all);
}

void declare_output_addresses(const Schedule& schedule, Code& out) {
  std::vector<std::string> addresses;
  for (const ir::Buffer* output : schedule.memory.outputs) addresses.push_back(out.name(output));
  out.line("const void* const output_list[] = {{{}}};", join(addresses));
  out.line("const OutputAddresses<{}> outputs(output_list);", addresses.size());
}

void unpack_sizes(const ir::Program& program, Code& out) {
  for (const ir::Expr dim : entry_dims(program))
    out.offer("const int64_t", out.print(dim), out.format("sizes.{}", dim));
}

void write_check(const ir::Check& check, Code& out) {
  out.line("if ({}) fail({});", !check.condition, string_literal(check.message));
}

}  // namespace onnx2cpp::codegen
