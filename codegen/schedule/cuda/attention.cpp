// An attention is known by what it computes, whichever operators spell it: the Maps behind a product's left
// side are substituted until it reads exp(x - max x) / sum, and those behind x until it reads another
// product.

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/passes/passes.hpp"
#include "codegen/schedule/cuda/kernel_plan.hpp"
#include "codegen/schedule/cuda/scheduler.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cuda {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

using enum Attention::Position;

/// One element of a sum of products.
struct Factors {
  Expr left;
  Expr right;
};

class Matcher {
 public:
  Matcher(const StepOrder& order, const Step& step) : order_(order), step_(step), nodes_(step.nodes) {}

  /// The Kernel that computes the step's result, and what it is.
  std::optional<std::pair<Step, Attention>> match() {
    if (!take_weighted_sum()) return std::nullopt;
    const Expr score = score_behind(weights_);
    if (!score.defined() || !take_score(score)) return std::nullopt;
    found_.query = cheapened(found_.query);
    all_.key = cheapened(all_.key);
    all_.value = cheapened(all_.value);
    const bool is_sound =
        !all_.key.uses_index(query_at) && !all_.value.uses_index(query_at) &&
        std::ranges::none_of(std::array{found_.query, all_.key, all_.score, all_.value}, reads_variable);
    if (!is_sound) return std::nullopt;
    const std::optional<Expr> cached = seam();
    if (cached) add_run(0, *cached);
    add_run(cached.value_or(0), found_.keys - cached.value_or(0));
    return std::pair{kernel(), found_};
  }

 private:
  Expr row() const {
    return index(matrix_at, found_.matrices) * found_.queries + index(query_at, found_.queries);
  }
  Expr key() const { return index(key_at, found_.keys); }

  static bool has_fit_extent(Expr extent) {
    return extent.is_constant() && extent->low > 0 && extent->low <= layout::AttentionTiles::widest;
  }

  const Step* writer_of(Expr node) const {
    if (node.op() != Op::load || node->buffer->role == Role::variable) return nullptr;
    const StepOrder::Positions& writers = order_.writers_of(node->buffer);
    return writers.size() == 1 ? &order_[writers[0]] : nullptr;
  }

  const Reduce* reduce_behind(Expr node, Combine combine) const {
    const Reduce* reduce = writer_of(node) != nullptr ? writer_of(node)->as<Reduce>() : nullptr;
    return reduce != nullptr && reduce->combine == combine && reduce->output->type == DType::float32 &&
                   node.operand(0).is(1)
               ? reduce
               : nullptr;
  }

  static Expr term_of(const Reduce& reduce, Expr offset, Expr term) {
    Index at = delinearize(offset, reduce.shape);
    for (const Expr position : delinearize(term, reduce.reduced)) at.push_back(position);
    return reindexed(reduce.value, at);
  }

  /// Substitutes the Maps behind those loads that are wanted.
  Expr substituted(Expr value, const std::function<bool(Expr load)>& is_wanted,
                   std::vector<std::string>& nodes) const {
    return rewrite(value, [&](Expr node) {
      const Map* map = writer_of(node) != nullptr ? writer_of(node)->as<Map>() : nullptr;
      if (map == nullptr || reads_variable(map->value) || !is_wanted(node)) return node;
      nodes.insert(nodes.begin(), writer_of(node)->nodes.begin(), writer_of(node)->nodes.end());
      return element_of(*map, node);
    });
  }

  /// Whether a sum of products is behind a load, by way of a few Maps.
  bool follows_product(const Buffer* buffer, int maps_left = 8) const {
    const Step* writer = writer_of(load(buffer, {0}));
    if (writer == nullptr || writer->as<Map>() == nullptr)
      return writer != nullptr && (writer->as<MatMul>() != nullptr || writer->as<Reduce>() != nullptr);
    return maps_left > 0 && std::ranges::any_of(reads_of(*writer), [&](const Buffer* source) {
             return follows_product(source, maps_left - 1);
           });
  }

  Expr expanded(Expr value) {
    for (Expr before; value != before && post_order({value}).size() <= tuned::largest_inlined_value;) {
      before = value;
      value = substituted(
          value, [&](Expr node) { return follows_product(node->buffer); }, nodes_);
    }
    return value;
  }

