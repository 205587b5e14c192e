// Whether a schedule is legal. It plays the schedule through, and shares no reasoning with those that chose
// it.

#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>
#include <utility>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/schedule/footprint.hpp"
#include "codegen/schedule/schedule.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/support/fail.hpp"

namespace onnx2cpp::codegen {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

void verify_rows(const Kernel& kernel, bool has_bands) {
  if (kernel.stages.size() == 1) return;
  std::unordered_map<const Buffer*, Expr> widths;
  for (const Step& stage : kernel.stages) {
    const auto* product = stage.as<MatMul>();
    ensure(product != nullptr ? product->rows == kernel.rows
                              : shape_of(stage) != nullptr && shape_of(stage)->front() == kernel.rows,
           "the stages of a kernel have its rows");
    widths.emplace(output_of(stage), row_width(stage));
  }
  if (has_bands) return;
  for (const Step& stage : kernel.stages) {
    for (const Expr node : loads_of(stage)) {
      const auto width = widths.find(node->buffer);
      ensure(width == widths.end() || halo_of(node, kernel.rows, width->second).is_zero(),
             "a tile needs only its own rows");
    }
  }
}

/// Follows which buffer each slot holds.
class Arena {
 public:
  Arena(const MemoryPlan& plan, Device device)
      : plan_(plan),
        may_overwrite_(device == Device::cpu),
        holders_(plan.slot_bytes.size() + plan.elastic_bytes.size()) {}

  std::optional<std::size_t> slot_of(const Buffer* buffer) const {
    if (const auto slot = plan_.slot_of.find(buffer); slot != plan_.slot_of.end()) return slot->second;
    const auto slot = plan_.elastic_slot_of.find(buffer);
    return slot != plan_.elastic_slot_of.end() ? std::optional(plan_.slot_bytes.size() + slot->second)
                                               : std::nullopt;
  }

  /// A loop is played twice, but for those nested so deeply that this would take long.
  void play(const Block& block, int replays_left = 3) {
    for (const Step& step : block.steps) {
      const auto* kernel = step.as<Kernel>();
      ensure(kernel != nullptr || writes_of(step).empty(), "every computing step is in a kernel");
      if (kernel != nullptr) {
        play(*kernel);
        continue;
      }
      for (const Buffer* buffer : reads_of(step)) read(buffer);
      if (const auto* loop = step.as<Loop>()) {
        for (int turn = 0; turn < (replays_left > 0 ? 2 : 1); ++turn) play(loop->body, replays_left - 1);
      }
      if (const auto* branch = step.as<If>()) play(*branch, replays_left);
    }
  }

 private:
  void read(const Buffer* buffer) const {
    const std::optional<std::size_t> slot = slot_of(buffer);
    ensure(slot ? holders_[*slot] == buffer || !written_.contains(buffer)
                : plan_.output_parts.contains(buffer) || buffer->is_state ||
                      (buffer->role != Role::temporary && buffer->role != Role::variable),
           "a buffer has a slot, which still holds it when it is read");
  }

  void play(const Kernel& kernel) {
    std::map<std::size_t, const Buffer*> used;
    for (const Step& stage : kernel.stages) {
      for (const Buffer* buffer : reads_of(stage)) {
        if (!is_local(kernel, buffer)) read(buffer);
        if (const auto slot = slot_of(buffer)) used[*slot] = buffer;
      }
      for (const Buffer* buffer : writes_of(stage)) {
        const std::optional<std::size_t> slot = slot_of(buffer);
        ensure(slot || is_local(kernel, buffer) || is_port(buffer) || plan_.output_parts.contains(buffer),
               "every result has a place");
        if (!slot) continue;
        const Buffer* other = std::exchange(used[*slot], buffer);
        ensure(other == nullptr || other == buffer ||
                   (may_overwrite_ && stage.as<Map>() != nullptr && other->type == buffer->type),
               "only a Map on the CPU takes the slot of an operand");
        holders_[*slot] = buffer;
        written_.insert(buffer);
      }
    }
  }

  // Afterwards a slot holds what both sides leave in it, or a variable that one of them has written.
  void play(const If& branch, int replays_left) {
    const std::vector<const Buffer*> before = holders_;
    play(branch.then_block, replays_left);
    const std::vector<const Buffer*> first = std::exchange(holders_, before);
    play(branch.else_block, replays_left);
    for (std::size_t slot = 0; slot < before.size(); ++slot) {
      const auto is_result = [&](const Buffer* buffer) {
        return buffer != before[slot] && buffer != nullptr && buffer->role == Role::variable;
      };
      if (first[slot] != holders_[slot] && !is_result(holders_[slot]))
        holders_[slot] = is_result(first[slot]) ? first[slot] : nullptr;
    }
  }

