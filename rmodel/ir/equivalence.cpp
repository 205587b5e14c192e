#include "rmodel/ir/equivalence.hpp"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::ir {
namespace {

/// Gives buffers of equal contents one flat stand-in.
class Numbering {
 public:
  explicit Numbering(const Builder& builder) : builder_(builder) {}

  /// Numbers what the steps write, and gives the conditions that they check.
  std::optional<std::unordered_set<Expr>> add(const Block& block) {
    std::unordered_set<Expr> conditions;
    for (const Check& check : block.checks) conditions.insert(check.condition);
    for (const Step& step : block.steps) {
      if (const auto* check = step.as<Check>()) {
        conditions.insert(check->condition);
      } else if (const auto* map = step.as<Map>(); map != nullptr && map->output->role == Role::temporary) {
        define(map->output, map->shape, {}, Combine::replace, map->value);
      } else if (const auto* reduce = step.as<Reduce>()) {
        define(reduce->output, reduce->shape, reduce->reduced, reduce->combine, reduce->value);
      } else {
        return std::nullopt;
      }
    }
    return conditions;
  }

  const Buffer* stand_in(const Buffer* buffer) {
    if (const auto found = stand_ins_.find(buffer); found != stand_ins_.end()) return found->second;
    if (buffer->data) {
      for (const auto& [other, flat] : stand_ins_) {
        if (other->data && other->type == buffer->type && other->data->lineage() == buffer->data->lineage() &&
            std::ranges::equal(other->data->bytes(), buffer->data->bytes()))
          return stand_ins_.emplace(buffer, flat).first->second;
      }
    }
    return stand_ins_[buffer] = new_buffer(Role::variable, buffer->type, {product(shape_of(buffer))}, "");
  }

 private:
  /// A step without its axes of extent 1, reading stand-ins.
  struct Form {
    Shape shape;
    Shape reduced;
    Combine combine;
    Expr value;

    bool operator==(const Form&) const = default;
  };

  Shape shape_of(const Buffer* buffer) const {
    Shape shape = buffer->shape;
    for (Expr& extent : shape) extent = builder_.resolve(extent);
    return shape;
  }

  void define(const Buffer* output, const Shape& shape, const Shape& reduced, Combine combine, Expr value) {
    Form form{.combine = combine};
    Index renumbered;
    for (const auto& [extents, kept] : {std::pair{&shape, &form.shape}, std::pair{&reduced, &form.reduced}}) {
      for (const Expr extent : *extents) {
        renumbered.push_back(index(form.shape.size() + form.reduced.size(), extent));
        if (!extent.is(1)) kept->push_back(extent);
      }
    }
    form.value = rewrite(substitute_indices(value, renumbered), [&](Expr node) {
      if (node.op() != Op::load) return node;
      const Index at(node->operands.begin() + 1, node->operands.end());
      return load(stand_in(node->buffer), {linearize(at, shape_of(node->buffer))}, node.operand(0));
    });
    if (const Buffer* source = form.value->buffer;
        reduced.empty() && source != nullptr && source->shape[0] == product(shape) &&
        form.value == load(source, {linearize(indices(form.shape), form.shape)})) {
      stand_ins_[output] = source;
      return;
    }
    const auto same = std::ranges::find(forms_, form, &std::pair<Form, const Buffer*>::first);
    if (same != forms_.end()) {
      stand_ins_[output] = same->second;
    } else {
      forms_.emplace_back(form, stand_in(output));
    }
  }

  const Builder& builder_;
  std::unordered_map<const Buffer*, const Buffer*> stand_ins_;
  std::vector<std::pair<Form, const Buffer*>> forms_;
};

}  // namespace

bool compute_alike(const Builder& builder, const Computation& first, const Computation& second) {
  Numbering numbering(builder);
  const auto conditions = numbering.add(first.block);
  return conditions && conditions == numbering.add(second.block) &&
         std::ranges::equal(first.results, second.results, [&](const Tensor& left, const Tensor& right) {
           return left.type() == right.type() &&
                  numbering.stand_in(left.buffer()) == numbering.stand_in(right.buffer());
         });
}

}  // namespace onnx2cpp::ir
