#include "rmodel/ir/folder.hpp"

#include <algorithm>
#include <map>

#include "rmodel/ir/custom_call.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/interpreter.hpp"
#include "rmodel/ir/traverse.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::ir {
namespace {

constexpr double always_folded_elements = 1024;
constexpr double most_growth = 2;
constexpr double largest_computed_table = 1 << 22;
constexpr double most_operations = 1 << 30;
// A model with more weights may do more to them.
constexpr double operations_per_stored_element = 256;
constexpr double bytes_per_stored_element = 32;

double count_of(const Shape& shape) {
  double count = 1;
  for (const Expr extent : shape) count *= *extent.as_double();
  return count;
}

double operations_of(const Step& step) {
  if (const auto* map = step.as<Map>()) return count_of(map->shape);
  if (const auto* reduce = step.as<Reduce>()) return count_of(reduce->shape) * count_of(reduce->reduced);
  if (const auto* scatter = step.as<Scatter>()) return count_of(scatter->shape);
  double elements = 0;
  for (const Buffer* buffer : writes_of(step)) elements += count_of(buffer->shape);
  return elements;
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
      if (!buffer->data && producers.emplace(buffer->id, &unfolded_.at(buffer).step).second)
        pending.push_back(&unfolded_.at(buffer).step);
    }
  }
  std::vector<Step> all;
  all.reserve(producers.size() + steps.size());
  for (const auto& [id, step] : producers) all.push_back(*step);
  all.insert(all.end(), steps.begin(), steps.end());
  return all;
}

Folder::Cost Folder::cost_of(const std::vector<Step>& steps) {
  Cost cost;
  for (const Step& step : steps) {
    cost.operations += operations_of(step);
    for (const Buffer* buffer : writes_of(step))
      cost.bytes += count_of(buffer->shape) * static_cast<double>(byte_size(buffer->type));
  }
  return cost;
}

Folder::Cost Folder::least_cost_of(const std::vector<Step>& steps) const {
  Cost cost;
  for (const Step& step : steps) {
    for (const Buffer* buffer : reads_of(step)) {
      if (buffer->data) continue;
      const Cost producer = unfolded_.at(buffer).least;
      cost = {std::max(cost.operations, producer.operations), std::max(cost.bytes, producer.bytes)};
    }
  }
  cost.add(cost_of(steps));
  return cost;
}

void Folder::grant_for_stored_constants(const Step& step) {
  for (const Buffer* buffer : reads_of(step)) {
    if (!buffer->data || !counted_.insert(buffer).second) continue;
    const double elements = count_of(buffer->shape);
    budget_.add({operations_per_stored_element * elements, bytes_per_stored_element * elements});
  }
}

std::optional<std::vector<TensorData>> Folder::fold_within_budget(const std::vector<Step>& steps,
                                                                  const std::vector<const Buffer*>& results,
                                                                  Cost& spent) const {
  const Cost left{std::min(budget_.operations - spent.operations, most_operations),
                  budget_.bytes - spent.bytes};
  // Or else each step of a long chain past the budget would walk all those before it.
  if (!least_cost_of(steps).fits(left)) return std::nullopt;
  const std::vector<Step> all = with_producers(steps);
  const Cost cost = cost_of(all);
  if (!cost.fits(left)) return std::nullopt;
  spent.add(cost);
  return fold(all, results);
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
    grant_for_stored_constants(step);
    for (const Buffer* buffer : reads_of(step)) read += buffer->data ? count_of(buffer->shape) : 0;
  }
  const double allowed =
      std::max(is_costly(steps.back()) ? largest_computed_table : always_folded_elements, most_growth * read);
  auto folded = written <= allowed ? fold_within_budget(steps, results, spent_unasked_) : std::nullopt;
  if (folded) {
    counted_.insert(results.begin(), results.end());
  } else if (steps.size() == 1 && results.size() == 1) {
    unfolded_.emplace(results[0], Unfolded{steps[0], least_cost_of(steps)});
  }
  return folded;
}

std::optional<TensorData> Folder::data_of(const Buffer* buffer) {
  const auto found = unfolded_.find(buffer);
  if (found == unfolded_.end()) return buffer->data;
  const auto folded = fold_within_budget({found->second.step}, {buffer}, spent_when_asked_);
  return folded ? std::optional(folded->front()) : std::nullopt;
}

void Folder::refuse_if_fixed(const Buffer* buffer) const {
  if (!unfolded_.contains(buffer)) return;
  fail(
      "computing '{}' would pass the limit on constant folding, {:.0f} operations and {:.0f} bytes; store "
      "its "
      "values in the model",
      buffer->name, std::min(budget_.operations, most_operations), budget_.bytes);
}

}  // namespace onnx2cpp::ir