  const MemoryPlan& plan_;
  bool may_overwrite_;
  std::vector<const Buffer*> holders_;
  std::unordered_set<const Buffer*> written_;
};

// In a tile, no stage reads what another has overwritten, or touches what one is using since the last
// barrier.
void verify_tile(const cuda::GpuKernel& plan) {
  const auto meet = [&](const Buffer* one, const Buffer* other) {
    if (!plan.locals.contains(one) || !plan.locals.contains(other)) return one == other;
    return plan.locals.at(one).overlaps(plan.locals.at(other));
  };
  std::vector<const Buffer*> intact;
  std::vector<const Buffer*> being_read;
  std::vector<const Buffer*> being_written;
  bool is_exchanging = false;
  bool has_parts = false;
  for (const std::size_t phase :
       plan.recurrence ? std::vector<std::size_t>{0, 1, 1, 2} : std::vector<std::size_t>{0}) {
    for (const auto& [kind, stage] : plan.phases.at(phase)) {
      if (kind == cuda::TileAction::Kind::barrier) being_read = being_written = {};
      is_exchanging = is_exchanging && kind != cuda::TileAction::Kind::barrier;
      has_parts = has_parts && kind != cuda::TileAction::Kind::barrier;
      if (kind != cuda::TileAction::Kind::run) continue;
      ensure(!has_parts || !plan.has_parts(stage), "a barrier comes before the slices' parts are reused");
      has_parts = has_parts || plan.has_parts(stage);
      const Buffer* output = output_of(plan.stages[stage]);
      const auto meets_output = [&](const Buffer* buffer) { return meet(buffer, output); };
      ensure(
          std::ranges::none_of(being_read, meets_output) && std::ranges::none_of(being_written, meets_output),
          "a barrier comes before a place is reused");
      for (const Buffer* buffer : reads_of(plan.stages[stage])) {
        ensure(std::ranges::count(being_written, buffer) == 0, "a barrier comes before a result is read");
        ensure(!plan.locals.contains(buffer) ||
                   (std::ranges::count(intact, buffer) != 0 && (buffer == output || !meets_output(buffer))),
               "shared memory still holds a local when it is read");
        being_read.push_back(buffer);
      }
      std::erase_if(intact, meets_output);
      intact.push_back(output);
      being_written.push_back(output);
      ensure(!is_exchanging, "a barrier follows each exchange");
      is_exchanging = plan.exchanges(stage);
      ensure(!is_exchanging || plan.tile_rows * row_width(plan.stages[stage])->high <= plan.team->words,
             "an exchange has room");
    }
  }
  ensure(being_written.empty(), "a tile ends with a barrier");
  for (const auto& [buffer, local] : plan.locals)
    ensure(local.offset + local.bytes <= plan.parts_offset, "a local is within the shared memory");
}

void verify_band(const cuda::GpuKernel& plan) {
  const auto& [shape, reaches] = *plan.band;
  ensure(exact_quotient(plan.rows, shape.step) &&
             shape.bytes(shape.step) <=
                 (plan.allows_half ? cuda::layout::most_asked_bytes : cuda::layout::most_block_bytes),
         "the lowest band fits a block");
  for (const auto& [buffer, local] : plan.locals) {
    for (const std::int64_t height : {std::int64_t{shape.step}, shape.highest(cuda::layout::most_band_bytes)})
      ensure(local.end_at(height) <= shape.bytes(height), "a halo is within the shared memory");
  }
  std::unordered_map<const Buffer*, cuda::Reach> computed;
  for (std::size_t stage = 0; stage < plan.stages.size(); ++stage) {
    const cuda::Reach reach = reaches.at(stage);
    const Buffer* output = output_of(plan.stages[stage]);
    const auto local = plan.locals.find(output);
    ensure(local != plan.locals.end()
               ? (reach.before + reach.after + 1) * local->second.bytes <= local->second.halo_bytes
               : reach.before == 0 && reach.after == 0,
           "a halo is computed only into shared memory, which has room for it");
    for (const cuda::Piece& piece : plan.pieces[stage]) {
      const std::int64_t strip = piece.elements.strip_rows();
      ensure(shape.step % strip == 0 && reach.before % strip == 0 && reach.after % strip == 0,
             "a stage has whole strips");
    }
    for (const Expr node : loads_of(plan.stages[stage])) {
      const auto source = computed.find(node->buffer);
      if (source == computed.end()) continue;
      ensure(plan.locals.contains(node->buffer), "a band reads no other's results");
      const Halo halo = halo_of_strips(node, plan.rows, plan.locals.at(node->buffer).width, shape.step);
      ensure(reach.before + halo.before->high <= source->second.before &&
                 reach.after + halo.after->high <= source->second.after,
             "the rows that a stage of a band needs exist");
    }
    computed.emplace(output, reach);
  }
}

void verify_plan(const cuda::GpuKernel& plan, int threads) {
  ensure(plan.threads == threads && threads % 32 == 0 && threads > 0 && threads <= 1024,
         "a plan has its launch's whole warps");
  ensure(plan.tile_rows > 0 &&
             plan.shared_bytes + plan.exchange_bytes * threads <= cuda::layout::most_tile_bytes,
         "a tile fits a block");
  for (const std::vector<cuda::Piece>& pieces : plan.pieces) {
    for (const cuda::Piece& piece : pieces)
      ensure(piece.lanes == threads || 32 % piece.lanes == 0, "an element has part of a warp, or the block");
  }
  if (plan.form == cuda::Form::tiles) verify_tile(plan);
  if (plan.band) verify_band(plan);
  if (plan.small != nullptr) verify_plan(*plan.small, threads);
}

// Each strand is some steps.
void verify_apart(const std::vector<std::vector<const Step*>>& strands, const Arena& arena) {
  // By slot, or else by buffer: the strands that use it, and whether any writes it.
  std::map<std::variant<std::size_t, const Buffer*>, std::pair<std::set<std::size_t>, bool>> uses;
  for (std::size_t strand = 0; strand < strands.size(); ++strand) {
    const auto note = [&](const Step& step) {
      for (const bool writes : {false, true}) {
        for (const Buffer* buffer : writes ? writes_of(step) : reads_of(step)) {
          auto& [users, is_written] = arena.slot_of(buffer) ? uses[*arena.slot_of(buffer)] : uses[buffer];
          users.insert(strand);
          is_written |= writes;
          ensure(users.size() == 1 || !is_written, "strands that run at once share nothing that one writes");
        }
      }
    };
    for (const Step* step : strands[strand]) {
      note(*step);
      for (const Block* inner : blocks_of(*step)) for_each_step(*inner, note);
    }
  }
}

void verify_launch(const cuda::GpuLaunch& launch, const Arena& arena) {
  std::vector<std::vector<const Step*>> strands;
  for (const cuda::Strand& strand : launch.strands) {
    if (strand.plan) verify_plan(*strand.plan, launch.threads);
    for (const auto& [step, plan] : strand.region_plans) verify_plan(plan, launch.threads);
    if (launch.strands.size() == 1) return;
    ensure(strand.plan || strand.blocks->high <= 1, "a barrier over the grid has the launch to itself");
    ensure(!strand.plan || strand.plan->shared_team() == nullptr, "teams have the launch to themselves");
    strands.push_back(strand.steps);
  }
  verify_apart(strands, arena);
}

void verify_sweep(const cpu::Sweep& sweep, const Arena& arena) {
  std::map<std::size_t, const Buffer*> tenants;  // Null for windows, which may follow each other.
  const auto note = [&](const Buffer* buffer) {
    const Buffer* tenant =
        std::ranges::count(sweep.windows, buffer, &cpu::Sweep::Window::buffer) == 0 ? buffer : nullptr;
    const std::optional<std::size_t> slot = arena.slot_of(buffer);
    ensure(!slot || tenants.emplace(*slot, tenant).first->second == tenant,
           "what outlasts a turn of a sweep has a slot to itself");
  };
  for (const cpu::Sweep::Window& window : sweep.windows) note(window.tail);
  std::unordered_map<const Buffer*, std::pair<std::int64_t, Expr>>
      written;  // The writer's lag, and the width.
  for (const auto& [step, lag] : sweep.members) {
    for (const Step& given : step->as<Kernel>()->stages) {
      const Step stage = with_rows(given, sweep.rows).value();
      for (const Expr node : loads_of(stage)) {
        note(node->buffer);
        const auto source = written.find(node->buffer);
        if (source == written.end()) continue;
        const Halo halo = halo_of(node, sweep.rows, source->second.second);
        const std::int64_t behind = lag - source->second.first;
        const auto window = std::ranges::find(sweep.windows, node->buffer, &cpu::Sweep::Window::buffer);
        ensure(halo.after->high <= behind &&
                   (window == sweep.windows.end() || halo.before->high <= window->kept_rows - behind),
               "the rows that a band needs exist");
      }
      note(output_of(stage));
      written.emplace(output_of(stage), std::pair(lag, row_width(stage)));
    }
  }
}

}  // namespace

