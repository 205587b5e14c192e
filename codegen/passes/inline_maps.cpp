// Going backwards, finds where each Map would end up being evaluated, and so how often. Going forwards,
// substitutes those that are worth it.
#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <unordered_set>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/passes.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

constexpr std::size_t most_credited = 1000;

// A stored step's read of a buffer, with the Maps between them inlined.
struct Site {
  std::size_t reader;
  Index index;
  bool is_masked;
};

struct Demand {
  std::vector<Site> sites;
  bool is_countless = false;
};

Shape domain_of(const Step& step) {
  if (const auto* map = step.as<Map>()) return map->shape;
  if (const auto* scatter = step.as<Scatter>()) return scatter->shape;
  const auto* reduce = step.as<Reduce>();
  if (reduce == nullptr) return {};
  Shape domain = reduce->shape;
  domain.insert(domain.end(), reduce->reduced.begin(), reduce->reduced.end());
  return domain;
}

struct Cost {
  int loads = 0;  ///< Of anything but constants.
  int operations = 0;

  double most_repeats() const {
    if (loads <= 1 && operations == 0) return INFINITY;
    return operations == 0 || (loads <= 1 && operations <= 2) ? tuned::most_cheap_repeats
                                                              : tuned::most_repeats;
  }
};

// Index arithmetic is free: it mostly leaves the inner loop. So are casts that only widen.
Cost cost_of(Expr value) {
  Cost cost;
  for (const Expr node : post_order({value})) {
    if (node.op() == Op::load) {
      cost.loads += node->buffer->data ? 0 : 1;
    } else if (node.op() == Op::cast) {
      cost.operations += is_float(node.operand(0).type()) && bit_width(node.type()) < 32 ? 2 : 0;
    } else if (node.op() == Op::div || node.op() == Op::pow || node.op() >= Op::sqrt) {
      cost.operations += tuned::slow_operation_cost;
    } else if (node.op() == Op::select) {
      cost.operations += node.operand(0)->reads_memory ? 1 : 0;
    } else if (node.op() > Op::select && (is_float(node.type()) || node->reads_memory)) {
      ++cost.operations;
    }
  }
  return cost;
}

class Planner {
 public:
  Planner(const StepOrder& order, const Chooser& chooser) : order_(order), chooser_(chooser) {}

  std::unordered_set<const Buffer*> choose() {
    std::unordered_set<const Buffer*> chosen;
    for (std::size_t position = order_.size(); position-- > 0;) {
      const auto* map = order_[position].as<Map>();
      if (map != nullptr && is_worth_inlining(*map, position)) {
        chosen.insert(map->output);
        pass_on(*map);
      } else {
        for (const Expr node : post_order(expressions_of(order_[position]))) {
          if (node.op() == Op::load) add(node->buffer, {position, index_of(node), !node.operand(0).is(1)});
        }
      }
      if (map != nullptr) demands_.erase(map->output);
    }
    return chosen;
  }

 private:
  void add(const Buffer* buffer, Site site) {
    if (buffer->role != Role::temporary) return;
    Demand& demand = demands_[buffer];
    const auto is_same = [&](const Site& other) {
      return other.reader == site.reader && other.index == site.index;
    };
    if (std::any_of(demand.sites.begin(), demand.sites.end(), is_same)) return;
    demand.is_countless |= demand.sites.size() == tuned::most_inlined_sites;
    if (!demand.is_countless) demand.sites.push_back(std::move(site));
  }

  void pass_on(const Map& map) {
    const Demand demand = demands_[map.output];
    for (const Expr node : find_all(map.value, Op::load)) {
      if (node->buffer->role != Role::temporary) continue;
      demands_[node->buffer].is_countless |= demand.is_countless;
      for (const Site& site : demand.sites) {
        Index index = index_of(node);
        for (Expr& part : index) part = substitute_indices(part, site.index);
        // A long chain of moves makes ever longer indices.
        demands_[node->buffer].is_countless |= post_order(index).size() > tuned::largest_inlined_value;
        if (!demands_[node->buffer].is_countless)
          add(node->buffer, {site.reader, std::move(index), site.is_masked || !node.operand(0).is(1)});
      }
    }
  }

  // How many times over the site evaluates the Map's elements.
  double repeats_at(const Site& site, const Map& map, std::size_t position) const {
    std::uint64_t used = 0;
    bool is_one_to_one = true;
    for (const Expr part : site.index) {
      used |= part->index_mask;
      is_one_to_one &= std::popcount(part->index_mask) <= 1 && !part->reads_memory &&
                       find_all(part, Op::floor_div).empty();
    }
    double distinct = 1;
    double broadcast = 1;
    const Shape domain = domain_of(order_[site.reader]);
    for (std::size_t axis = 0; axis < domain.size(); ++axis)
      ((used >> axis & 1) != 0 ? distinct : broadcast) *= typical(domain[axis]);
    const double share = distinct / std::max(typical(map.shape), 1.0);
    double repeats = broadcast * (site.is_masked && is_one_to_one ? std::min(share, 1.0) : share);
    for (auto loop = order_.loop_of(site.reader); loop != order_.loop_of(position) && loop;
         loop = order_.loop_of(*loop)) {
      repeats *= typical(order_[*loop].as<Loop>()->trips);
    }
    return repeats;
  }

