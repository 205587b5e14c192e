#include "codegen/cuda/device_function.hpp"

#include <algorithm>
#include <utility>

#include "codegen/passes/analysis.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

// Every index is below 2^31, and so is what dividing one gives.
bool divides_position(ir::Expr node) {
  const auto divides = [](ir::Expr part) {
    return (part.op() == ir::Op::floor_div || part.op() == ir::Op::floor_mod) && part.operand(1)->low >= 0;
  };
  if (!divides(node) || node.operand(1).is_constant()) return false;
  while (divides(node)) node = node.operand(0);
  return node.op() == ir::Op::index;
}

}  // namespace

std::size_t Module::failure_code(const std::string& message) {
  const auto position =
      static_cast<std::size_t>(std::find(messages.begin(), messages.end(), message) - messages.begin());
  if (position == messages.size()) messages.push_back(message);
  return position + 1;
}

void Module::load(const std::string& kernel, const char* purpose) {
  const std::string call = fmt::format("load{}<{}>()", purpose, kernel);
  if (std::ranges::count(loads, call) == 0) loads.push_back(call);
}

void Module::where_library_is(Statements& out, const Statements::Body& body) const {
  options.gemm == Gemm::library ? body() : out.where_defined("ONNX2CPP_USE_CUBLAS", body);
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

DeviceFunction::DeviceFunction(Entry& owner) : Code(owner.names), entry(owner) {
  spell_functions([this](ir::Expr node, const std::vector<std::string>& operands) -> std::string {
    if (divides_position(node))
      return fmt::format("cuda::position_{}({}, {})",
                         node.op() == ir::Op::floor_div ? "quotient" : "remainder", operands[0], operands[1]);
    if (node.op() != ir::Op::div || node.type() != DType::float32) return "";
    const bool is_plain = layout::is_plain_divisor(node.operand(1).as_double().value_or(0));
    const char* name = is_plain ? "divided" : is_lone_weight(node.operand(1)) ? "divided_by_any" : "quotient";
    if (node.operand(0).is_constant() && !is_lone_weight(node.operand(1))) return "";
    include("runtime/cuda/vector.cuh");
    return fmt::format("cuda::{}({}, {})", name, operands[0], operands[1]);
  });
}

void DeviceFunction::add_field(const std::string& type, const std::string& name, const std::string& value) {
  if (std::ranges::count(fields.declarations, type + " " + name) == 0)
    fields.add(type, name).names.back() = value;
}

void DeviceFunction::use(const ir::Buffer* buffer) {
  const std::string& own = name(buffer);
  const std::string type = cpp_type(buffer->type);
  if (buffer->role == ir::Role::argument) {
    add_field("cuda::Scalar", "argument", "{frame.scalar}");
    offer("const float", own, "argument.value");
  } else if (is_port(buffer)) {
    add_field((buffer->role == ir::Role::input ? "const " : "") + type + "*", own, own);
  } else if (buffer->role == ir::Role::constant) {
    offer("const " + type + "* const", own, weights().constant(buffer));
  } else {
    const std::size_t slot = entry.schedule.memory.slot_of.at(buffer);
    add_field("unsigned char*", format("slot{}", slot), format("frame.arena + sizes.slot[{}]", slot));
    offer(type + "* const", own, format("at<{}>(slot{}, 0)", type, slot));
  }
}

void DeviceFunction::use(ir::Expr dim) {
  const std::string& own = names().of(dim);
  if (dim->dim_kind != ir::DimKind::measured) return add_field("int64_t", own, own);
  use_control();
  await_earlier_kernels();
  offer("const int64_t", own, format("cuda::Control::measured(control)[{}]", entry.measured.at(dim)));
}

void DeviceFunction::require_countable(ir::Expr count) {
  const ir::Expr bound = ir::upper_bound(count).value_or(ir::Expr(ir::max_dimension));
  if (bound->high > INT32_MAX &&
      std::find(entry.counts.begin(), entry.counts.end(), bound) == entry.counts.end())
    entry.counts.push_back(bound);
}

std::string DeviceFunction::loop_end(ir::Expr count) {
  require_countable(count);
  const std::string text = declare(count);
  return count.is(0) ? "int64_t{0}" : text;
}

DeviceWeights& DeviceFunction::weights() {
  add_field("const unsigned char*", "weights", "weights");
  return entry.module.weights;
}

void DeviceFunction::await_earlier_kernels() {
  if (std::exchange(has_waited, true)) return;
  line("cuda::await_earlier_kernels();");
  if (!admission.empty()) verbatim(admission);
}

}  // namespace onnx2cpp::codegen::cuda
