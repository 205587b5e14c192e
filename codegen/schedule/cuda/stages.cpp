// The loops of a kernel's stages, when their loads start, and where a barrier stands between them.

#include <algorithm>
#include <unordered_set>

#include "codegen/passes/analysis.hpp"
#include "codegen/passes/axes.hpp"
#include "codegen/schedule/cuda/elements.hpp"
#include "codegen/schedule/cuda/kernel_plan.hpp"
#include "codegen/target/tunables.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using ir::Expr;
using std::int64_t;

Piece piece_of(const Elements& elements, int lanes, const GpuKernel& plan) {
  Piece piece{.elements = elements, .lanes = lanes};
  if (!elements.reduce) return piece;
  const int64_t terms = ir::product(elements.reduce->reduced)->high;
  const int64_t own_terms = terms / lanes + (terms % lanes != 0 ? 1 : 0);
  piece.unrolls_terms = plan.form == Form::rows || terms <= tuned::most_batched_terms;
  piece.batch = std::clamp<int64_t>(
      std::min(tuned::most_batched_nodes / std::ssize(ir::post_order(elements.values)), own_terms), 1,
      tuned::most_batched_terms);
  return piece;
}

// Vectors are always loaded apart, and lone elements while they are few.
void gather(Piece& piece, std::vector<Fetch> fetches, const GpuKernel& plan) {
  if (piece.elements.reduce) return;
  const bool are_few = registers_of(fetches) <= tuned::most_gathered_registers;
  std::erase_if(fetches, [&](const Fetch& fetch) {
    return fetch.loads.size() == 1 && (!are_few || plan.locals.contains(fetch.buffer()));
  });
  piece.gathered = std::move(fetches);
}

// What the early loads hold until the stage runs.
int64_t early_registers(const std::vector<Piece>& pieces, int threads) {
  int64_t total = 0;
  for (const Piece& piece : pieces) {
    // Where each round has the same columns, the compiler finds that it loads the same constants.
    const bool keeps_columns = threads % piece.elements.items_in(piece.elements.strip_rows()) == 0;
    for (const Fetch& fetch : piece.early) {
      const std::uint64_t indices = fetch.loads.front()->index_mask;
      const bool is_repeated =
          indices == 0 || (keeps_columns && (indices & (1 | std::uint64_t{1} << tile_row_position)) == 0);
      total += fetch.registers() * (is_repeated ? 1 : piece.rounds);
    }
  }
  return total;
}

// Where the rounds can't keep their columns, they keep their rows, and the arithmetic on those is done once.
void keep_rows(Piece& piece, const GpuKernel& plan) {
  const Elements& elements = piece.elements;
  const int64_t strips = plan.tile_rows / elements.strip_rows();
  const int64_t columns = elements.items_in(elements.strip_rows());
  const int64_t threads = plan.threads / strips;
  const int64_t bytes = threads * elements.lanes() * static_cast<int64_t>(byte_size(elements.output->type));
  if (piece.rounds == 1 || strips == 1 || plan.threads % strips != 0 || plan.threads % columns == 0 ||
      bytes < tuned::sector_bytes || threads * piece.rounds < columns)
    return;
  piece.row_threads = threads;
}

class TilePlanner {
 public:
  TilePlanner(GpuKernel& plan, const Chooser& chooser, int& pieces)
      : plan_(plan), chooser_(chooser), pieces_(pieces) {}

  void plan() {
    const std::size_t count = plan_.stages.size();
    share_among_warps(plan_, chooser_, pieces_);
    for (std::size_t stage = 0; stage < count; ++stage) {
      if (plan_.level_start(stage) == stage) next_warp_ = 0;
      if (product_at(stage) == nullptr) {
        for (const Elements& elements : tile_pieces(plan_.stages[stage], plan_)) add_piece(elements, stage);
      }
      written_.insert(output_of(plan_.stages[stage]));
    }
    const std::optional<Recurrence>& loop = plan_.recurrence;
    if (!loop) return add_phase(0, count);
    add_phase(0, loop->first_stage);
    add_phase(loop->first_stage, loop->end_stage);
    add_phase(loop->end_stage, count);
    int64_t registers = 0;
    for (std::size_t stage = loop->first_stage; stage < loop->end_stage; ++stage)
      registers += early_registers(plan_.pieces[stage], plan_.threads);
    plan_.loads_iteration_ahead = registers <= 2 * tuned::most_leading_registers;
  }