  /// Takes in copies, concatenations and rotations, so that a cache is read where it lies.
  Expr cheapened(Expr value) {
    for (;;) {
      std::vector<std::string> nodes = nodes_;
      const Expr next = substituted(
          value,
          [&](Expr node) {
            return std::ranges::none_of(post_order({writer_of(node)->as<Map>()->value}), [](Expr part) {
              return part.op() == Op::pow || part.op() >= Op::sqrt;
            });
          },
          nodes);
      if (next == value || find_all(next, Op::load).size() > tuned::most_attended_loads ||
          post_order({next}).size() > tuned::largest_inlined_value)
        return value;
      value = next;
      nodes_ = std::move(nodes);
    }
  }

  static Factors factors_of(const MatMul& product, Expr row, Expr term, Expr column) {
    const Expr right_row = floor_div(row, product.rows_per_matrix) * product.depth + term;
    return {load(product.left, {recombine(row * product.depth + term)}),
            load(product.right, {recombine(right_row * product.columns + column)})};
  }

  /// The right one uses the index of that position, and the left one doesn't.
  static std::optional<Factors> factors_of(Expr term, Attention::Position position) {
    if (!is_own_product(term) || term.operand(0).uses_index(position) == term.operand(1).uses_index(position))
      return std::nullopt;
    const std::size_t right = term.operand(1).uses_index(position) ? 1 : 0;
    return Factors{term.operand(1 - right), term.operand(right)};
  }

  bool take_weighted_sum() {
    const auto* multiply = step_.as<MatMul>();
    const auto* sum = step_.as<Reduce>();
    std::optional<Factors> factors;
    if (multiply != nullptr && multiply->bias == nullptr && std::isinf(multiply->low) &&
        std::isinf(multiply->high) && multiply->zero_point == nullptr && has_fit_extent(multiply->columns)) {
      const std::optional<Expr> matrices = exact_quotient(multiply->rows, multiply->rows_per_matrix);
      if (!matrices) return false;
      found_ = {*matrices, multiply->rows_per_matrix, multiply->depth, 0, multiply->columns->low};
      factors = factors_of(*multiply, row(), key(), index(inner_at, found_.width));
    } else if (sum != nullptr && sum->combine == Combine::sum && sum->output->type == DType::float32 &&
               !sum->shape.empty() && has_fit_extent(sum->shape.back())) {
      found_ = {product({sum->shape.begin(), sum->shape.end() - 1}), 1, product(sum->reduced), 0,
                sum->shape.back()->low};
      factors =
          factors_of(term_of(*sum, row() * found_.width + index(inner_at, found_.width), key()), inner_at);
    }
    if (!factors || key().is_constant() || factors->left.type() != DType::float32) return false;
    weights_ = factors->left;
    all_.value = factors->right;
    return true;
  }

  /// The x of a softmax over the keys. Undefined if the weights are anything else.
  Expr score_behind(Expr weights) {
    const auto only = [&](Expr value, Combine combine) {
      std::vector<Expr> loads = find_all(value, Op::load);
      std::erase_if(loads, [&](Expr node) {
        const Reduce* reduce = reduce_behind(node, combine);
        return reduce == nullptr || node.uses_index(key_at) || product(reduce->reduced) != found_.keys;
      });
      return loads.size() == 1 ? loads[0] : Expr();
    };
    const auto term_behind = [&](Expr node) {
      return expanded(term_of(*writer_of(node)->as<Reduce>(), offset_of(node), key()));
    };
    weights = expanded(weights);
    const Expr peak = only(weights, Combine::max);
    const Expr total = only(weights, Combine::sum);
    if (!peak.defined() || !total.defined()) return {};
    const Expr score = term_behind(peak);
    const Expr power = term_behind(total);
    for (const layout::Blind blind :
         {layout::Blind::nan, layout::Blind::zero, layout::Blind::zero_for_any_nan}) {
      found_.blind = blind;
      if (power == power_of(score, peak) && weights == weight_of(power, total)) return score;
    }
    return {};
  }

  Expr power_of(Expr score, Expr peak) const {
    return exp(score - (found_.blind == layout::Blind::zero
                            ? max(peak, -double{std::numeric_limits<float>::max()})
                            : peak));
  }

