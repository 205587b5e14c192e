#include <algorithm>
#include <cmath>
#include <optional>

#include "codegen/passes/bytes.hpp"
#include "codegen/passes/contraction.hpp"
#include "codegen/passes/epilogue.hpp"
#include "codegen/passes/passes.hpp"
#include "codegen/passes/quantized_filters.hpp"
#include "codegen/passes/views.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/interpreter.hpp"
#include "rmodel/ir/traverse.hpp"
#include "runtime/cpu/layout.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

using onnx2cpp_runtime::layout::bytes_per_word;

// Deeper sums of bytes could wrap, which a sum of floats doesn't.
constexpr double deepest_byte_sum = 1 << 16;

// Unlike a dot product or a depthwise convolution, it has a matrix on one side.
bool is_matrix_product(const Contraction& parts) {
  return !parts.columns.empty() ||
         (parts.batch.empty() && is_fixed(parts.right) && parts.right->reads_memory);
}

// Otherwise a plain reduction, with the depth or the batch in the lanes, does as well and stages nothing.
bool pays(const Contraction& parts) {
  const double width = typical(parts.shape_of(parts.columns));
  if (!is_fixed(parts.right))
    return std::min(width, typical(parts.shape_of(parts.rows))) >= tuned::fewest_product_columns;
  return width >= tuned::fewest_product_columns ||
         (width >= 2 && parts.batch.empty() &&
          typical(parts.shape_of(parts.depth)) <= tuned::deepest_narrow_product);
}

// Windows that are read in place cost nothing to stage.
bool pays_in_place(const Contraction& parts, const StepOrder& order) {
  return is_fixed(parts.right) && parts.batch.empty() && typical(parts.shape_of(parts.columns)) >= 2 &&
         viewed_windows(parts, order, false);
}

std::optional<Contraction> as_contraction(const Step& step, const StepOrder& order, Gemm gemm) {
  const auto* sum = step.as<Reduce>();
  if (sum == nullptr || sum->combine != Combine::sum || sum->value.op() != Op::mul ||
      (sum->value.type() != DType::float32 && sum->value.type() != DType::int32)) {
    return std::nullopt;
  }
  Contraction first(*sum, sum->value.operand(0), sum->value.operand(1));
  Contraction second(*sum, sum->value.operand(1), sum->value.operand(0));
  // Weights go on the right; else whichever factor has the innermost axis.
  const auto merit = [](const Contraction& c) {
    return std::pair(is_fixed(c.right), c.columns.empty() ? 0 : c.columns.back() + 1);
  };
  if (merit(second) > merit(first)) std::swap(first, second);
  const bool is_wanted =
      gemm == Gemm::library ? is_matrix_product(first) : pays(first) || pays_in_place(first, order);
  return is_wanted ? std::optional(first) : std::nullopt;
}

// Turns one Reduce into the Maps of its factors, a MatMul, and a Map that puts its axes back.
class ProductBuilder {
 public:
  ProductBuilder(const StepOrder& order, std::size_t position, Contraction parts)
      : order_(order), position_(position), sum_(*order[position].as<Reduce>()), parts_(std::move(parts)) {
    const Expr rows_per_matrix = product(parts_.shape_of(parts_.rows));
    multiply_ = {.rows = product(parts_.shape_of(parts_.batch)) * rows_per_matrix,
                 .depth = product(sum_.reduced),
                 .columns = product(parts_.shape_of(parts_.columns)),
                 .rows_per_matrix = rows_per_matrix};
  }

  /// Empty if there is no MatMul for it.
  std::vector<Step> build() {
    if (!take_bytes()) {
      if (sum_.value.type() != DType::float32) return {};
      take_floats();
    }
    const Axes axes = joined(parts_.batch, parts_.rows, shifts_.empty() ? parts_.columns : Axes());
    Shape shape = parts_.shape_of(axes);
    if (!shifts_.empty()) shape.push_back(multiply_.columns);
    multiply_.output = new_buffer(Role::temporary, sum_.value.type(), shape, sum_.output->name);
    multiply_.bias =
        epilogue_.bias.empty() ? nullptr : per_column(epilogue_.bias, " bias", epilogue_.lineage);
    multiply_.low = epilogue_.low;
    multiply_.high = epilogue_.high;
    credit_nodes(steps_.emplace_back(Step{multiply_, epilogue_.nodes}), order_[position_].nodes);
    steps_.push_back({Map{sum_.output, sum_.shape, result_at(parts_.index_of(axes))}, {}});
    return std::move(steps_);
  }

