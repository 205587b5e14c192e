#include "rmodel/ops/strings.hpp"

#include <algorithm>
#include <set>
#include <string_view>
#include <unordered_map>

#include "rmodel/ops/broadcast.hpp"
#include "rmodel/ops/scope.hpp"
#include "rmodel/ops/table.hpp"

namespace onnx2cpp::ops {
namespace {

constexpr std::int64_t onnx_string_type = 8;

/// Numbers strings as they first come.
class TableMaker {
 public:
  std::int64_t add(const std::string& text) {
    const auto [entry, is_new] = positions_.try_emplace(text, std::ssize(texts_));
    if (is_new) texts_.push_back(text);
    return entry->second;
  }
  void add(const Texts& texts) {
    for (const std::string& text : texts) add(text);
  }
  StringTable table() const { return std::make_shared<const Texts>(texts_); }

 private:
  Texts texts_;
  std::unordered_map<std::string, std::int64_t> positions_;
};

void add_keys(const Graph& graph, const NodeOrder& node_order, TableMaker& maker) {
  for (const ROperator* source : node_order.order(graph)) {
    for (const char* name : {"cats_strings", "classes_strings", "keys_strings", "keys_tensor", "pool_strings",
                             "value_string", "value_strings"}) {
      const auto found = source->attributes.find(name);
      if (found == source->attributes.end()) continue;
      if (const auto* text = std::get_if<std::string>(&found->second)) maker.add(*text);
      if (const auto* texts = std::get_if<Texts>(&found->second)) maker.add(*texts);
    }
    for (const Graph* subgraph : subgraphs_of(*source)) add_keys(*subgraph, node_order, maker);
  }
}

/// An unknown string of an input differs from those of its table, but may equal any other.
void require_known(const Strings& open, const Texts& texts) {
  const std::set<std::string_view> known(open.table->begin(), open.table->end());
  for (const std::string& text : texts) {
    if (!known.contains(text))
      throw Refusal(fmt::format("an input's strings can't meet '{}', which the model computes", text));
  }
}

bool moves_elements(const ROperator& source) {
  static const std::set<std::string> movers{
      "Compress",  "Concat",         "Expand",   "Flatten",
      "Gather",    "GatherElements", "GatherND", "Reshape",
      "Slice",     "Split",          "Squeeze",  "Tile",
      "Transpose", "Unsqueeze",      "Where",    "ai.onnx.ml.ArrayFeatureExtractor"};
  return movers.contains(qualified_type(source));
}

bool casts_to_strings(const ROperator& source) {
  const auto found = source.attributes.find("to");
  return qualified_type(source) == "Cast" && found != source.attributes.end() &&
         std::holds_alternative<std::int64_t>(found->second) &&
         std::get<std::int64_t>(found->second) == onnx_string_type;
}

/// Where's condition comes before the elements, and other operators' indices and sizes after them.
bool takes_elements_at(const ROperator& source, std::size_t position) {
  if (source.type == "Where") return position > 0;
  return position == 0 || source.type == "Concat" || source.type == "Equal";
}

}  // namespace

StringTable input_strings(const Graph& graph, const NodeOrder& node_order) {
  TableMaker maker;
  add_keys(graph, node_order, maker);
  return maker.table();
}

Strings string_list(Builder& builder, const Texts& texts) {
  TableMaker maker;
  Ints positions;
  for (const std::string& text : texts) positions.push_back(maker.add(text));
  return {builder.constant(TensorData::of(DType::int64, {std::ssize(texts)}, positions)), maker.table()};
}

Strings string_input(const Node& node, std::size_t position) {
  const Value value = node.value(position);
  const auto* strings = std::get_if<Strings>(&value);
  if (strings == nullptr) fail("input {} must hold strings, but is {}", position, describe(value));
  return *strings;
}

Tensor positions_among(Builder& builder, const Strings& strings, const Texts& keys) {
  if (*strings.table == keys) return strings.positions;
  if (strings.is_open) require_known(strings, keys);
  std::unordered_map<std::string_view, std::int64_t> by_key;
  for (std::size_t position = 0; position < keys.size(); ++position)
    by_key[keys[position]] = static_cast<std::int64_t>(position);
  Ints found{-1};
  for (const std::string& text : *strings.table) found.push_back(by_key.contains(text) ? by_key[text] : -1);
  const Tensor table = builder.constant(TensorData::of(DType::int64, {std::ssize(found)}, found));
  return map_elements(builder, strings.positions,
                      [&](Expr position) { return table({clamp(position + 1, 0, std::ssize(found) - 1)}); });
}

Strings common_table(const std::vector<Strings>& operands) {
  const auto open = std::ranges::find(operands, true, &Strings::is_open);
  if (open != operands.end()) {
    for (const Strings& operand : operands) require_known(*open, *operand.table);
    return {{}, open->table, true};
  }
  TableMaker maker;
  for (const Strings& operand : operands) maker.add(*operand.table);
  return {{}, maker.table()};
}

Strings in_table_of(Builder& builder, const Strings& strings, const Strings& common) {
  return {positions_among(builder, strings, *common.table), common.table, common.is_open};
}

Values lower_with_strings(Builder& builder, const ROperator& source, Values operands,
                          const std::function<Values(Values)>& definition) {
  std::vector<Strings> given;
  for (const Value& operand : operands) {
    if (const auto* strings = std::get_if<Strings>(&operand)) given.push_back(*strings);
  }
  if (given.empty()) return definition(std::move(operands));
  if (casts_to_strings(source)) return operands;
  const std::string type = qualified_type(source);
  if (!moves_elements(source) && type != "Equal" && type != "Shape" && type != "Size")
    return definition(std::move(operands));
  if (type == "Equal" && std::ranges::count(given, true, &Strings::is_open) > 1)
    throw Refusal("two inputs' strings can't be compared, since neither need be in the model's table");

  const Strings common = common_table(given);
  for (std::size_t position = 0; position < operands.size(); ++position) {
    if (!takes_elements_at(source, position)) continue;
    const auto* strings = std::get_if<Strings>(&operands[position]);
    if (strings == nullptr) fail("strings and numbers can't be mixed");
    operands[position] = in_table_of(builder, *strings, common).positions;
  }
  Values results = definition(std::move(operands));
  if (!moves_elements(source)) return results;
  for (Value& result : results)
    result = Strings{as_tensor(result, "the result"), common.table, common.is_open};
  return results;
}

}  // namespace onnx2cpp::ops
