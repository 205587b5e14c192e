#include "codegen/passes/epilogue.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "rmodel/ir/descent.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/interpreter.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

// Within this, scaling the weights in place of the sum neither overflows nor loses small weights.
constexpr float largest_scale = 1e12F;

// Regrouping numbers within this ratio of each other costs four bits at most.
constexpr float harmless_ratio = 16;

float largest(const std::vector<float>& values) {
  float result = 0;
  for (const float value : values) result = std::max(result, std::abs(value));
  return result;
}

// Undefined unless exactly one operand of one node is the value.
Expr only_user(const std::vector<Expr>& nodes, Expr value) {
  Expr user;
  for (const Expr node : nodes) {
    const auto uses = std::count(node->operands.begin(), node->operands.end(), value);
    if (uses > 1 || (uses == 1 && user.defined())) return {};
    if (uses == 1) user = node;
  }
  return user;
}

class Absorber {
 public:
  Absorber(const Contraction& parts, bool has_bytes)
      : parts_(parts),
        has_bytes_(has_bytes),
        columns_(parts.shape_of(parts.columns)),
        column_index_(parts.index_of(parts.columns)) {}

  /// Returns whether nothing but a move is left of the step, so that its reader may be tried next.
  bool absorb_from(Step& step, const Buffer* source) {
    Map& map = *step.as<Map>();
    const std::vector<Expr> nodes = post_order({map.value});
    std::vector<Expr> loads = nodes;
    std::erase_if(loads, [&](Expr node) { return node.op() != Op::load || node->buffer != source; });
    if (loads.size() != 1 || !loads[0].operand(0).is(1)) return false;
    const Index moved = index_of(loads[0]);
    for (Expr& position : column_index_) position = substitute_indices(position, moved);

    Expr absorbed = loads[0];
    for (Expr user = only_user(nodes, absorbed); user.defined() && absorb(user, absorbed);
         user = only_user(nodes, absorbed)) {
      absorbed = user;
    }
    if (absorbed != loads[0])
      epilogue_.nodes.insert(epilogue_.nodes.end(), step.nodes.begin(), step.nodes.end());
    map.value = substitute(map.value, {{absorbed, loads[0]}});
    return map.value == loads[0] && map.output->role == Role::temporary;
  }

  Epilogue take() { return std::move(epilogue_); }

 private:
  bool absorb(Expr node, Expr value) {
    if (node->operands.size() != 2) return false;
    const Expr other = node.operand(node.operand(0) == value ? 1 : 0);
    switch (node.op()) {
      case Op::min:
      case Op::max: return clamp(node.op(), other);
      case Op::add: return shift(other);
      case Op::sub: return node.operand(0) == value && shift(-other);
      case Op::mul: return is_fixed(parts_.right) && scale(other);
      case Op::div:
        return has_bytes_ && node.operand(0) == value && is_fixed(other) &&
               scale(constant(DType::float32, 1) / other);
      default: return false;
    }
  }

  // A clamp gives the same wherever the elements have been moved.
  bool clamp(Op op, Expr limit) {
    if (!limit.is_constant() || std::isnan(*limit.as_double())) return false;
    const auto value = static_cast<float>(*limit.as_double());
    for (float* end : {&epilogue_.low, &epilogue_.high})
      *end = op == Op::min ? std::min(*end, value) : std::max(*end, value);
    return is_clamped_ = true;
  }

  // Trained values can't be judged. One for each column is taken for a layer's own, and a lone one may be a
  // trick such as rounding.
  bool shift(Expr amount) {
    const auto [values, lineage] = per_column(amount);
    if (values.empty() || (lineage.is_trained() ? amount->index_mask == 0 : swamps_sums(values)))
      return false;
    std::vector<float> total = epilogue_.bias;
    total.resize(values.size(), 0);
    std::transform(values.begin(), values.end(), total.begin(), total.begin(), std::plus{});
    // Adding a constant and taking it away again is a way to round.
    const Lineage joined = epilogue_.lineage.with(lineage).then("shift");
    if (!joined.is_trained() && largest(total) * harmless_ratio < largest(epilogue_.bias)) return false;
    epilogue_.lineage = joined;
    epilogue_.bias = std::move(total);
    return true;
  }

