#include "codegen/passes/quantized_filters.hpp"

#include <cmath>

#include "codegen/passes/bytes.hpp"
#include "codegen/passes/epilogue.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/interpreter.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

// A float holds every partial sum of so many products of bytes. So a back end may as well sum integers.
constexpr double most_exact_terms = 512;

class FilterBuilder {
 public:
  FilterBuilder(const StepOrder& order, std::size_t position, Contraction parts)
      : order_(order),
        step_(order[position]),
        sum_(*step_.as<Reduce>()),
        parts_(std::move(parts)),
        epilogue_(absorb_epilogue(order, position, parts_, true)) {}

  std::vector<Step> build() {
    const Buffer* output = sum_.output;
    sum_.output = new_buffer(Role::temporary, DType::float32, sum_.shape, output->name);
    Expr result = load(sum_.output, indices(sum_.shape));
    const Expr bias =
        epilogue_.bias.empty() ? Expr() : per_channel(epilogue_.bias, epilogue_.lineage.then("bias"));
    if (const Expr scale = take_whole_numbers(); scale.defined()) {
      result = bias.defined() ? apply(Op::fma, {result, scale, bias}) : result * scale;
    } else {
      take_scale();
      if (bias.defined()) result = result + bias;
    }
    if (epilogue_.low != -INFINITY) result = max(result, double{epilogue_.low});
    if (epilogue_.high != INFINITY) result = min(result, double{epilogue_.high});
    steps_.push_back({sum_, step_.nodes});
    steps_.push_back({Map{output, sum_.shape, result}, epilogue_.nodes});
    return std::move(steps_);
  }

 private:
  Expr per_channel(const std::vector<float>& values, const Lineage& lineage) const {
    const TensorData data =
        TensorData::of(DType::float32, *static_shape(parts_.shape_of(parts_.columns)), values);
    return load(new_constant(data.descended_from(lineage), sum_.output->name),
                parts_.index_of(parts_.columns));
  }

  void take_scale() {
    if (epilogue_.scale.empty()) return;
    const Axes axes = joined(parts_.columns, parts_.depth, {});
    const Map weights =
        parts_.staged(parts_.right * per_channel(epilogue_.scale, epilogue_.lineage.then("scale")), axes);
    sum_.value = parts_.left *
                 load(tabulate(weights.shape, weights.value, weights.output->name), parts_.index_of(axes));
  }

  /// Gives what the sum must then be multiplied by; nothing where the sum stays as it is.
  Expr take_whole_numbers() {
    const Expr left = parts_.left;
    const Map right = parts_.staged_right();
    if (left.op() != Op::load || index_of(left).size() != left->buffer->shape.size() ||
        !folds_as_weights(right) || typical(sum_.reduced) > most_exact_terms)
      return {};
    const Shape& shape = left->buffer->shape;
    const std::optional<Quantized> image = quantized_form(load(left->buffer, indices(shape)), order_);
    const TensorData matrix = fold({Step{right}}, {right.output})[0];
    const std::optional<ByteWeights> weights =
        byte_weights(matrix, *product(parts_.shape_of(parts_.columns)).as_int());
    if (!image || !weights) return {};

    const Map centered =
        new_map(shape, cast(DType::float32, image->stored) - cast(DType::float32, image->zero_point));
    steps_.push_back({centered, step_.nodes});
    const std::vector<float> counts(weights->counts.begin(), weights->counts.end());
    const Buffer* whole = new_constant(TensorData::of(DType::float32, *static_shape(right.shape), counts)
                                           .descended_from(matrix.lineage().then("counts")),
                                       right.output->name);
    sum_.value = load(centered.output, index_of(left), left.operand(0)) *
                 load(whole, parts_.index_of(joined(parts_.depth, parts_.columns, {})));
    const TensorData& left_scale = *tabulate({}, image->scale, "")->data;
    return per_channel(joint_scales(weights->steps, left_scale.at<float>(0), epilogue_.scale),
                       matrix.lineage().with(left_scale.lineage()).with(epilogue_.lineage).then("scale"));
  }

  const StepOrder& order_;
  const Step& step_;
  Reduce sum_;
  const Contraction parts_;
  const Epilogue epilogue_;
  std::vector<Step> steps_;
};

}  // namespace

std::vector<Step> quantized_filter(const StepOrder& order, std::size_t position) {
  const auto* given = order[position].as<Reduce>();
  if (given == nullptr || given->combine != Combine::sum || given->value.op() != Op::mul ||
      given->value.type() != DType::float32)
    return {};
  Contraction parts(*given, given->value.operand(0), given->value.operand(1));
  if (!is_fixed(parts.right) || !parts.right->reads_memory || parts.batch.size() != 1 ||
      !parts.columns.empty() || !quantized_form(parts.left, order))
    return {};
  std::swap(parts.batch, parts.columns);
  return FilterBuilder(order, position, std::move(parts)).build();
}

}  // namespace onnx2cpp::codegen
