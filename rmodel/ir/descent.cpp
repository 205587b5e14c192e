#include "rmodel/ir/descent.hpp"

#include <algorithm>
#include <unordered_map>

#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::ir {
namespace {

/// Hashes steps by their form, so that each lowering of one node gives the same.
class Descent {
 public:
  void add(const Step& step) {
    note(step.action.index());
    for (const Buffer* buffer : reads_of(step)) note(identity_of(buffer));
    if (const auto* reduce = step.as<Reduce>()) note(static_cast<std::uint64_t>(reduce->combine));
    if (const auto* scatter = step.as<Scatter>()) note(static_cast<std::uint64_t>(scatter->combine));
    if (const auto* call = step.as<Call>()) lineage_ = lineage_.then(call->routine.function);
    const std::vector<Expr> roots = expressions_of(step);
    std::unordered_map<Expr, std::uint64_t> hashes;
    for (const Expr node : post_order(roots)) {
      std::uint64_t hash = node.op() == Op::load ? identity_of(node->buffer) : node->payload;
      hash = Lineage::mixed(
          hash, static_cast<std::uint64_t>(node.op()) << 8 | static_cast<std::uint64_t>(node.type()));
      if (node.op() != Op::index) {
        for (const Expr operand : node->operands) hash = Lineage::mixed(hash, hashes[operand]);
      }
      hashes.emplace(node, hash);
    }
    for (const Expr root : roots) note(hashes[root]);
  }

  Lineage result() const { return lineage_; }

 private:
  void note(std::uint64_t word) { lineage_ = lineage_.then(word); }

  std::uint64_t identity_of(const Buffer* buffer) {
    const auto [entry, is_new] = identities_.emplace(buffer, identities_.size());
    if (!is_new || !buffer->data) return entry->second;
    const TensorData& data = *buffer->data;
    lineage_.source = std::max(lineage_.source, data.lineage().source);
    const std::string_view bytes(reinterpret_cast<const char*>(data.bytes().data()), data.bytes().size());
    return entry->second = buffer->is_trained() ? data.lineage().path : std::hash<std::string_view>()(bytes);
  }

  Lineage lineage_{Lineage::Source::numbers};
  std::unordered_map<const Buffer*, std::uint64_t> identities_;
};

}  // namespace

Lineage lineage_of(const std::vector<Step>& steps) {
  const auto is_trained = [](const Step& step) {
    return std::ranges::any_of(reads_of(step), &Buffer::is_trained);
  };
  if (std::ranges::none_of(steps, is_trained)) return {};
  Descent descent;
  for (const Step& step : steps) descent.add(step);
  return descent.result();
}

bool reads_trained(Expr value) {
  return value->reads_memory &&
         std::ranges::any_of(find_all(value, Op::load), [](Expr node) { return node->buffer->is_trained(); });
}

}  // namespace onnx2cpp::ir