void verify(const Schedule& schedule, Device device) {
  ir::verify(schedule.program, "scheduling");
  std::unordered_set<const Step*> banded;
  cuda::for_each_launch(schedule.launches, [&](const cuda::GpuLaunch& launch) {
    if (launch.strands.size() == 1 && launch.strands[0].plan && launch.strands[0].plan->band)
      banded.insert(launch.strands[0].steps[0]);
  });
  for_each_step(schedule.program.body, [&](const Step& step) {
    if (step.as<Kernel>() == nullptr) return;
    verify_rows(*step.as<Kernel>(), banded.contains(&step));
    if (device != Device::cpu) return;
    for (const cpu::TileLoop& loop : schedule.cpu_kernels.at(&step).loops)
      ensure(loop.tile_rows > 0, "a tile has rows");
  });
  Arena arena(schedule.memory, device);
  arena.play(schedule.program.body);
  for (const auto& [first, sweep] : schedule.sweeps) verify_sweep(sweep, arena);
  for (const auto& [first, branches] : schedule.branches) {
    std::vector<std::vector<const Step*>> strands;
    for (const Step* step : branches.steps) strands.push_back({step});
    verify_apart(strands, arena);
  }
  cuda::for_each_launch(schedule.launches, [&](const cuda::GpuLaunch& launch) {
    if (!launch.is_fork) verify_launch(launch, arena);
  });
  if (schedule.row_entry) verify_plan(schedule.row_entry->plan, schedule.row_entry->plan.threads);
}

}  // namespace onnx2cpp::codegen
