// Depth first across stencils: no row is computed twice, and no tensor between them exists whole.

#include <algorithm>
#include <unordered_set>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/schedule/cpu/across_kernels.hpp"
#include "codegen/schedule/footprint.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

// Gathers the members of one sweep, and a window for every tensor that they write.
class SweepBuilder {
 public:
  SweepBuilder(const Schedule& schedule, Expr rows) : schedule_(schedule), sweep_{rows} {}

  bool add(const Step& step) {
    const auto plan = schedule_.cpu_kernels.find(&step);
    if (plan == schedule_.cpu_kernels.end() || !plan->second.takes_any_rows ||
        plan->second.loops[0].rows != sweep_.rows)
      return false;
    const Kernel& kernel = *step.as<Kernel>();
    std::vector<Sweep::Window> written;
    std::vector<std::pair<Sweep::Window*, std::int64_t>> halos_before;
    std::int64_t lag = 0;
    for (const Step& given : kernel.stages) {
      const Step stage = with_rows(given, sweep_.rows).value();
      for (const Expr node : loads_of(stage)) {
        const auto window = std::ranges::find(sweep_.windows, node->buffer, &Sweep::Window::buffer);
        if (window == sweep_.windows.end()) continue;
        const Halo halo = halo_of(node, sweep_.rows, window->width);
        if (std::max(halo.before->high, halo.after->high) > tuned::widest_swept_halo) return false;
        lag = std::max(lag, sweep_.members[window->writer].lag + halo.after->high);
        halos_before.emplace_back(&*window, halo.before->high);
      }
      const Buffer* output = output_of(stage);
      if (is_local(kernel, output)) continue;
      if (output->role == Role::variable || row_width(stage).as_int().value_or(0) == 0) return false;
      written.push_back({output, sweep_.members.size(), row_width(stage)->low});
    }
    for (const auto& [window, before] : halos_before)
      window->kept_rows = std::max(window->kept_rows, lag + before - sweep_.members[window->writer].lag);
    sweep_.windows.insert(sweep_.windows.end(), written.begin(), written.end());
    sweep_.members.push_back({&step, lag});
    return true;
  }

  /// What is needed afterwards stays whole.
  Sweep finish(const StepOrder& order) {
    std::erase_if(sweep_.windows, [&](const Sweep::Window& window) {
      const StepOrder::Positions& readers = order.readers_of(window.buffer);
      return window.buffer->role != Role::temporary || readers.empty() ||
             std::ranges::count(sweep_.members, &order[readers.back()], &Sweep::Member::step) == 0;
    });
    return std::move(sweep_);
  }

 private:
  const Schedule& schedule_;
  Sweep sweep_;
};

// Zero where a sweep doesn't pay.
std::int64_t usual_band_rows(const Sweep& sweep, const CpuTarget& target) {
  constexpr std::int64_t whole_tiles = 2 * tuned::most_tile_blocks * layout::block_rows;
  std::int64_t row_bytes = 1;
  std::int64_t kept_rows = 0;
  for (const Sweep::Window& window : sweep.windows) {
    row_bytes = std::max(row_bytes, window.width * static_cast<std::int64_t>(byte_size(window.buffer->type)));
    kept_rows = std::max(kept_rows, window.kept_rows);
  }
  const auto fitting =
      static_cast<std::int64_t>(tuned::cache_share_of_band * static_cast<double>(target.second_level_bytes)) /
      row_bytes;
  const std::int64_t rows = (std::max(fitting, 8 * kept_rows) / whole_tiles + 1) * whole_tiles;
  return typical(sweep.rows) >= tuned::fewest_bands * static_cast<double>(rows) ? rows : 0;
}

void adopt(Sweep sweep, Schedule& schedule, MemoryDemands& demands) {
  const Step* first = sweep.members.front().step;
  for (Sweep::Window& window : sweep.windows) {
    const Expr rows = min(sweep.rows, sweep.band_rows + sweep.members[window.writer].lag) + window.kept_rows;
    demands.windows.emplace(window.buffer, rows * window.width * byte_size(window.buffer->type));
    if (window.kept_rows > 0) {
      window.tail = new_buffer(Role::temporary, window.buffer->type, {window.kept_rows, window.width},
                               window.buffer->name + " tail");
      demands.workspaces[first].push_back(window.tail);
    }
    for (const Sweep::Member& member : sweep.members) {
      std::erase_if(schedule.cpu_kernels.at(member.step).loops[0].body.streams,
                    [&](const TileBody::Stream& stream) { return stream.buffer == window.buffer; });
    }
  }
  demands.overlaps.push_back({first, sweep.members.back().step});
  schedule.sweeps.emplace(first, std::move(sweep));
}

}  // namespace

void plan_sweeps(Schedule& schedule, const Scheduling& scheduling, MemoryDemands& demands) {
  const StepOrder order(schedule.program);
  const std::vector<Step>& steps = schedule.program.body.steps;
  for (auto next = steps.begin(); next != steps.end();) {
    const auto plan = schedule.cpu_kernels.find(&*next);
    const auto first = next++;
    if (plan == schedule.cpu_kernels.end() || !plan->second.takes_any_rows ||
        !plan->second.loops[0].rows.is_entry_size())
      continue;
    SweepBuilder builder(schedule, plan->second.loops[0].rows);
    if (!builder.add(*first)) continue;
    while (next != steps.end() && builder.add(*next)) ++next;
    Sweep sweep = builder.finish(order);
    if (sweep.windows.empty()) continue;
    const std::int64_t usual = usual_band_rows(sweep, scheduling.target.cpu);
    sweep.band_rows = scheduling.chooser.choose(subject_of(*first->as<Kernel>()), Knob::band_rows, usual,
                                                {0, layout::block_rows, 16 * layout::block_rows, 4 * usual});
    if (sweep.band_rows > 0) adopt(std::move(sweep), schedule, demands);
  }
}

}  // namespace onnx2cpp::codegen::cpu