  Expr weight_of(Expr power, Expr total) const {
    const Expr zero = constant(DType::float32, 0);
    const Expr reciprocal = constant(DType::float32, 1) / total;
    const Expr weight =
        power * (found_.blind == layout::Blind::zero ? select(total < 0.5, zero, reciprocal) : reciprocal);
    return found_.blind == layout::Blind::zero_for_any_nan ? select(is_nan(weight), zero, weight) : weight;
  }

  bool take_score(Expr score) {
    for (const Expr node : find_all(score, Op::load)) {
      const Step* writer = writer_of(node);
      const MatMul* multiply = writer != nullptr ? writer->as<MatMul>() : nullptr;
      const Reduce* sum = reduce_behind(node, Combine::sum);
      const Expr depth = multiply != nullptr ? multiply->depth
                         : sum != nullptr    ? product(sum->reduced)
                                             : Expr(0);
      if (!has_fit_extent(depth) || !node.operand(0).is(1) || node.type() != DType::float32) continue;
      const Expr term = index(inner_at, depth);
      const Index at =
          multiply != nullptr ? delinearize(offset_of(node), {multiply->rows, multiply->columns}) : Index();
      std::optional<Factors> factors = multiply != nullptr
                                           ? factors_of(*multiply, at[0], term, at[1])
                                           : factors_of(term_of(*sum, offset_of(node), term), key_at);
      if (factors && factors->left.uses_index(key_at)) std::swap(factors->left, factors->right);
      if (!factors || factors->left.uses_index(key_at) || factors->right.uses_index(query_at)) continue;
      found_.depth = depth->low;
      found_.query = factors->left;
      all_.key = factors->right;
      Expr finished = found_.product = load(new_buffer(Role::temporary, DType::float32, {}, "product"), {0});
      if (multiply != nullptr && multiply->bias != nullptr)
        finished = finished + load(multiply->bias, {at[1]});
      if (multiply != nullptr && !std::isinf(multiply->low)) finished = max(finished, double{multiply->low});
      if (multiply != nullptr && !std::isinf(multiply->high))
        finished = min(finished, double{multiply->high});
      all_.score = cheapened(rewrite(score, [&](Expr part) { return part == node ? finished : part; }));
      nodes_.insert(nodes_.begin(), writer->nodes.begin(), writer->nodes.end());
      return true;
    }
    return false;
  }

  Step kernel() const {
    const Expr rows = found_.matrices * found_.queries;
    const Expr keys = found_.keys;
    const Expr own = index(0, rows);
    const auto at = [&](Expr value, Expr key, Expr inner) {
      return reindexed(value, {floor_div(own, found_.queries), floor_mod(own, found_.queries), key, inner});
    };
    const Buffer* output = output_of(step_);
    Kernel kernel{rows, {}, {}, "an attention runs alone"};
    const auto local = [&](const Shape& shape) {
      return kernel.locals.emplace_back(new_buffer(Role::temporary, DType::float32, shape, output->name));
    };
    const Buffer* products = local({rows, keys});
    const Buffer* peaks = local({rows});
    const Buffer* powers = local({rows, keys});
    const Buffer* totals = local({rows});
    const Expr key = index(1, keys);
    const Expr term = index(2, found_.depth);
    const Expr score =
        substitute(at(all_.score, key, 0), {{found_.product, load(products, {own * keys + key})}});
    const Expr weight = weight_of(load(powers, {own * keys + index(2, keys)}), load(totals, {own}));
    kernel.stages = {{Reduce{products,
                             {rows, keys},
                             {found_.depth},
                             Combine::sum,
                             own_product(at(found_.query, 0, term), at(all_.key, key, term))}},
                     {Reduce{peaks, {rows}, {keys}, Combine::max, score}},
                     {Map{powers, powers->shape, power_of(score, load(peaks, {own}))}},
                     {Reduce{totals, {rows}, {keys}, Combine::sum, load(powers, {own * keys + key})}},
                     {Reduce{output,
                             {rows, found_.width},
                             {keys},
                             Combine::sum,
                             own_product(weight, at(all_.value, index(2, keys), index(1, found_.width)))}}};
    Step step{std::move(kernel)};
    credit_nodes(step, nodes_);
    return step;
  }