  // A reduction along a concatenation would choose a source for every term.
  bool sums_over_seam(const Site& site, const Map& map) const {
    const auto* reduce = order_[site.reader].as<Reduce>();
    if (reduce == nullptr || map.value.op() != Op::select || map.value.operand(0)->reads_memory) return false;
    return substitute_indices(map.value.operand(0), site.index)->index_mask >> reduce->shape.size() != 0;
  }

  bool is_worth_inlining(const Map& map, std::size_t position) {
    if (map.output->role != Role::temporary || order_.is_read_whole(map.output)) return false;
    const Cost cost = cost_of(map.value);
    if (std::isinf(cost.most_repeats())) return true;
    const Demand& demand = demands_[map.output];
    if (demand.is_countless) return false;
    // A strided stencil repeats no work of the one before it, but would hold a copy of its code for each tap.
    if (cost.loads >= tuned::fewest_stencil_loads && demand.sites.size() > 2) return false;
    if (cost.loads > 1 &&
        std::ranges::any_of(demand.sites, [&](const Site& site) { return sums_over_seam(site, map); }))
      return false;
    double repeats = 0;
    for (const Site& site : demand.sites) repeats += repeats_at(site, map, position);
    return repeats <= tuned::most_searched_repeats &&
           chooser_.decide(map.output, Knob::inlines, repeats <= cost.most_repeats());
  }

  const StepOrder& order_;
  const Chooser& chooser_;
  std::unordered_map<const Buffer*, Demand> demands_;
};

class Substituter {
 public:
  /// Substitutes the Maps that have been adopted into a step.
  void expand(Step& step) {
    Expansion& expansion = expansions_[&step];
    for (const Expr node : post_order(expressions_of(step))) {
      const Step* source = source_of(node);
      expansion.size += source != nullptr ? expansions_.at(source).size : 1;
      if (source != nullptr) expansion.sources.push_back(source);
    }
    if (expansion.sources.empty()) return;
    transform_expressions(
        step, [&](Expr value) { return rewrite(value, [&](Expr node) { return value_of(node); }); });
  }

  /// Lets later steps take the Map's value, unless it has grown too large.
  bool adopt(const Step& step) {
    const Map& map = *step.as<Map>();
    std::size_t& size = expansions_.at(&step).size;
    if (size > tuned::largest_inlined_value) size = post_order({map.value}).size();
    if (size > tuned::largest_inlined_value) return false;
    adopted_.emplace(map.output, &step);
    return true;
  }

  bool is_adopted(const Buffer* buffer) const { return adopted_.contains(buffer); }

  /// Lists the nodes of all that went into a step which stays.
  void credit(Step& step) const {
    std::map<std::uint32_t, const Step*> sources;
    for (std::vector<const Step*> pending{&step}; !pending.empty() && sources.size() < most_credited;) {
      const Step* next = pending.back();
      pending.pop_back();
      for (const Step* source : expansions_.at(next).sources) {
        if (sources.emplace(source->as<Map>()->output->id, source).second) pending.push_back(source);
      }
    }
    std::vector<std::string> nodes;
    for (const auto& [id, source] : sources)
      nodes.insert(nodes.end(), source->nodes.begin(), source->nodes.end());
    credit_nodes(step, nodes);
  }

 private:
  struct Expansion {
    std::size_t size = 0;  ///< No fewer than the nodes of its expressions.
    std::vector<const Step*> sources;
  };

  const Step* source_of(Expr node) const {
    const auto found = node.op() == Op::load ? adopted_.find(node->buffer) : adopted_.end();
    return found == adopted_.end() ? nullptr : found->second;
  }

  Expr value_of(Expr node) const {
    const Step* source = source_of(node);
    if (source == nullptr) return node;
    const Map& map = *source->as<Map>();
    const Index at = index_of(node);
    return masked(node.operand(0), at == indices(map.shape) ? map.value : substitute_indices(map.value, at),
                  Expr::from_bits(node.type(), 0));
  }

  std::unordered_map<const Buffer*, const Step*> adopted_;
  std::unordered_map<const Step*, Expansion> expansions_;
};

}  // namespace

bool is_worth_repeating(Expr value, double repeats) { return repeats <= cost_of(value).most_repeats(); }

void inline_maps(Program& program, const Chooser& chooser) {
  const StepOrder order(program);
  const std::unordered_set<const Buffer*> chosen = Planner(order, chooser).choose();
  Substituter substituter;
  for (std::size_t position = 0; position < order.size(); ++position) {
    Step& step = order[position];
    substituter.expand(step);
    const auto* map = step.as<Map>();
    const bool may_move = map != nullptr && chosen.contains(map->output) &&
                          order.stays_current(map->value, position, map->output);
    if (!may_move || !substituter.adopt(step)) substituter.credit(step);
  }
  // The steps that were adopted are dead, and their long values would only be walked again.
  for (std::size_t position = 0; position < order.size(); ++position) {
    auto* map = order[position].as<Map>();
    if (map != nullptr && substituter.is_adopted(map->output))
      map->value = Expr::from_bits(map->value.type(), 0);
  }
  remove_dead_steps(program);
}

}  // namespace onnx2cpp::codegen