 private:
  const ir::MatMul* product_at(std::size_t stage) const { return plan_.stages[stage].as<ir::MatMul>(); }

  void add_piece(const Elements& single, std::size_t stage) {
    const int number = pieces_++;
    const Elements elements = widened(single, plan_, chooser_, number);
    const int64_t items = elements.items_in(plan_.tile_rows);
    const int wanted =
        elements.reduce
            ? choose_lanes(plan_, lanes_for(*elements.reduce, items, plan_.threads, plan_.threads), chooser_,
                           number)
            : 1;
    const int lanes = plan_.band ? std::min(wanted, 32) : wanted;
    Piece& piece = plan_.pieces[stage].emplace_back(piece_of(elements, lanes, plan_));
    if (plan_.band) return plan_columns(piece);
    piece.rounds = (items * lanes + plan_.threads - 1) / plan_.threads;
    piece.first_warp = lanes > 32 ? 0 : next_warp_;
    next_warp_ = (next_warp_ + (items * lanes + 31) / 32) % (plan_.threads / 32);
    if (elements.reduce) return;
    keep_rows(piece, plan_);

    const bool is_in_place = reads(plan_.stages[stage], elements.output);
    piece.is_unrolled = piece.rounds == 1 || (!is_in_place && piece.rounds <= tuned::most_unrolled_rounds &&
                                              piece.rounds * std::ssize(ir::post_order(elements.values)) <=
                                                  tuned::most_round_nodes);
    std::vector<Fetch> late;
    for (const Fetch& fetch : fetches_of(elements))
      (piece.is_unrolled && !awaits_stage(fetch) ? piece.early : late).push_back(fetch);
    if (piece.rounds == 1 && (piece.early.empty() || is_in_place)) piece.is_unrolled = false;
    if (early_registers(plan_.pieces[stage], plan_.threads) > tuned::most_early_registers) {
      piece.early.clear();
      late = fetches_of(elements);
    }
    gather(piece, std::move(late), plan_);
  }

  bool awaits_stage(const Fetch& fetch) const {
    return std::ranges::any_of(ir::find_all(fetch.loads.front(), ir::Op::load), [&](Expr load) {
      return written_.contains(load->buffer) || plan_.locals.contains(load->buffer);
    });
  }

  /// In a band a thread keeps its columns from strip to strip, and with them what it loads for all.
  void plan_columns(Piece& piece) const {
    const Elements& elements = piece.elements;
    piece.rounds =
        (elements.items_in(elements.strip_rows()) * piece.lanes + plan_.threads - 1) / plan_.threads;
    if (elements.reduce) return;
    piece.is_unrolled = std::ssize(ir::post_order(elements.values)) <= tuned::most_batched_nodes / 2;
    std::vector<Fetch> late;
    for (const Fetch& fetch : fetches_of(elements)) {
      const bool is_early = piece.rounds == 1 && !fetch.loads.front().uses_index(0) && !awaits_stage(fetch) &&
                            registers_of(piece.early) + fetch.registers() <= tuned::most_half_held_registers;
      (is_early ? piece.early : late).push_back(fetch);
    }
    gather(piece, std::move(late), plan_);
  }

  void add(TileAction::Kind kind, std::size_t stage) { plan_.phases.back().push_back({kind, stage}); }
  void start_loads(std::size_t stage) { add(TileAction::Kind::load, stage); }

  void add_phase(std::size_t first, std::size_t end) {
    plan_.phases.emplace_back();
    std::size_t unsynchronized = next_to_load_ = first;
    for (std::size_t stage = first; stage < end; ++stage) {
      // Constants need no wait, so the first product's weights come before the loads that do.
      if (stage == first && stage + 1 < end && product_at(stage + 1) != nullptr &&
          product_at(stage) == nullptr) {
        start_loads(stage + 1);
        start_loads(stage);
        next_to_load_ = stage + 2;
      }
      if (next_to_load_ == stage) start_loads(next_to_load_++);
      if (stage == first && product_at(stage) != nullptr) load_ahead(stage, end);
      add(TileAction::Kind::run, stage);
      load_ahead(stage + 1, end);
      if (stage + 1 == end || plan_.exchanges(stage) || plan_.must_wait(stage + 1, unsynchronized)) {
        add(TileAction::Kind::barrier, stage);
        unsynchronized = stage + 1;
      }
    }
  }