  /// Where a concatenation changes from one source of keys to the next, if one does.
  std::optional<Expr> seam() const {
    for (const Expr node : find_all(all_.key, Op::less_equal)) {
      if (node->index_mask != key()->index_mask || node->reads_memory) continue;
      const Expr margin = node.operand(1) - node.operand(0);
      const Expr stride = stride_of(margin, key()).value_or(0);
      const Expr found = stride.is(1) ? key() - margin : margin + key() + 1;
      if ((stride.is(1) || stride.is(-1)) && (found >= 0 && found <= found_.keys).is(1) && !found.is(0) &&
          found != found_.keys)
        return found;
    }
    return std::nullopt;
  }

  void add_run(Expr first, Expr count) {
    const auto moved = [&](Expr value) {
      return reindexed(value, {index(matrix_at, found_.matrices), index(query_at, found_.queries),
                               first + index(key_at, count)});
    };
    Attention::Run& run = found_.runs.emplace_back(
        Attention::Run{count, moved(all_.key), moved(all_.score), moved(all_.value)});
    const std::int64_t loads = found_.depth * std::ssize(find_all(run.key, Op::load)) +
                               found_.width * std::ssize(find_all(run.value, Op::load));
    run.batch = std::clamp<std::int64_t>(
        8 * tuned::most_attended_registers / std::max<std::int64_t>(loads, 1), 1, tuned::most_attended_keys);
  }

  const StepOrder& order_;
  const Step& step_;
  std::vector<std::string> nodes_;
  Attention found_;
  Attention::Run all_;
  Expr weights_;
};

}  // namespace

void find_attentions(Program& program, Scheduling& scheduling) {
  const StepOrder order(program);
  std::vector<std::pair<Step*, Step>> kernels;
  std::unordered_set<const Buffer*> shared;
  for (std::size_t position = 0; position < order.size(); ++position) {
    if (const auto* map = order[position].as<Map>();
        map != nullptr && order.readers_of(map->output).size() > 1)
      shared.insert(map->output);
    auto found = Matcher(order, order[position]).match();
    if (!found || !scheduling.chooser.decide(output_of(order[position]), Knob::attends, true)) continue;
    scheduling.attentions.emplace(output_of(order[position]), found->second);
    kernels.emplace_back(&order[position], std::move(found->first));
  }
  for (auto& [step, kernel] : kernels) *step = std::move(kernel);
  if (kernels.empty()) return;
  remove_dead_steps(program);
  absorb_maps(program, shared);
}

const Attention* attention_of(const Kernel& kernel, const Scheduling& scheduling) {
  const auto found = scheduling.attentions.find(output_of(kernel.stages.back()));
  return found != scheduling.attentions.end() ? &found->second : nullptr;
}

GpuKernel plan_attention(const Kernel& kernel, const Scheduling& scheduling, int region_threads) {
  const Attention& attention = *attention_of(kernel, scheduling);
  GpuKernel plan{.form = Form::attention,
                 .rows = kernel.rows,
                 .stages = kernel.stages,
                 .subject = output_of(kernel.stages.back()),
                 .tile_rows = layout::AttentionTiles::queries,
                 .allows_half = scheduling.options.precision == Precision::fp16,
                 .attention = attention};
  for (const Buffer* local : kernel.locals) plan.locals[local];
  plan.shared_bytes =
      layout::AttentionTiles(static_cast<int>(attention.depth), static_cast<int>(attention.width)).bytes();
  plan.threads =
      region_threads != 0
          ? region_threads
          : static_cast<int>(scheduling.chooser.choose(plan.subject, Knob::threads, tuned::usual_threads,
                                                       {tuned::usual_threads, tuned::wide_threads}));
  GpuKernel by_rows = plan;
  by_rows.tile_rows = 1;
  const Expr is_small =
      attention.queries < tuned::fewest_tile_queries ||
      kernel.rows * ceil_div(attention.keys, 64) <= tuned::most_row_chunks * scheduling.target.gpu.blocks();
  if (const auto known = likely(cast(DType::int64, is_small)))
    return scheduling.chooser.decide(plan.subject, Knob::small_variant, *known != 0) ? by_rows : plan;
  plan.small = std::make_shared<GpuKernel>(std::move(by_rows));
  plan.is_small = is_small;
  return plan;
}

}  // namespace onnx2cpp::codegen::cuda
