// Each step joins the latest group that it depends on, if together they make a row chain. Earlier groups that
// it reads from, and that nothing has needed meanwhile, come along.
#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/schedule/fusion.hpp"
#include "rmodel/ir/index_math.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

struct Group {
  std::vector<const Step*> steps;  ///< Empty once it has been merged into a later group.
  Expr rows;                       ///< Undefined while it is one step that would take any.
  std::size_t first_dependent = SIZE_MAX;
  std::string refusal;
};

bool computes(const Step& step) { return !writes_of(step).empty(); }

class Fuser {
 public:
  Fuser(const StepOrder& order, const Scheduling& scheduling, const Loners& loners)
      : order_(order), chooser_(scheduling.chooser), chains_(scheduling.device, loners) {}

  /// Groups steps between which there is no control flow.
  void add(const Step& step) {
    const std::set<std::size_t> needed = dependencies_of(step);
    const bool has_joined = !needed.empty() && try_join(*needed.rbegin(), {&step}, false);
    if (!has_joined) groups_.push_back({{&step}, required_rows(step)});
    const std::size_t home = has_joined ? *needed.rbegin() : groups_.size() - 1;
    note_accesses(step, home);
    for (auto other = needed.rbegin(); other != needed.rend(); ++other) {
      if (*other == home) continue;
      Group& earlier = groups_[*other];
      if (has_joined && earlier.first_dependent >= home && try_join(home, earlier.steps, true)) {
        for (const Step* moved : std::exchange(earlier.steps, {})) note_accesses(*moved, home);
        groups_[home].first_dependent =
            std::min(groups_[home].first_dependent,
                     earlier.first_dependent == home ? home + 1 : earlier.first_dependent);
      } else {
        earlier.first_dependent = std::min(earlier.first_dependent, home);
      }
    }
  }

  void flush(std::vector<Step>& steps) {
    for (const Group& group : groups_) {
      if (!group.steps.empty()) steps.push_back(kernel_of(group));
    }
    groups_.clear();
    accesses_.clear();
  }

 private:
  struct Access {
    std::optional<std::size_t> writer;
    std::set<std::size_t> readers;  ///< Of a variable.
  };

  std::set<std::size_t> dependencies_of(const Step& step) {
    std::set<std::size_t> needed;
    for (const Buffer* buffer : reads_of(step)) {
      if (const auto writer = accesses_[buffer].writer) needed.insert(*writer);
    }
    for (const Buffer* buffer : writes_of(step)) {
      const Access& access = accesses_[buffer];
      if (access.writer) needed.insert(*access.writer);
      needed.insert(access.readers.begin(), access.readers.end());
    }
    std::erase_if(needed, [&](std::size_t group) { return groups_[group].steps.empty(); });
    return needed;
  }

  void note_accesses(const Step& step, std::size_t group) {
    for (const Buffer* buffer : reads_of(step)) {
      if (buffer->role == Role::variable) accesses_[buffer].readers.insert(group);
    }
    for (const Buffer* buffer : writes_of(step))
      accesses_[buffer].writer = std::max(accesses_[buffer].writer.value_or(0), group);
  }

  // A MatMul's rows are given. So are those of the step that stages its left side, or the two couldn't fuse.
  Expr required_rows(const Step& step) const {
    if (const auto* multiply = step.as<MatMul>()) return multiply->rows;
    for (const Buffer* buffer : writes_of(step)) {
      for (const std::size_t reader : order_.readers_of(buffer)) {
        const auto* multiply = order_[reader].as<MatMul>();
        if (multiply != nullptr && multiply->left == buffer && !multiply->view &&
            has_rows(step, multiply->rows))
          return multiply->rows;
      }
    }
    return {};
  }

