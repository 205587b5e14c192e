#include "codegen/schedule/operands.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "codegen/passes/axes.hpp"
#include "codegen/passes/passes.hpp"
#include "codegen/passes/views.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

// A product of bytes as one of floats has its scales in its weights.
const Buffer* widened_weights(const MatMul& product) {
  const Shape shape{product.right->data->size() / *product.columns.as_int(), product.columns};
  const Index at = indices(shape);
  return tabulate(
      shape, cast(DType::float32, load(product.right, {linearize(at, shape)})) * load(product.scale, {at[1]}),
      product.right->name);
}

// Only a chain has a kernel for bytes.
bool suits_byte_tiles(const MatMul& product, const Scheduling& scheduling) {
  return product.zero_point != nullptr && scheduling.options.gemm != Gemm::library &&
         product.rows == product.rows_per_matrix && cuda::has_packed_right(product) &&
         product.depth->high <= tuned::most_shared_bytes / 2 &&
         product.depth->high * product.columns->high <= tuned::most_chained_weights;
}

class Stager {
 public:
  Stager(const StepOrder& order, std::size_t position, const Scheduling& scheduling)
      : order_(order),
        position_(position),
        step_(order[position]),
        product_(*order[position].as<MatMul>()),
        chooser_(scheduling.chooser),
        is_on_cpu_(scheduling.device == Device::cpu) {}

  Step pad() {
    const View view = std::exchange(*product_.view, padded(*product_.view));
    const Shape shape = product_.view->image_shape();
    Index at = indices(shape);
    Expr inside = true;
    for (std::size_t axis = 0; axis < at.size(); ++axis) {
      at[axis] = at[axis] + view.image[axis].start - product_.view->image[axis].start;
      inside = inside && in_range(at[axis], view.image[axis].extent);
    }
    const Expr outside =
        product_.zero_point != nullptr ? load(product_.zero_point, {0}) : constant(DType::float32, 0);
    return staged(shape, masked(inside, reader(1)(at, view.image_shape()), outside));
  }

  Step write_out() {
    const Shape shape = product_.view ? product_.view->axes() : Shape{product_.rows, product_.depth};
    const Expr value = left_factor(product_, DType::float32,
                                   reader(typical(shape) / std::max(typical(product_.left->shape), 1.0)));
    if (product_.zero_point != nullptr) product_.right = widened_weights(product_);
    product_.view.reset();
    product_.zero_point = product_.scale = nullptr;
    return staged(shape, value);
  }

  /// The windows as rows of bytes.
  Step write_out_bytes() {
    const View view = *std::exchange(product_.view, std::nullopt);
    const ElementReader element = reader(typical(view.axes()) / std::max(typical(product_.left->shape), 1.0));
    return staged(view.axes(), masked(view.is_inside(), element(view.position(), view.image_shape()),
                                      load(product_.zero_point, {0})));
  }

  // Floats wouldn't hold its sums.
  Reduce as_reduction() const {
    Reduce sum{product_.output,
               product_.view ? product_.view->rows : Shape{product_.rows},
               product_.view ? product_.view->depth : Shape{product_.depth},
               Combine::sum,
               {}};
    Index at = indices(sum.shape);
    const Expr column = index(at.size(), product_.columns);
    sum.shape.push_back(product_.columns);
    const Index terms = indices(sum.reduced, sum.shape.size());
    at.insert(at.end(), terms.begin(), terms.end());
    sum.value =
        reindexed(left_factor(product_, DType::int32), at) *
        cast(DType::int32, load(product_.right, {linearize(terms, sum.reduced) * product_.columns + column}));
    return sum;
  }

 private:
  /// Reads the left buffer, or computes its elements where that is no dearer.
  ElementReader reader(double repeats) {
    const Buffer* left = product_.left;
    const Map* map = order_.map_behind(left);
    if (map == nullptr || reads_variable(map->value)) return stored(left);
    const std::size_t writer = order_.writers_of(left).front();
    if (order_.readers_of(left).size() > 1 || order_.loop_of(writer) != order_.loop_of(position_))
      repeats = INFINITY;
    // A copy moves each element once by itself, and then the windows move them in vectors.
    const auto is_transposed = [&](Expr node) {
      return !map->shape.empty() && stride_of(offset_of(node), indices(map->shape).back()) != Expr(1) &&
             node.uses_index(map->shape.size() - 1);
    };
    const bool keeps_copy = repeats >= tuned::least_reuse_for_copy &&
                            std::ranges::any_of(find_all(map->value, Op::load), is_transposed);
    // A product's tile is quantized while it is in the cache, and then bytes are copied.
    const bool narrows_product = is_on_cpu_ && product_.zero_point != nullptr &&
                                 std::ranges::any_of(find_all(map->value, Op::load), [&](Expr node) {
                                   const StepOrder::Positions& writers = order_.writers_of(node->buffer);
                                   return !writers.empty() &&
                                          order_[writers.front()].as<MatMul>() != nullptr &&
                                          product(node->buffer->shape) == product(map->shape);
                                 });
    if (!chooser_.decide(product_.output, Knob::inlines,
                         is_worth_repeating(map->value, repeats) && !keeps_copy && !narrows_product))
      return stored(left);
    nodes_ = order_[writer].nodes;
    return [map](const Index& at, const Shape& shape) {
      return reindexed(map->value, reshape_index(at, shape, map->shape));
    };
  }

  static ElementReader stored(const Buffer* buffer) {
    return [buffer](const Index& at, const Shape& shape) { return load(buffer, {linearize(at, shape)}); };
  }

  Step staged(const Shape& shape, Expr value) {
    product_.left = new_buffer(Role::temporary, value.type(), shape, product_.left->name);
    Step step{Map{product_.left, shape, value}, step_.nodes};
    credit_nodes(step, nodes_);
    split_divided_axes(step);
    return step;
  }

  const StepOrder& order_;
  std::size_t position_;
  const Step& step_;
  MatMul& product_;
  const Chooser& chooser_;
  bool is_on_cpu_;
  std::vector<std::string> nodes_;  ///< Of a Map that the new one takes in.
};

}  // namespace

void store_operands(Program& program, const Scheduling& scheduling) {
  bool has_forms = false;
  for_each_step(program.body, [&](const Step& step) {
    const auto* product = step.as<MatMul>();
    has_forms |= product != nullptr && (product->view || product->zero_point != nullptr);
  });
  if (!has_forms) return;
  const bool takes_any = scheduling.device == Device::cpu && scheduling.options.gemm != Gemm::library;
  const StepOrder order(program);
  Insertions maps;
  for (std::size_t position = 0; position < order.size(); ++position) {
    Step& step = order[position];
    const auto* product = step.as<MatMul>();
    if (product == nullptr || (!product->view && product->zero_point == nullptr)) continue;
    Stager stager(order, position, scheduling);
    if (takes_any && (product->zero_point != nullptr ||
                      scheduling.chooser.decide(product->output, Knob::in_place, true))) {
      if (product->view && std::ranges::any_of(product->view->image, &View::Coordinate::may_leave))
        maps[&step].push_back(stager.pad());
    } else if (suits_byte_tiles(*product, scheduling) && !order.loop_of(position) &&
               scheduling.chooser.decide(product->output, Knob::bytes, true)) {
      if (product->view) maps[&step].push_back(stager.write_out_bytes());
    } else if (product->output->type == DType::int32) {
      step.action = stager.as_reduction();
      split_divided_axes(step);
    } else {
      maps[&step].push_back(stager.write_out());
    }
  }
  insert_steps(program, std::move(maps));
  remove_copies(program);
}

}  // namespace onnx2cpp::codegen