 private:
  const Buffer* add(const Map& map) {
    steps_.push_back({map, order_[position_].nodes});
    return map.output;
  }

  const Buffer* per_column(const std::vector<float>& values, const char* suffix,
                           const Lineage& lineage) const {
    return new_constant(TensorData::of(DType::float32, *static_shape(parts_.shape_of(parts_.columns)), values)
                            .descended_from(lineage.then(suffix)),
                        sum_.output->name + suffix);
  }

  Expr result_at(Index at) const {
    if (group_scale_.defined()) return load(multiply_.output, at) * group_scale_;
    if (shifts_.empty()) return load(multiply_.output, at);
    const Expr column = linearize(parts_.index_of(parts_.columns), parts_.shape_of(parts_.columns));
    const Buffer* shifts = new_constant(TensorData::of(DType::int32, {std::ssize(shifts_)}, shifts_)
                                            .descended_from(multiply_.right->data->lineage().then("shifts")),
                                        "shifts");
    Index row_sum = at;
    row_sum.emplace_back(shifts_.size());
    at.push_back(column);
    return load(multiply_.output, at) + load(shifts, {column}) * load(multiply_.output, row_sum);
  }

  void take_floats() {
    epilogue_ = absorb_epilogue(order_, position_, parts_, false);
    if (!epilogue_.scale.empty())
      parts_.right = parts_.right * load(per_column(epilogue_.scale, " scale", epilogue_.lineage),
                                         parts_.index_of(parts_.columns));
    const std::optional<LeftSide> windows =
        is_fixed(parts_.right) ? viewed_windows(parts_, order_, false) : std::nullopt;
    if (windows) parts_.depth = windows->depth;
    multiply_.right = add(parts_.staged_right());
    multiply_.left = add(windows ? windows->image : parts_.staged_left());
    if (windows) multiply_.view = windows->view;
  }

  bool take_bytes() {
    const std::optional<std::int64_t> matrices = product(parts_.shape_of(parts_.batch)).as_int();
    if (!matrices || (!parts_.batch.empty() && sum_.value.type() != DType::float32) ||
        !is_fixed(parts_.right) || !multiply_.depth.is_constant() || multiply_.depth->low < bytes_per_word ||
        typical(multiply_.depth) > deepest_byte_sum)
      return false;
    const std::optional<Quantized> left = quantized_form(parts_.left, order_);
    const Map right = parts_.staged_right();
    if (!left || !folds_as_weights(right)) return false;
    const TensorData matrix = fold({Step{right}}, {right.output})[0];
    const std::optional<ByteWeights> weights = byte_weights(matrix, *multiply_.columns.as_int(), *matrices);
    if (!weights) return false;
    shifts_ = weights->shifts;
    if (!shifts_.empty()) multiply_.columns = multiply_.columns + 1;

    const std::int64_t run = *parts_.extents[parts_.inner_depth()].as_int();
    const std::int64_t padded_run = add_left_bytes(*left, run);
    multiply_.right = new_constant(
        padded_rows(weights->counts, run, padded_run).descended_from(matrix.lineage().then(padded_run)),
        right.output->name);
    multiply_.depth = floor_div(multiply_.right->shape[0], *matrices);
    multiply_.zero_point = is_fixed(left->zero_point) ? tabulate({}, left->zero_point, "zero point")
                                                      : add(new_map({}, left->zero_point));
    if (sum_.value.type() == DType::int32) return true;
    const TensorData& left_scale = *tabulate({}, left->scale, "")->data;
    const Lineage lineage = matrix.lineage().with(left_scale.lineage());
    if (parts_.batch.empty()) {
      epilogue_ = absorb_epilogue(order_, position_, parts_, true);
      multiply_.scale = per_column(joint_scales(weights->steps, left_scale.at<float>(0), epilogue_.scale),
                                   " scale", lineage.with(epilogue_.lineage));
      return true;
    }
    multiply_.scale = per_column(
        std::vector<float>(weights->steps.size() / static_cast<std::size_t>(*matrices), 1), " ones", {});
    const Axes axes = joined(parts_.batch, parts_.columns, {});
    const TensorData scales = TensorData::of(DType::float32, *static_shape(parts_.shape_of(axes)),
                                             joint_scales(weights->steps, left_scale.at<float>(0), {}));
    group_scale_ =
        load(new_constant(scales.descended_from(lineage.then("group scale")), sum_.output->name + " scale"),
             parts_.index_of(axes));
    return true;
  }

