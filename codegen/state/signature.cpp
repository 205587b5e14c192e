// What leaves a model's signature with its state.
#include <algorithm>

#include "codegen/passes/analysis.hpp"
#include "codegen/state/state.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"
#include "rmodel/support/fail.hpp"
#include "rmodel/support/suggestion.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

void move_last(std::vector<ValueInfo>& ports, std::size_t moved, const std::string& name, const char* kind) {
  const auto found = std::ranges::find(ports, name, &ValueInfo::name);
  if (found == ports.end()) {
    std::vector<std::string> names;
    for (const ValueInfo& port : ports) names.push_back(port.name);
    fail("--state: the model has no {} '{}'{}", kind, name, suggestion(name, names));
  }
  if (static_cast<std::size_t>(ports.end() - found) <= moved)
    fail("--state names the {} '{}' twice", kind, name);
  std::rotate(found, found + 1, ports.end());
}

// In terms of the free dimensions alone.
Expr expanded(Expr size, const Program& program) {
  for (auto derived = program.derived_dims.rbegin(); derived != program.derived_dims.rend(); ++derived)
    size = substitute(size, {{derived->dim, derived->value}});
  return size;
}

bool mentions(Expr size, const std::vector<DerivedDim>& dims) {
  return std::ranges::any_of(find_all(size, Op::dim),
                             [&](Expr dim) { return std::ranges::count(dims, dim, &DerivedDim::dim) != 0; });
}

// What every call requires a dimension to equal, unless that is one of `own`. Else the dimension.
Expr tied(Expr dim, const Program& program, const std::vector<DerivedDim>& own) {
  for (const Check& check : program.body.checks) {
    if (check.condition.op() != Op::equal) continue;
    for (const std::size_t side : {0, 1}) {
      const Expr other = expanded(check.condition.operand(1 - side), program);
      if (check.condition.operand(side) == dim && !mentions(other, own)) return other;
    }
  }
  return dim;
}

Substitution ties_of(const Program& program, const std::vector<DerivedDim>& own) {
  Substitution ties;
  for (const DerivedDim& each : own) ties.emplace(each.dim, tied(each.dim, program, own));
  return ties;
}

void check_pair(const Port& input, const Port& output) {
  const auto refuse = [&](const std::string& cause) {
    fail("--state {}={}: {}", input.name, output.name, cause);
  };
  if (input.is_optional || output.is_optional || input.strings || output.strings || bit_width(input.type) < 8)
    refuse("state can't be optional, hold strings, or be narrower than a byte");
  if (!std::ranges::all_of(input.shape,
                           [](Expr extent) { return extent.is_constant() || extent.op() == Op::dim; }))
    refuse("an axis of a state can't be a multiple");
  const auto may_equal = [](Expr first, Expr second) {
    return !first.is_constant() || !second.is_constant() || first == second;
  };
  if (input.type != output.type || !std::ranges::equal(input.shape, output.shape, may_equal)) {
    refuse(fmt::format("the input is {}{}, but the output is {}{}", name_of(input.type),
                       to_string(input.shape), name_of(output.type), to_string(output.shape)));
  }
  if (!std::ranges::all_of(output.shape, &Expr::is_entry_size)) refuse("the output's size depends on data");
}

// An axis that keeps its extent has the one that the model wants, and any other starts empty.
Expr first_extent(Expr dim, const Program& whole, const KeptState& state) {
  const Substitution ties = ties_of(whole, state.own_dims);
  if (ties.at(dim) != dim) return ties.at(dim);
  for (const KeptTensor& tensor : state.tensors) {
    const auto axis = std::ranges::find(tensor.input.shape, dim);
    if (axis == tensor.input.shape.end()) continue;
    const Expr next = substitute(
        expanded(tensor.next_shape[static_cast<std::size_t>(axis - tensor.input.shape.begin())], whole),
        ties);
    if (next == dim) {
      fail("--state: no other input decides the size of '{}', {}; fix it with --shape", tensor.input.name,
           to_string(tensor.input.shape));
    }
    if (!mentions(next, state.own_dims)) return next;
  }
  return 0;
}

}  // namespace

void move_state_last(Graph& graph, const Options& options) {
  for (std::size_t moved = 0; moved < options.states.size(); ++moved) {
    move_last(graph.inputs, moved, options.states[moved].first, "input");
    move_last(graph.outputs, moved, options.states[moved].second, "output");
  }
}

KeptState state_of(const Program& whole, std::size_t count) {
  KeptState state;
  if (count == 0) return state;
  const std::size_t inputs = whole.inputs.size() - count;
  for (std::size_t next = 0; next < count; ++next) {
    const Port& output = whole.outputs[whole.outputs.size() - count + next];
    check_pair(whole.inputs[inputs + next], output);
    state.tensors.push_back({whole.inputs[inputs + next], output.shape});
  }
  for (const FreeDim& free : whole.free_dims) {
    const auto has_it = [&](const Port& port) {
      return std::ranges::count(post_order(port.shape), free.dim) != 0;
    };
    if (free.presence_of == nullptr && std::ranges::none_of(std::span(whole.inputs).first(inputs), has_it))
      state.own_dims.push_back({free.dim, 0});
  }
  for (DerivedDim& own : state.own_dims) own.value = first_extent(own.dim, whole, state);
  return state;
}

Program first_call(Program whole, const KeptState& state) {
  if (state.empty()) return whole;
  Renaming renaming;
  std::vector<Step> zeros;
  for (std::size_t next = 0; next < state.tensors.size(); ++next) {
    for (const Buffer* port : {whole.inputs.back().buffer, whole.outputs.back().buffer}) {
      const Buffer* inner = renaming[port] = new_buffer(Role::variable, port->type, port->shape, port->name);
      if (port->role == Role::input)
        zeros.push_back({Map{inner, inner->shape, Expr::from_bits(inner->type, 0)}, {}});
    }
    whole.inputs.pop_back();
    whole.outputs.pop_back();
  }
  for_each_block(whole.body, [&](Block& block) {
    for (Step& step : block.steps) rename_buffers(step, renaming);
  });
  whole.body.steps.insert(whole.body.steps.begin(), zeros.begin(), zeros.end());

  const Substitution ties = ties_of(whole, state.own_dims);
  for (Port& port : whole.outputs) {
    for (Expr& extent : port.shape) {
      const Expr bound = expanded(upper_bound(extent).value(), whole);
      if (!mentions(bound, state.own_dims)) continue;
      if (!extent.is_entry_size() || mentions(substitute(bound, ties), state.own_dims)) {
        fail(
            "--state: the size of the output '{}' follows the state's, which a caller doesn't know; leave it "
            "out with --outputs",
            port.name);
      }
      extent = substitute(bound, ties);
    }
  }
  std::erase_if(whole.free_dims, [&](const FreeDim& free) { return mentions(free.dim, state.own_dims); });
  whole.derived_dims.insert(whole.derived_dims.begin(), state.own_dims.begin(), state.own_dims.end());
  return whole;
}

}  // namespace onnx2cpp::codegen
