#include "codegen/decisions/schedule_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "codegen/target/target.hpp"
#include "codegen/text/json_field.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/ir/expr.hpp"
#include "rmodel/ops/node_order.hpp"
#include "rmodel/support/overloaded.hpp"

namespace onnx2cpp::codegen {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* format_name = "onnx2cpp schedule";
constexpr int format_version = 1;

/// A graph without what training or another export changes: its names, its floats and its tensors' values.
/// Saved files hold the checksum, so this must never change.
class Outline {
 public:
  explicit Outline(const Graph& graph) { add(graph); }

  std::string checksum() const { return fmt::format("{:016x}", sum_); }
  std::vector<std::string> nodes;  ///< Their names, each before those of its subgraphs.

 private:
  // 64-bit FNV-1a
  void add(const std::string& word) {
    for (const char byte : word + ' ') sum_ = (sum_ ^ static_cast<unsigned char>(byte)) * 0x100000001b3U;
  }
  void add(const TensorData& data) {
    add(fmt::format("{}[{}]", static_cast<int>(data.type()), fmt::join(data.shape(), ",")));
  }

  void add_tensor(const std::string& name) {
    const auto [entry, is_new] = numbers_.emplace(name, numbers_.size());
    add(std::to_string(entry->second));
    for (const Graph* graph : graphs_) {
      if (const auto found = graph->initializers.find(name); is_new && found != graph->initializers.end())
        add(found->second);
    }
  }

  void add(const Graph& graph) {
    graphs_.push_back(&graph);
    for (const ValueInfo& input : graph.inputs) {
      add_tensor(input.name);
      add(std::to_string(input.type ? static_cast<int>(*input.type) : 0));
      for (const Dimension& extent : input.shape.value_or(std::vector<Dimension>()))
        add(std::holds_alternative<std::int64_t>(extent) ? std::to_string(std::get<std::int64_t>(extent))
                                                         : "?");
    }
    for (const ROperator& node : graph.operators) add(node);
    for (const ValueInfo& output : graph.outputs) add_tensor(output.name);
    graphs_.pop_back();
  }

  void add(const ROperator& node) {
    nodes.push_back(ops::node_name(node));
    add(node.domain + ":" + node.type);
    for (const auto* names : {&node.inputs, &node.outputs}) {
      for (const std::string& name : *names) add_tensor(name);
    }
    // The classical models keep what they have learnt in their attributes.
    if (node.domain == "ai.onnx.ml") return;
    for (const auto& [name, value] : node.attributes) {
      add(name);
      std::visit(
          Overloaded{[&](std::int64_t number) { add(std::to_string(number)); },
                     [&](const std::vector<std::int64_t>& numbers) {
                       add(fmt::format("{}", fmt::join(numbers, ",")));
                     },
                     [&](const std::string& text) { add(text); }, [&](const TensorData& data) { add(data); },
                     [&](const std::shared_ptr<const Graph>& inner) { add(*inner); }, [](const auto&) {}},
          value);
    }
  }

  std::uint64_t sum_ = 0xcbf29ce484222325U;
  std::unordered_map<std::string, std::size_t> numbers_;
  std::vector<const Graph*> graphs_;
};

// Those that change the steps of `run`, but not the graph.
std::string binding_options(const Options& options) {
  std::vector<std::string> words;
  if (options.precision == Precision::fp16) words.emplace_back("--precision fp16");
  if (options.gemm != Gemm::automatic)
    words.emplace_back(options.gemm == Gemm::builtin ? "--gemm builtin" : "--gemm library");
  if (options.convolution == Convolution::direct) words.emplace_back("--convolution direct");
  for (const auto& [name, bits] : options.int16) words.push_back(fmt::format("--int16 {}:{}", name, bits));
  for (const auto& [input, output] : options.states)
    words.push_back(fmt::format("--state {}={}", input, output));
  return join(words, " ");
}

std::string tune_command(const std::string& path, const RModel& model, const Options& options,
                         const SavedSchedule& saved) {
  std::vector<std::string> words{
      "onnx2cpp", "tune", model.source_files.empty() ? "MODEL" : model.source_files.front(), "-o", path};
  const auto add = [&](const char* option, const std::string& value) {
    words.insert(words.end(), {option, value});
  };
  if (std::ranges::any_of(saved.decisions,
                          [](const auto& decision) { return decision.first.device == "cuda"; }))
    add("--device", "cuda");
  for (const std::string& target : options.targets.empty() ? saved.targets : options.targets)
    add("--target", target);
  for (const auto& [name, shape] : options.shapes) {
    std::vector<std::string> extents;
    for (const Dimension& extent : shape)
      extents.push_back(std::visit([](const auto& value) { return fmt::format("{}", value); }, extent));
    add("--shape", fmt::format("{}=[{}]", name, join(extents, ",")));
  }
  for (const auto& [option, values] :
       {std::pair{"--dim", &options.dims}, {"--max", &options.max_sizes}, {"--size", &options.sizes}}) {
    for (const auto& [name, value] : *values) add(option, fmt::format("{}={}", name, value));
  }
  for (const auto& [name, data] : options.constants) add("--const", name + "=...");
  for (const std::string& name : options.outputs) add("--outputs", name);
  for (const std::string& file : options.custom_ops) add("--custom-ops", file);
  const std::string binding = binding_options(options);
  return shell_text(words) + (binding.empty() ? "" : " " + binding);
}

void read_decision(const Field& field, const Outline& outline, SavedSchedule& saved) {
  field.allow({"device", "entry", "node", "name", "step", "knob", "piece", "value", "usual", "legal"});
  Question question{field["device"].text(),
                    field["entry"].text(),
                    "",
                    field["step"].text(),
                    {},
                    static_cast<int>(field["piece"].integer(0, INT32_MAX))};
  if (question.device != "cpu" && question.device != "cuda" && question.device != "any")
    field["device"].refuse("expected cpu, cuda or any");
  // Another export may name the nodes otherwise.
  const std::optional<Field> node = field.find("node");
  question.node =
      node ? outline.nodes[static_cast<std::size_t>(node->integer(0, std::ssize(outline.nodes) - 1))]
           : field["name"].text();
  const auto* const knob = std::ranges::find(knobs, field["knob"].text(), &KnobInfo::name);
  if (knob == knobs.end()) {
    ++saved.unknown_decisions;
    return;
  }
  question.knob = static_cast<Knob>(knob - knobs.begin());
  if (!saved.decisions.emplace(question, field["value"].integer(knob->least, knob->most)).second)
    field.refuse("this is decided twice");
}

std::string dumped(const Json& value) { return value.dump(-1, ' ', true, Json::error_handler_t::replace); }

}  // namespace