  // The most rows come first: they make the smallest tiles and the most parallel work.
  std::vector<Expr> row_choices(const std::vector<const Step*>& steps) const {
    for (const Step* step : steps) {
      if (const Expr rows = required_rows(*step); rows.defined()) {
        const bool is_shared = std::all_of(steps.begin(), steps.end(), [&](const Step* other) {
          const Expr wanted = required_rows(*other);
          return !wanted.defined() || wanted == rows;
        });
        return is_shared ? std::vector{rows} : std::vector<Expr>{};
      }
    }
    std::vector<Expr> choices;
    Shape leading = shape_of(*steps.back()) != nullptr ? *shape_of(*steps.back()) : Shape{};
    for (; !leading.empty(); leading.pop_back()) choices.push_back(product(leading));
    choices.emplace_back(1);
    return choices;
  }

  bool try_join(std::size_t index, const std::vector<const Step*>& added, bool in_front) {
    Group& group = groups_[index];
    std::vector<const Step*> steps = group.steps;
    steps.insert(in_front ? steps.begin() : steps.end(), added.begin(), added.end());
    std::string refusal = "the next product has other rows";
    Expr chosen;
    bool pays = false;
    for (const Expr rows : row_choices(steps)) {
      refusal = chains_.obstacle(steps, rows);
      if (!refusal.empty()) continue;
      refusal = chains_.drawback(steps, rows);
      pays = refusal.empty();
      if (pays || !chosen.defined()) chosen = rows;
      if (pays) break;
    }
    if (chosen.defined() && chooser_.decide(output_of(*added.back()), Knob::fuses, pays, in_front ? 1 : 0)) {
      group.steps = std::move(steps);
      group.rows = chosen;
      return true;
    }
    if (!in_front && group.refusal.empty()) group.refusal = pays ? "the schedule file says so" : refusal;
    return false;
  }

  Step kernel_of(const Group& group) const {
    if (group.steps[0]->as<Kernel>() != nullptr) return *group.steps[0];
    const bool is_free = group.steps.size() == 1 && group.steps[0]->as<MatMul>() == nullptr;
    Kernel kernel{.rows = is_free ? Expr(1) : group.rows, .refusal = group.refusal};
    const auto is_inside = [&](std::size_t reader) {
      return std::find(group.steps.begin(), group.steps.end(), &order_[reader]) != group.steps.end();
    };
    for (const Step* step : group.steps) {
      kernel.stages.push_back(with_rows(*step, kernel.rows).value());
      const Buffer* output = writes_of(*step)[0];
      const StepOrder::Positions& readers = order_.readers_of(output);
      if (group.steps.size() > 1 && output->role == Role::temporary &&
          std::all_of(readers.begin(), readers.end(), is_inside)) {
        kernel.locals.push_back(output);
      }
    }
    Step result{std::move(kernel)};
    std::vector<std::string> nodes;
    for (const Step* step : group.steps) nodes.insert(nodes.end(), step->nodes.begin(), step->nodes.end());
    credit_nodes(result, nodes);
    return result;
  }

  const StepOrder& order_;
  const Chooser& chooser_;
  RowChains chains_;
  std::vector<Group> groups_;
  std::unordered_map<const Buffer*, Access> accesses_;
};

Block fused(const Block& block, const StepOrder& order, const Scheduling& scheduling, const Loners& loners) {
  Block result{block.checks, {}};
  Fuser fuser(order, scheduling, loners);
  for (const Step& step : block.steps) {
    if (computes(step)) {
      fuser.add(step);
      continue;
    }
    fuser.flush(result.steps);
    Step& control = result.steps.emplace_back(step);
    const std::vector<const Block*> inner = blocks_of(step);
    for (std::size_t next = 0; next < inner.size(); ++next)
      *blocks_of(control)[next] = fused(*inner[next], order, scheduling, loners);
  }
  fuser.flush(result.steps);
  return result;
}

}  // namespace

void fuse_rows(Program& program, const Scheduling& scheduling, const Loners& loners) {
  program.body = fused(program.body, StepOrder(program), scheduling, loners);
}

}  // namespace onnx2cpp::codegen
