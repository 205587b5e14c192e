// Going backwards, finds where each Map would end up being evaluated, and so how often. Going forwards,
// substitutes those that are worth it.
#include <algorithm>
#include <bit>
#include <unordered_set>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/passes.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

constexpr std::size_t most_sites = 40;
constexpr std::size_t largest_inlined = 400;  // nodes; beyond, compilers slow down and registers spill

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
};

// Index arithmetic is free: it mostly leaves the inner loop. So are casts that only widen.
Cost cost_of(Expr value) {
  constexpr int slow_operation = 8;
  Cost cost;
  for (const Expr node : post_order({value})) {
    if (node.op() == Op::load) {
      cost.loads += node->buffer->data ? 0 : 1;
    } else if (node.op() == Op::cast) {
      cost.operations += is_float(node.operand(0).type()) && bit_width(node.type()) < 32 ? 2 : 0;
    } else if (node.op() == Op::div || node.op() == Op::pow || node.op() >= Op::sqrt) {
      cost.operations += slow_operation;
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
  explicit Planner(const StepOrder& order) : order_(order) {}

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
    demand.is_countless |= demand.sites.size() == most_sites;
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
        demands_[node->buffer].is_countless |= post_order(index).size() > largest_inlined;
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

  bool is_worth_inlining(const Map& map, std::size_t position) {
    if (map.output->role != Role::temporary || order_.is_read_whole(map.output)) return false;
    const Cost cost = cost_of(map.value);
    if (cost.loads <= 1 && cost.operations == 0) return true;
    const Demand& demand = demands_[map.output];
    if (demand.is_countless) return false;
    double repeats = 0;
    for (const Site& site : demand.sites) repeats += repeats_at(site, map, position);
    return repeats <= (cost.loads <= 1 && cost.operations <= 2 ? 2.2 : 1.1);
  }

  const StepOrder& order_;
  std::unordered_map<const Buffer*, Demand> demands_;
};

}  // namespace

void inline_maps(Program& program) {
  const StepOrder order(program);
  const std::unordered_set<const Buffer*> chosen = Planner(order).choose();
  std::unordered_map<const Buffer*, const Step*> inlined;
  for (std::size_t position = 0; position < order.size(); ++position) {
    Step& step = order[position];
    for (const Buffer* buffer : reads_of(step)) {
      if (const auto found = inlined.find(buffer); found != inlined.end())
        credit_nodes(step, found->second->nodes);
    }
    transform_expressions(step, [&](Expr value) {
      if (!value->reads_memory) return value;
      return rewrite(value, [&](Expr node) {
        const auto found = node.op() == Op::load ? inlined.find(node->buffer) : inlined.end();
        if (found == inlined.end()) return node;
        const Index at = index_of(node);
        return masked(node.operand(0), substitute_indices(found->second->as<Map>()->value, at),
                      Expr::from_bits(node.type(), 0));
      });
    });
    const auto* map = step.as<Map>();
    if (map != nullptr && chosen.contains(map->output) && step.nodes.size() <= largest_inlined &&
        post_order({map->value}).size() <= largest_inlined &&
        order.stays_current(map->value, position, map->output)) {
      inlined.emplace(map->output, &step);
    }
  }
  remove_dead_steps(program);
}

}  // namespace onnx2cpp::codegen
