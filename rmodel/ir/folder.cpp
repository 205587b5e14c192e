#include "rmodel/ir/folder.hpp"

#include <algorithm>
#include <map>

#include "rmodel/ir/custom_call.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/interpreter.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::ir {
namespace {

constexpr double always_folded_elements = 1024;
constexpr double most_growth = 2;
constexpr double largest_computed_table = 1 << 22;
constexpr double most_operations = 1 << 30;

double count_of(const Shape& shape) {
  double count = 1;
  for (const Expr extent : shape) count *= *extent.as_double();
  return count;
}

double operations_of(const Step& step) {
  if (const auto* map = step.as<Map>()) return count_of(map->shape);
  if (const auto* reduce = step.as<Reduce>()) return count_of(reduce->shape) * count_of(reduce->reduced);
  if (const auto* scatter = step.as<Scatter>()) return count_of(scatter->shape);
  return 0;
}

// Whether a table beats computing the values in every call.
bool is_costly(const Step& step) {
  const std::vector<Expr> nodes = post_order(expressions_of(step));
  return step.as<Map>() == nullptr || std::any_of(nodes.begin(), nodes.end(), [](Expr node) {
           return node.op() >= Op::sqrt || node.op() == Op::pow;
         });
}

}  // namespace

bool Folder::is_fixed(const Step& step, const std::vector<const Buffer*>& results) const {
  if (custom_call_of(step) != nullptr) return false;
  for (const Expr node : post_order(expressions_of(step))) {
    if (node.op() == Op::dim) return false;
  }
  const std::vector<const Buffer*> reads = reads_of(step);
  return std::all_of(results.begin(), results.end(),
                     [](const Buffer* b) { return static_shape(b->shape).has_value(); }) &&
         std::all_of(reads.begin(), reads.end(),
                     [&](const Buffer* b) { return b->data || unfolded_.contains(b); });
}

std::vector<Step> Folder::with_producers(const std::vector<Step>& steps) const {
  std::map<std::uint32_t, const Step*> producers;
  std::vector<const Step*> pending;
  pending.reserve(steps.size());
  for (const Step& step : steps) pending.push_back(&step);
  while (!pending.empty()) {
    const Step* step = pending.back();
    pending.pop_back();
    for (const Buffer* buffer : reads_of(*step)) {
      if (!buffer->data && producers.emplace(buffer->id, &unfolded_.at(buffer)).second)
        pending.push_back(&unfolded_.at(buffer));
    }
  }
  std::vector<Step> all;
  all.reserve(producers.size() + steps.size());
  for (const auto& [id, step] : producers) all.push_back(*step);
  all.insert(all.end(), steps.begin(), steps.end());
  return all;
}

std::optional<std::vector<TensorData>> Folder::try_fold(const std::vector<Step>& steps,
                                                        const std::vector<const Buffer*>& results) {
  if (!std::all_of(steps.begin(), steps.end(), [&](const Step& step) { return is_fixed(step, results); })) {
    return std::nullopt;
  }
  double written = 0;
  for (const Buffer* buffer : results) written = std::max(written, count_of(buffer->shape));
  double read = 0;
  for (const Step& step : steps) {
    for (const Buffer* buffer : reads_of(step)) read += buffer->data ? count_of(buffer->shape) : 0;
  }
  const double allowed =
      std::max(is_costly(steps.back()) ? largest_computed_table : always_folded_elements, most_growth * read);
  if (written <= allowed) {
    const std::vector<Step> all = with_producers(steps);
    double operations = 0;
    for (const Step& step : all) operations += operations_of(step);
    if (operations <= most_operations) return fold(all, results);
  }
  if (steps.size() == 1 && results.size() == 1) unfolded_.emplace(results[0], steps[0]);
  return std::nullopt;
}

std::optional<TensorData> Folder::data_of(const Buffer* buffer) const {
  const auto found = unfolded_.find(buffer);
  if (found == unfolded_.end()) return buffer->data;
  return fold(with_producers({found->second}), {buffer})[0];
}

}  // namespace onnx2cpp::ir