  // A sum starts from its bias, so each term is rounded to the bias's precision.
  bool swamps_sums(const std::vector<float>& bias) {
    for (std::size_t column = 0; column < bias.size(); ++column) {
      const float size = std::abs(bias[column]) / harmless_ratio;
      const float factor = epilogue_.scale.empty() ? 1 : std::abs(epilogue_.scale[column]);
      if (!(size <= 1 || size <= factor * weight_sum(column))) return true;
    }
    return false;
  }

  // How large a column's sum can be for data up to 1. It is 0 where that isn't known.
  float weight_sum(std::size_t column) {
    const Map right = parts_.staged(parts_.right, joined(parts_.columns, parts_.batch, parts_.depth));
    if (!folds_as_weights(right) || reads_trained(right.value) || epilogue_.lineage.is_trained()) return 0;
    if (!weight_sums_) {
      const Reduce sum{new_buffer(Role::temporary, DType::float32, columns_, ""), columns_,
                       parts_.shape_of(joined(parts_.batch, parts_.depth, {})), Combine::sum,
                       abs(right.value)};
      weight_sums_ = fold({Step{sum}}, {sum.output})[0];
    }
    return weight_sums_->at<float>(static_cast<std::int64_t>(column)) /
           static_cast<float>(typical(parts_.shape_of(parts_.batch)));
  }

  bool scale(Expr factor) {
    const auto [values, lineage] = per_column(factor);
    if (values.empty() || (lineage.is_trained() && factor->index_mask == 0 && !has_bytes_)) return false;
    const Lineage joined = epilogue_.lineage.with(lineage).then("scale");
    std::vector<float> total = values;
    std::transform(epilogue_.scale.begin(), epilogue_.scale.end(), values.begin(), total.begin(),
                   std::multiplies{});
    // Training leaves tiny scales on the channels that it has given up.
    const float least = joined.is_trained() ? 0 : 1 / largest_scale;
    const auto is_moderate = [&](float v) {
      return v == 0 || (std::abs(v) < largest_scale && std::abs(v) > least);
    };
    if (!std::all_of(total.begin(), total.end(), is_moderate)) return false;
    epilogue_.scale = std::move(total);
    epilogue_.lineage = joined;
    std::transform(epilogue_.bias.begin(), epilogue_.bias.end(), values.begin(), epilogue_.bias.begin(),
                   std::multiplies{});
    return true;
  }

  // Empty unless the value is a constant per column, and can still be applied before the clamp.
  std::pair<std::vector<float>, Lineage> per_column(Expr value) const {
    Substitution renumbering;
    std::uint64_t column_mask = 0;
    for (std::size_t axis = 0; axis < columns_.size(); ++axis) {
      const Expr position = column_index_[axis];
      if (position.op() != Op::index || position.operand(0) != columns_[axis]) continue;
      renumbering.emplace(position, index(axis, columns_[axis]));
      column_mask |= position->index_mask;
    }
    if (is_clamped_ || (value->index_mask & ~column_mask) != 0 || !static_shape(columns_) || !is_fixed(value))
      return {};
    const TensorData& table = *tabulate(columns_, substitute(value, renumbering), "")->data;
    std::vector<float> values;
    for (std::int64_t column = 0; column < table.size(); ++column) values.push_back(table.at<float>(column));
    return {values, table.lineage()};
  }

  const Contraction& parts_;
  bool has_bytes_;  ///< Only then is a divisor taken in, as its reciprocal.
  Shape columns_;
  Index column_index_;  ///< The column's index in terms of those of the Map at hand.
  std::optional<TensorData> weight_sums_;
  bool is_clamped_ = false;
  Epilogue epilogue_;
};

}  // namespace

Epilogue absorb_epilogue(const StepOrder& order, std::size_t position, const Contraction& parts,
                         bool has_bytes) {
  const Reduce& sum = *order[position].as<Reduce>();
  Absorber absorber(parts, has_bytes);
  for (const Buffer* source = sum.output; order.readers_of(source).size() == 1;) {
    Step& reader = order[order.readers_of(source)[0]];
    if (reader.as<Map>() == nullptr || !absorber.absorb_from(reader, source)) break;
    source = reader.as<Map>()->output;
  }
  return absorber.take();
}

}  // namespace onnx2cpp::codegen