SavedSchedule read_schedule(const std::string& path, const RModel& model, const Options& options) {
  return concerning(path, [&] {
    constexpr std::size_t most_bytes = 64 << 20;
    const InputFile file(path);
    if (file.size() > most_bytes) fail("it is too large for a schedule");
    const Field root = Field::parse(file.contents());
    if (!root.find("format") || root["format"].text() != format_name)
      fail("it isn't a schedule; onnx2cpp tune writes one");
    if (const std::int64_t version = root["version"].integer(1); version > format_version)
      fail("it is a schedule of version {}, which needs a newer onnx2cpp", version);
    root.allow({"format", "version", "graph", "options", "targets", "sizes", "decisions"});
    SavedSchedule saved;
    for (const Field& target : root["targets"].items(0, 2)) saved.targets.push_back(target.text());
    root["targets"].within([&] { return target_named(saved.targets); });
    for (const std::string& name : root["sizes"].keys())
      saved.sizes[name] = root["sizes"][name].integer(0, ir::max_dimension);
    const std::vector<Field> decisions = root["decisions"].items(0, SIZE_MAX);
    const Outline outline(model.graph);
    const std::string its_options = root["options"].text();
    const bool is_same_graph = root["graph"].text() == outline.checksum();
    if (is_same_graph && dumped(its_options) == dumped(binding_options(options))) {
      for (const Field& decision : decisions) read_decision(decision, outline, saved);
      return saved;
    }
    for (const Field& decision : decisions) saved.decisions[{decision["device"].text()}] = 0;
    fail("it is a schedule for {}; make one for this with\n  {}",
         !is_same_graph        ? "another graph, or other shapes"
         : its_options.empty() ? "the default options"
                               : its_options,
         tune_command(path, model, options, saved));
  });
}

std::string schedule_text(const SavedSchedule& schedule, const RModel& model, const Options& options,
                          const Offers* offers) {
  const Outline outline(model.graph);
  std::unordered_map<std::string, std::size_t> positions;
  for (std::size_t position = 0; position < outline.nodes.size(); ++position)
    positions.emplace(outline.nodes[position], position);
  const auto entry_for = [&](const Question& question, std::int64_t value) {
    Json entry{{"device", question.device}, {"entry", question.entry}};
    if (const auto found = positions.find(question.node); found != positions.end())
      entry["node"] = found->second;
    entry.update({{"name", question.node},
                  {"step", question.step},
                  {"knob", knobs.at(static_cast<std::size_t>(question.knob)).name},
                  {"piece", question.piece},
                  {"value", value}});
    return entry;
  };
  // A line for each, so that a change shows well in a diff.
  std::vector<std::string> lines;
  if (offers == nullptr) {
    for (const auto& [question, value] : schedule.decisions)
      lines.push_back("\n    " + dumped(entry_for(question, value)));
  } else {
    for (const auto& [question, offer] : *offers) {
      Json entry = entry_for(question, offer.value);
      entry.update({{"usual", offer.usual}, {"legal", offer.legal}});
      lines.push_back("\n    " + dumped(entry));
    }
  }
  return fmt::format(
      "{{\n  \"format\": \"{}\",\n  \"version\": {},\n  \"graph\": \"{}\",\n  \"options\": {},\n  "
      "\"targets\": {},\n"
      "  \"sizes\": {},\n  \"decisions\": [{}\n  ]\n}}\n",
      format_name, format_version, outline.checksum(), dumped(binding_options(options)),
      dumped(schedule.targets), dumped(schedule.sizes), join(lines, ","));
}

}  // namespace onnx2cpp::codegen
