#include "codegen/cuda/device_function.hpp"

#include <algorithm>
#include <utility>

#include "codegen/text/text.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cuda {

std::size_t Module::failure_code(const std::string& message) {
  const auto position =
      static_cast<std::size_t>(std::find(messages.begin(), messages.end(), message) - messages.begin());
  if (position == messages.size()) messages.push_back(message);
  return position + 1;
}

void Module::load(const std::string& kernel) {
  if (std::find(kernels.begin(), kernels.end(), kernel) == kernels.end()) kernels.push_back(kernel);
}

std::string where_library_is(const Module& module, const std::vector<std::string>& lines) {
  if (lines.empty()) return "";
  const std::string code = join(lines, "\n") + "\n";
  return module.options.gemm == Gemm::library ? code
                                              : "#if defined(ONNX2CPP_USE_CUBLAS)\n" + code + "#endif\n";
}

bool is_port(const ir::Buffer* buffer) {
  return buffer->role == ir::Role::input || buffer->role == ir::Role::output;
}

std::vector<const ir::Buffer*> port_buffers(const ir::Program& program) {
  std::vector<const ir::Buffer*> buffers;
  for (const ir::Port& port : program.inputs) {
    if (is_port(port.buffer)) buffers.push_back(port.buffer);
  }
  for (const ir::Port& port : program.outputs) buffers.push_back(port.buffer);
  for (const ir::Count& count : program.counts) buffers.push_back(count.buffer);
  return buffers;
}

std::vector<ir::Expr> dims_of(const ir::Step& step) {
  std::vector<ir::Expr> roots = ir::expressions_of(step);
  for (const ir::Block* block : ir::blocks_of(step)) {
    for (const ir::Check& check : block->checks) roots.push_back(check.condition);
    for (const ir::Step& inner : block->steps) {
      const std::vector<ir::Expr> more = dims_of(inner);
      roots.insert(roots.end(), more.begin(), more.end());
    }
  }
  std::vector<ir::Expr> dims = ir::post_order(roots);
  std::erase_if(dims, [](ir::Expr node) { return node.op() != ir::Op::dim; });
  return dims;
}

bool has_checked_index(const ir::Step& step) {
  const std::vector<ir::Expr> nodes = ir::post_order(ir::expressions_of(step));
  return std::any_of(nodes.begin(), nodes.end(), [](ir::Expr node) { return node.op() == ir::Op::checked; });
}

void DeviceFunction::add_field(const std::string& declaration, const std::string& value) {
  const auto is_same = [&](const Field& field) { return field.declaration == declaration; };
  if (std::none_of(fields_.begin(), fields_.end(), is_same)) fields_.push_back({declaration, value});
}

void DeviceFunction::declare(const ir::Buffer* buffer) {
  const std::string& name = entry.names.of(buffer);
  const std::string type = cpp_type(buffer->type);
  if (buffer->role == ir::Role::argument) {
    add_field("cuda::Scalar argument", "{frame.scalar}");
    out.line("[[maybe_unused]] const float {} = argument.value;", name);
  } else if (is_port(buffer)) {
    add_field(fmt::format("{}{}* {}", buffer->role == ir::Role::input ? "const " : "", type, name), name);
  } else if (buffer->role == ir::Role::constant) {
    out.line("[[maybe_unused]] const {}* const {} = {};", type, name, weights().constant(buffer));
  } else {
    const std::size_t slot = entry.schedule.memory.slot_of.at(buffer);
    add_field(fmt::format("unsigned char* slot{}", slot), fmt::format("frame.arena + sizes.slot[{}]", slot));
    out.line("[[maybe_unused]] {0}* const {1} = at<{0}>(slot{2}, 0);", type, name, slot);
  }
}

void DeviceFunction::declare(ir::Expr dim) {
  const std::string& name = entry.names.of(dim);
  if (dim->dim_kind != ir::DimKind::measured) return add_field("int64_t " + name, name);
  use_control();
  await_earlier_kernels();
  out.line("[[maybe_unused]] const int64_t {} = cuda::Control::measured(control)[{}];", name,
           entry.measured.at(dim));
}

std::string DeviceFunction::loop_end(ir::Expr count) {
  const ir::Expr bound = ir::upper_bound(count).value_or(ir::Expr(ir::max_dimension));
  if (bound->high > INT32_MAX &&
      std::find(entry.counts.begin(), entry.counts.end(), bound) == entry.counts.end())
    entry.counts.push_back(bound);
  const std::string text = printer.declare(count);
  return count.is(0) ? "int64_t{0}" : text;
}

DeviceWeights& DeviceFunction::weights() {
  add_field("const unsigned char* weights", "weights");
  return entry.module.weights;
}

void DeviceFunction::copy_body_to(CodeWriter& target) const {
  for (const std::string_view line : lines_of(out.text())) target.verbatim(line);
}

void DeviceFunction::await_earlier_kernels() {
  if (std::exchange(has_waited, true)) return;
  out.line("cuda::await_earlier_kernels();");
  if (admits_next) out.line("cuda::admit_next_kernel();");
}

void DeviceFunction::use_control() { add_field("cuda::Control* control", "frame.control"); }

}  // namespace onnx2cpp::codegen::cuda
