#include "codegen/loops/names.hpp"

#include "codegen/text/text.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::codegen {
namespace {

constexpr std::size_t longest_stem = 28;
constexpr std::size_t comment_width = 100;
constexpr std::size_t message_width = 1000;

// Exporters put the telling part of a name last.
std::string stem_of(std::string_view text) {
  std::string stem = identifier(text);
  if (stem.size() <= longest_stem) return stem;
  const std::size_t gap = stem.find('_', stem.size() - longest_stem);
  return stem.substr(gap == std::string::npos ? stem.size() - longest_stem : gap + 1);
}

// The first node, and as many more as fit.
std::string listed_nodes(const ir::Step& step, std::size_t width) {
  std::string text;
  for (std::size_t position = 0; position < step.nodes.size(); ++position) {
    const std::string next = comment_text(step.nodes[position]);
    if (position > 0 && text.size() + next.size() > width)
      return fmt::format("{} and {} more", text, step.nodes.size() - position);
    text += (position > 0 ? ", " : "") + next;
  }
  return text.empty() ? "a copy" : text;
}

const char* prefix_of(ir::Role role) {
  switch (role) {
    case ir::Role::input:
    case ir::Role::argument: return "in";
    case ir::Role::output: return "out";
    case ir::Role::constant: return "w";
    default: return "t";
  }
}

}  // namespace

std::string cpp_type(DType type) {
  if (bit_width(type) < 8) return "uint8_t";
  type = storage_type(type);
  if (type == DType::float32) return "float";
  if (type == DType::float64) return "double";
  return std::string(name_of(type)) + (is_integer(type) ? "_t" : "");
}

Names::Names(const ir::Program& program) {
  for (const ir::FreeDim& free : program.free_dims) {
    dims_.emplace(free.dim, unique("dim", free.name.empty() ? std::to_string(dims_.size()) : free.name));
  }
  for (const ir::Port& port : program.inputs) of(port.buffer);
  for (const ir::Port& port : program.outputs) of(port.buffer);
  for (const ir::Count& count : program.counts)
    buffers_.emplace(count.buffer, unique("count", count.buffer->name));
}

const std::string& Names::of(ir::Expr dim) {
  std::string& name = dims_[dim];
  if (name.empty()) {
    const ir::DimKind kind = dim->dim_kind;
    name = unique("dim", kind == ir::DimKind::counter    ? "step"
                         : kind == ir::DimKind::measured ? "measured"
                                                         : "derived");
  }
  return name;
}

const std::string& Names::of(const ir::Buffer* buffer) {
  std::string& name = buffers_[buffer];
  if (name.empty()) name = unique(prefix_of(buffer->role), buffer->name);
  return name;
}

std::string Names::kernel(const ir::Step& step) {
  const std::string stem = step.nodes.empty() ? "" : stem_of(step.nodes.back());
  return fmt::format("kernel{}_{}", kernels_++, stem.empty() ? "copy" : stem);
}

std::string Names::unique(std::string_view prefix, std::string_view text) {
  const std::string stem = stem_of(text);
  const std::string base = fmt::format("{}_{}", prefix, stem.empty() ? "value" : stem);
  std::string name = base;
  while (!uses_.emplace(name, 1).second) name = fmt::format("{}_{}", base, ++uses_[base]);
  return name;
}

std::string nodes_comment(const ir::Step& step) { return listed_nodes(step, comment_width); }
std::string nodes_in_message(const ir::Step& step) { return listed_nodes(step, message_width); }

}  // namespace onnx2cpp::codegen