  // The depth must come in whole words, so its innermost axis may be lengthened. Gives that axis's extent.
  std::int64_t add_left_bytes(const Quantized& left, std::int64_t run) {
    const std::size_t inner = parts_.inner_depth();
    const std::int64_t whole_words = (run + bytes_per_word - 1) / bytes_per_word * bytes_per_word;
    Contraction padded = parts_;
    padded.extents[inner] = whole_words;
    const std::optional<LeftSide> windows = viewed_windows(padded, order_, true);
    if (const auto image = windows ? quantized_form(windows->image.value, order_) : std::nullopt) {
      multiply_.left = add(new_map(windows->image.shape, image->stored));
      multiply_.view = windows->view;
      return whole_words;
    }
    if (floor_mod(multiply_.depth, bytes_per_word).is(0)) padded.extents[inner] = run;
    const Expr term = index(inner, padded.extents[inner]);
    padded.left = masked(term < run, substitute(left.stored, {{index(inner, run), term}}), left.zero_point);
    multiply_.left = add(padded.staged_left());
    return *padded.extents[inner].as_int();
  }

  TensorData padded_rows(const std::vector<std::int8_t>& counts, std::int64_t run,
                         std::int64_t padded_run) const {
    const std::int64_t columns = *multiply_.columns.as_int();
    const std::int64_t runs = *(product(parts_.shape_of(parts_.batch)) * multiply_.depth).as_int() / run;
    std::vector<std::int8_t> padded(static_cast<std::size_t>(runs * padded_run * columns));
    for (std::int64_t next = 0; next < runs; ++next)
      std::copy_n(counts.begin() + next * run * columns, run * columns,
                  padded.begin() + next * padded_run * columns);
    return TensorData::of(DType::int8, {runs * padded_run, columns}, padded);
  }

  const StepOrder& order_;
  std::size_t position_;
  const Reduce& sum_;
  Contraction parts_;
  MatMul multiply_{};
  Epilogue epilogue_;
  std::vector<std::int32_t> shifts_;  ///< As in ByteWeights.
  Expr group_scale_;                  ///< A MatMul's own is the same for all its matrices.
  std::vector<Step> steps_;
};

}  // namespace

void find_matmuls(Program& program, Gemm gemm) {
  const StepOrder order(program);
  Insertions products;
  bool has_bytes = false;
  for (std::size_t position = 0; position < order.size(); ++position) {
    Step& step = order[position];
    const std::optional<Contraction> parts = as_contraction(step, order, gemm);
    std::vector<Step> steps =
        parts ? ProductBuilder(order, position, *parts).build() : quantized_filter(order, position);
    if (steps.empty()) continue;
    step = std::move(steps.back());
    steps.pop_back();
    has_bytes |= !parts || steps.back().as<MatMul>()->zero_point != nullptr;
    products.emplace(&step, std::move(steps));
  }
  insert_steps(program, std::move(products));
  // A product of bytes leaves their dequantization behind.
  if (has_bytes) remove_dead_steps(program);
}

}  // namespace onnx2cpp::codegen
