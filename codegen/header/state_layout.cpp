#include "codegen/header/state_layout.hpp"

#include <array>

#include "codegen/loops/parameters.hpp"
#include "codegen/loops/sizes.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/graph/limits.hpp"

namespace onnx2cpp::codegen {
namespace {

static_assert(limits::rank <= onnx2cpp_runtime::most_state_axes);

// A function that stores sizes, which it works out from `dims`.
std::string storing(const std::string& head, const std::vector<ir::Expr>& sizes, const char* form,
                    std::size_t first, const ir::Program& program) {
  Names names(program);
  Code out(names, Code::Mode::size);
  out.function("ONNX2CPP_TAGGED inline void " + head, [&] {
    for (std::size_t dim = 0; dim < program.free_dims.size(); ++dim) {
      out.line("[[maybe_unused]] const auto {} = static_cast<std::size_t>(dims[{}]);",
               given_name(program.free_dims[dim].dim, names), dim);
    }
    declare_dims_of(sizes, program, out);
    for (const ir::Expr size : sizes)
      out.line("{};", fmt::format(fmt::runtime(form), first++, out.print(size)));
  });
  return out.printed();
}

}  // namespace

std::string state_layout(const Compilation& compilation) {
  const KeptState& state = compilation.state;
  if (state.empty()) return "";
  const ir::Program& program = compilation.entries.front().schedules.begin()->second.program;
  constexpr std::array updates{"anew", "in_place", "appended"};
  std::vector<std::string> extents;
  std::vector<ir::Expr> next_extents;
  Statements tensors;
  std::size_t input = compilation.reference.inputs.size();
  std::size_t output = program.inputs.size() + compilation.reference.outputs.size();
  for (const KeptTensor& tensor : state.tensors) {
    tensors.line("    {{{}, {}, {}, state_extents + {}, StateUpdate::{}, {}, {}, {}}},",
                 string_literal(tensor.input.name), byte_size(tensor.input.type), tensor.input.shape.size(),
                 extents.size(), updates.at(static_cast<std::size_t>(tensor.update)), tensor.growing_axis,
                 input++, output++);
    for (const ir::Expr extent : tensor.input.shape) {
      const auto dim =
          std::ranges::find(program.free_dims, extent, &ir::FreeDim::dim) - program.free_dims.begin();
      extents.push_back(std::to_string(extent.as_int().value_or(~dim)));
    }
    next_extents.insert(next_extents.end(), tensor.next_shape.begin(), tensor.next_shape.end());
  }
  extents.emplace_back("0");  // So that the array is never empty.
  std::vector<ir::Expr> starts;
  for (const ir::DerivedDim& own : state.own_dims) starts.push_back(own.value);
  const std::size_t stated = stated_dim_count(compilation.reference);

  Statements out;
  out.line("inline constexpr int64_t state_extents[] = {{{}}};", join(extents));
  out.line("inline constexpr StateInfo state_tensors[] = {{");
  out.append(tensors);
  out.line("}};\n");
  Statements layout;
  layout.line(
      "inline constexpr StateLayout state_layout{{state_tensors, {}, {}, {}, start_state, "
      "next_state_shapes}};",
      state.tensors.size(), stated, starts.size());
  return out.printed() +
         storing("start_state([[maybe_unused]] int64_t* dims)", starts, "dims[{}] = {}", stated, program) +
         storing(
             "next_state_shapes([[maybe_unused]] const int64_t* dims, [[maybe_unused]] std::size_t* extents)",
             next_extents, "extents[{}] = size::extent({})", 0, program) +
         layout.printed();
}

}  // namespace onnx2cpp::codegen