  /// Starts the loads of as many stages as registers allow, given the first that hasn't run.
  void load_ahead(std::size_t waiting, std::size_t end) {
    int64_t held = 0;
    for (std::size_t stage = waiting; stage < end; ++stage) {
      held += registers_at(stage);
      if (stage < next_to_load_) continue;
      if (stage > waiting && held > (plan_.team          ? 2 * tuned::most_leading_registers
                                     : plan_.allows_half ? tuned::most_half_held_registers
                                                         : tuned::most_held_registers))
        return;
      start_loads(next_to_load_++);
    }
  }

  int64_t registers_at(std::size_t stage) const {
    const ir::MatMul* product = product_at(stage);
    if (product == nullptr) return early_registers(plan_.pieces[stage], plan_.threads);
    if (plan_.team) return 0;
    const int64_t depth = *product->depth.as_int();
    if (takes_bytes(plan_.stages[stage])) return 12 + std::min<int64_t>((depth + 31) / 32 * 4, 32);
    if (plan_.warp_shares.contains(stage))
      return 2 + 8 * std::min<int64_t>((depth - 1) / (16 * plan_.warp_shares.at(stage).slices) + 1,
                                       layout::tf32_lead);
    return 4 + std::min<int64_t>(plan_.uses_half(*product) ? (depth + 15) / 16 * 4 : 4 * depth, 32);
  }

  GpuKernel& plan_;
  const Chooser& chooser_;
  int& pieces_;
  std::unordered_set<const ir::Buffer*> written_;
  int64_t next_warp_ = 0;  ///< The first that the last round so far leaves idle.
  std::size_t next_to_load_ = 0;
};

// The loads that the row's number alone leads to all come first, so that they overlap.
void find_row_loads(GpuKernel& plan) {
  int64_t registers = 0;
  for (std::size_t stage = 0; stage < plan.stages.size(); ++stage) {
    const auto* map = plan.stages[stage].as<ir::Map>();
    if (map == nullptr) continue;
    for (const Expr load : ir::find_all(map->value, ir::Op::load)) {
      if (!load.uses_index(0) || std::ranges::count(plan.stages, load->buffer, output_of) != 0 ||
          std::ranges::any_of(load->operands, [](Expr operand) { return operand->reads_memory; }))
        continue;
      ir::Shape shape(map->shape.size(), 1);
      for (std::size_t axis = 1; axis < shape.size(); ++axis) {
        if (load.uses_index(axis)) shape[axis] = map->shape[axis];
      }
      const int64_t count = *ir::product(shape).as_int();
      if (registers + count > tuned::most_gathered_registers) continue;
      registers += count;
      plan.row_loads.push_back({stage, load, shape});
    }
  }
  plan.loads_row_ahead = registers > 0 && registers <= tuned::most_leading_registers;
}

void plan_variant(GpuKernel& plan, const Chooser& chooser, int& pieces) {
  plan.pieces.resize(plan.stages.size());
  if (plan.attention) return;
  if (plan.form == Form::tiles) return TilePlanner(plan, chooser, pieces).plan();
  for (std::size_t stage = 0; stage < plan.stages.size(); ++stage) {
    if (shape_of(plan.stages[stage]) == nullptr || plan.scatter) continue;
    Elements elements = elements_of(plan.stages[stage], plan);
    if (plan.form == Form::grid) elements = widened(elements, plan, chooser, pieces++);
    Piece& piece = plan.pieces[stage].emplace_back(piece_of(elements, plan.lanes, plan));
    if (plan.form == Form::grid) gather(piece, fetches_of(elements), plan);
  }
  if (plan.form == Form::rows && !plan.is_for_host_call) find_row_loads(plan);
}

void plan_variants(GpuKernel& plan, const Chooser& chooser, int& pieces) {
  plan_variant(plan, chooser, pieces);
  if (plan.small == nullptr) return;
  GpuKernel small = *plan.small;
  small.is_for_host_call = plan.is_for_host_call;
  small.threads = plan.threads;
  plan_variants(small, chooser, pieces);
  plan.small = std::make_shared<GpuKernel>(std::move(small));
}

}  // namespace

void plan_stages(GpuKernel& plan, const Scheduling& scheduling) {
  int pieces = 0;
  plan_variants(plan, scheduling.chooser, pieces);
}

}  // namespace onnx2cpp::codegen::cuda
