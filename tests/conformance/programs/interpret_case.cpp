// Runs one case on the interpreter, or lists the operators and their attributes:
//   interpret_case MODEL CALLS REPLIES [--const INPUT=@FILE]... [--max TENSOR=N]... [--nchwc-block N]
//                  [--passes cpu|cuda] [--dump]
//   interpret_case --operators
// The exit status is 1 for a refusal and 3 for an internal error.
#include <fmt/core.h>

#include <exception>
#include <optional>
#include <string>
#include <vector>

#include "codegen/generate/compile.hpp"
#include "exchange.hpp"
#include "parser/parser.hpp"
#include "rmodel/ir/context.hpp"
#include "rmodel/ir/interpreter.hpp"
#include "rmodel/ops/lower.hpp"
#include "rmodel/ops/table.hpp"

namespace {

using namespace onnx2cpp;  // NOLINT(google-build-using-namespace)

void fix_input(RModel& model, const std::string& assignment) {
  const std::size_t split = assignment.rfind("=@");
  const std::string name = assignment.substr(0, split);
  std::erase_if(model.graph.inputs, [&](const ValueInfo& input) { return input.name == name; });
  model.graph.initializers[name] = read_tensor_file(assignment.substr(split + 2));
}

void add_bound(ops::LowerOptions& options, const std::string& assignment) {
  const std::size_t split = assignment.rfind('=');
  options.max_sizes[assignment.substr(0, split)] = std::stoll(assignment.substr(split + 1));
}

conformance::Reply run(const ir::Program& program, const conformance::Call& call) {
  const auto size_of = [&](ir::Expr extent) { return ir::evaluate_size(program, call.dims, extent); };
  std::vector<TensorData> inputs;
  for (const ir::Port& port : program.inputs) {
    std::vector<std::int64_t> shape;
    for (const ir::Expr extent : port.buffer->shape) shape.push_back(size_of(extent));
    inputs.emplace_back(port.buffer->type, shape, call.inputs.at(inputs.size()));
  }
  conformance::Reply reply;
  for (const TensorData& data : ir::interpret(program, call.dims, inputs)) {
    conformance::Numbers shape;
    for (const ir::Expr extent : program.outputs[reply.outputs.size()].shape) {
      shape.push_back(extent.is_entry_size() ? size_of(extent) : data.shape().at(shape.size()));
    }
    reply.outputs.push_back({shape, {data.bytes().begin(), data.bytes().end()}});
  }
  return reply;
}

ir::Program scheduled(const RModel& model, const ops::LowerOptions& lowering, Options options) {
  options.max_sizes = lowering.max_sizes;
  options.nchwc_block = lowering.nchwc_block;
  return codegen::compile(model, options).entries.front().schedules.begin()->second.program;
}

void run_case(const std::vector<std::string>& arguments) {
  RModel model = RModelParser_ONNX().parse(arguments.at(0));
  ops::LowerOptions options;
  Options passes{.name = "model"};
  for (std::size_t position = 3; position < arguments.size(); ++position) {
    if (arguments[position] == "--const") fix_input(model, arguments.at(++position));
    if (arguments[position] == "--passes")
      passes.backend = arguments.at(++position) == "cpu" ? Backend::cpu : Backend::cuda;
    if (arguments[position] == "--nchwc-block") options.nchwc_block = std::stoi(arguments.at(++position));
    if (arguments[position] == "--schedule") passes.schedule = arguments.at(++position);
    if (arguments[position].ends_with("fp16")) passes.precision = Precision::fp16;
    if (arguments[position] == "--max") add_bound(options, arguments.at(++position));
  }
  const ir::Context context;
  const ir::Program program =
      passes.backend != Backend::all ? scheduled(model, options, passes) : ops::lower(model, options);
  if (arguments.back() == "--dump") fmt::print("{}\n", ir::to_string(program));
  std::vector<conformance::Reply> replies;
  for (const conformance::Call& call : conformance::read_calls(arguments.at(1)))
    replies.push_back(run(program, call));
  conformance::write_replies(arguments.at(2), replies);
}

}  // namespace

int main(int count, char** words) try {
  const std::vector<std::string> arguments(words + 1, words + count);
  if (arguments.at(0) == "--operators") {
    for (const auto& [name, entry] : ops::operator_table().entries())
      fmt::print("{} {}\n", name, entry.signature.attributes);
  } else {
    run_case(arguments);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return dynamic_cast<const Error*>(&error) != nullptr ? 1 : 3;
}
