#pragma once

#include <memory>
#include <optional>
#include <unordered_map>

#include "rmodel/ir/program.hpp"
#include "runtime/cuda/layout.hpp"

// Which steps share a launch, and how a Kernel's work is spread over the GPU's threads.

namespace onnx2cpp::codegen::cuda {

namespace layout = onnx2cpp_runtime::layout;

// The last index positions stand for loop variables that a plan adds.
constexpr std::size_t item_position = ir::max_index_positions - 1;
constexpr std::size_t term_position = ir::max_index_positions - 2;
constexpr std::size_t tile_row_position = ir::max_index_positions - 3;

/// A Map, a Reduce, or a Scatter whose updates never meet, with locals addressed within their tiles.
///
/// An item is a vector of neighbouring elements in each row of a strip. The first axis of the shape counts
/// strips, and the last one vectors.
struct Elements {
  const ir::Buffer* output;
  std::optional<ir::Reduce> reduce;
  ir::Shape shape;
  std::vector<ir::Expr> values;   ///< For each row of the strip, those of its vector.
  std::vector<ir::Expr> offsets;  ///< In the output, of each row's vector.

  std::int64_t strip_rows() const { return std::ssize(offsets); }
  std::int64_t lanes() const { return std::ssize(values) / strip_rows(); }
  std::int64_t items_in(std::int64_t tile_rows) const;
};

/// Loads of neighbouring elements under one mask, which one instruction can do.
struct Fetch {
  std::vector<ir::Expr> loads;
  ir::Expr padding{};  ///< If defined, the bytes are that where the mask is false, as their users want them.

  const ir::Buffer* buffer() const { return loads.front()->buffer; }
  ir::Expr mask() const { return loads.front().operand(0); }
  ir::Expr start() const;
  std::int64_t registers() const;
  /// Whether its place follows from indices and sizes alone.
  bool is_direct() const { return !start()->reads_memory && !mask()->reads_memory; }
  bool is_constant() const { return is_direct() && buffer()->role == ir::Role::constant; }
};

/// One loop of a stage.
struct Piece {
  Elements elements;
  std::vector<Fetch>
      gathered{};          ///< Come before any value, since a branch in one would hold later loads back.
  int lanes = 1;           ///< The threads that share an element of a Reduce.
  std::int64_t batch = 1;  ///< The terms that each of those loads at once.
  bool unrolls_terms = false;
  // In a tile, a block's threads take the items in rounds, from the first thread of a warp on.
  std::int64_t rounds = 1;
  std::int64_t first_warp = 0;
  std::int64_t row_threads = 0;  ///< If not 0, so many keep one strip through all rounds.
  bool is_unrolled = false;
  /// A load from global memory takes longer than most stages. These are made apart, perhaps stages earlier.
  std::vector<Fetch> early{};
};

/// What one load of a stage reads for a thread's row, before any stage runs.
struct RowLoad {
  std::size_t stage;
  ir::Expr load;
  ir::Shape shape;  ///< The stage's, with 1 for the axes that the load doesn't use.
};

struct TileAction {
  enum class Kind : std::uint8_t { load, run, barrier };
  Kind kind;
  std::size_t stage;
};

/// Updates that meet must be joined in order, and without atomics, whose order would change the bits.
///
/// Along the parallel axes no two updates can meet, so each position there has a thread of its own, which
/// walks the other axes in order. For a long walk it has `owners` warps instead. Each applies the updates
/// whose key, modulo `owners`, is its own. Where whole rows move by one key, the owners are blocks, and each
/// takes all of the parallel positions.
struct ScatterPlan {
  ir::Shape parallel;  ///< The Scatter's shape, with 1 for the axes that are walked.
  ir::Shape walked;    ///< And with 1 for the parallel ones.
  ir::Expr key;        ///< Equal for updates that meet.
  std::int64_t owners = 1;
  int lanes = 1;  ///< Of an owner.
  bool moves_rows = false;

  ir::Expr items() const;
};

enum class Form {
  grid,   ///< One stage, over all threads of the grid.
  gemm,   ///< One MatMul, by the runtime's general kernel.
  tiles,  ///< A block takes a tile of rows through all stages. Locals are in shared memory.
  rows,   ///< A thread takes a row through all stages. Locals are in registers.
  attention,
};

/// The stages of a kernel as softmax(score) . value, whose locals never exist.
struct Attention {
  /// The indices of its expressions. The last is a term of a query or key, or a column of a value.
  enum Position : std::uint8_t { matrix_at, query_at, key_at, inner_at };

  /// Keys from one source, such as a cache.
  struct Run {
    ir::Expr count;
    ir::Expr key;
    ir::Expr score;
    ir::Expr value;
    std::int64_t batch = 1;  ///< The keys that a thread loads at once, where a block takes one query.
  };

  ir::Expr matrices;
  ir::Expr queries;  ///< Of each matrix.
  ir::Expr keys;
  std::int64_t depth = 0;
  std::int64_t width = 0;
  ir::Expr query{};
  ir::Expr product{};  ///< Stands for query . key in the scores.
  std::vector<Run> runs{};
  layout::Blind blind{};

  ir::Expr tiles(std::int64_t tile_rows) const { return matrices * ir::ceil_div(queries, tile_rows); }
};

/// Blocks that take the same tile, and keep all weights in their registers. Each has a slice of the divided
/// products, and repeats all other stages.
struct Team {
  int blocks = 1;
  bool is_cluster = false;         ///< Where the GPU has them.
  std::int64_t most = 0;           ///< Of such teams in a launch.
  std::vector<bool> is_divided{};  ///< By stage.
  std::int64_t words = 0;          ///< Of the largest exchange.
  std::int64_t inbox_offset = 0;   ///< In shared memory.
};

/// How the warps of a block share a float32 product on the tensor cores.
struct WarpShares {
  std::int64_t rows;         ///< Of one panel, for a warp.
  std::int64_t slices;       ///< Of the depth.
  std::int64_t parts_bytes;  ///< Of the sums that slices hand over.
};

struct Local {
  std::int64_t width = 0;
  std::int64_t stride = 0;  ///< Elements from one row of a tile to the next.
  std::int64_t offset = 0;  ///< In shared memory.
  std::int64_t bytes = 0;
  bool is_half = false;  ///< Only the tensor cores read it.
  // In a band: what its halos, and those of the locals below it, add to the two.
  std::int64_t halo_offset = 0;
  std::int64_t halo_bytes = 0;
  // It is in use from one to the other.
  std::size_t first_stage = 0;
  std::size_t last_stage = 0;

  bool lives_with(const Local& other) const {
    return first_stage <= other.last_stage && other.first_stage <= last_stage;
  }
  /// At any height of a band.
  bool lies_below(const Local& other) const {
    return offset + bytes <= other.offset && halo_offset + halo_bytes <= other.halo_offset;
  }
  bool overlaps(const Local& other) const { return !lies_below(other) && !other.lies_below(*this); }
  /// In a band of that height.
  std::int64_t end_at(std::int64_t height) const {
    return (offset + bytes) * height + halo_offset + halo_bytes;
  }
};

/// The stages of a plan that a block repeats for its tile. The others bring the state in and out.
struct Recurrence {
  ir::Expr counter;
  ir::Expr trips;
  std::size_t first_stage;
  std::size_t end_stage;
};

/// The rows beyond a band's own that a stage computes.
struct Reach {
  std::int64_t before = 0;
  std::int64_t after = 0;
};

/// Tiles whose stages read each other across rows. The host picks their height, so a piece's rounds cover
/// only its columns, and a local's offset and bytes are for each of the band's own rows.
struct Band {
  layout::Bands shape{};
  std::vector<Reach> reaches;  ///< By stage, in whole steps.
};

struct GpuKernel {
  Form form = Form::grid;
  ir::Expr rows;
  /// In a chain each MatMul's left side is a local, for which a copying stage may have been added.
  std::vector<ir::Step> stages;
  std::unordered_map<const ir::Buffer*, Local> locals;
  int threads = 0;
  const ir::Buffer* subject = nullptr;  ///< What its decisions are filed under.
  std::int64_t tile_rows = 1;
  std::int64_t line_rows =
      0;  ///< Of the image that a chain's first stencil reads, if a tile takes whole lines.
  std::int64_t shared_bytes = 0;
  int lanes = 1;  ///< The threads that share an element of a Reduce over the grid, or a routine's task.
  bool allows_half = false;
  bool takes_triples = false;   ///< Of TF32, in the form `gemm`.
  bool is_for_library = false;  ///< Where the header may call cuBLAS.
  /// It serves a host's call: any tile may have fewer rows, and the ports' rows have been brought near.
  bool is_for_host_call = false;
  /// If not empty, for each stage: the first of the run of independent stages that it belongs to.
  std::vector<std::size_t> level_starts;
  std::optional<Recurrence> recurrence;
  std::optional<Band> band;
  std::optional<Team> team;
  std::optional<ScatterPlan> scatter;
  std::optional<Attention> attention;
  std::unordered_map<std::size_t, WarpShares> warp_shares;  ///< By stage.
  std::int64_t parts_offset = 0;                            ///< In shared memory, after the locals.
  std::vector<std::vector<Piece>> pieces;  ///< By stage. A product, a routine and a lone Scatter have none.
  /// In the form `tiles`: one list, or those before, in and after the recurrence. Each ends with a barrier.
  std::vector<std::vector<TileAction>> phases;
  bool loads_iteration_ahead = false;  ///< The recurrence's early loads are made during the iteration before.

  // The form `rows`
  std::vector<RowLoad> row_loads;
  bool loads_row_ahead = false;
  /// With half operands: the shared memory through which each thread's row passes, as cuda::WarpChain
  /// asserts.
  std::int64_t exchange_bytes = 0;
  bool holds_weights = true;  ///< In registers.

  /// For the calls where `is_small` holds, if there is one. It has as many threads, and may have a smaller
  /// one in turn.
  std::shared_ptr<const GpuKernel> small;
  ir::Expr is_small;

  std::size_t level_start(std::size_t stage) const {
    return level_starts.empty() ? stage : level_starts[stage];
  }
  bool is_chain() const { return form == Form::tiles || form == Form::rows; }
  /// The last of the products from a stage on that only feed each other, and so can stay in fragments.
  std::size_t end_of_run(std::size_t stage) const;
  /// Whether a stage of a tile reads or overwrites what the stages from `first` on, and before it, use.
  bool must_wait(std::size_t stage, std::size_t first) const;
  bool uses_half(const ir::MatMul& product) const;
  /// Whether the blocks of a team wait for each other's slices of a stage.
  bool exchanges(std::size_t stage) const;
  /// That of any variant, if its blocks wait for each other. All such are alike but for their tiles.
  const Team* shared_team() const;
  /// Whether a call takes such a variant.
  ir::Expr needs_teams() const;
  /// The rows that a float32 product takes at a time.
  std::int64_t chunk_rows(const ir::MatMul& product) const;
  bool has_parts(std::size_t stage) const {
    return warp_shares.contains(stage) && warp_shares.at(stage).slices > 1;
  }
  /// Products take whole blocks of rows, which a tile has room for.
  std::int64_t padded_rows() const;
  const GpuKernel& smallest() const { return small != nullptr ? small->smallest() : *this; }
};

/// Steps that the same blocks run in order.
struct Strand {
  std::vector<const ir::Step*> steps;
  /// Of a Kernel or a Loop that has the blocks to itself. Without one, the strand is a region: steps of any
  /// kind, with barriers between them.
  std::optional<GpuKernel> plan{};
  std::unordered_map<const ir::Step*, GpuKernel> region_plans{};
  ir::Expr blocks{};  ///< That it can keep busy.
};

/// Consecutive steps of a block, as strands that don't depend on each other and run side by side.
struct GpuLaunch {
  std::vector<Strand> strands;
  int threads = 0;
  int least_blocks = 0;  ///< On a multiprocessor, which limits the registers; 0 leaves those to the compiler.
  ir::Expr admits_next =
      true;                 ///< An entry size: whether the next launch's blocks may start while these run.
  bool is_by_size = false;  ///< Of a branch: both sides do the same work, and the second suits small calls.
  bool is_fork = false;     ///< Of a branch: both sides are launched, and a kernel calls one off.
  /// No kernel, but one step that the host runs: a Check on sizes that it knows, or an If or Loop.
  bool is_for_host = false;
  std::vector<std::vector<GpuLaunch>> inner{};  ///< The launches of that step's blocks.

  /// Of all its strands.
  std::vector<const ir::Step*> steps() const;
  bool has_kernel() const { return !is_for_host || is_fork; }
};

/// An entry point that is one kernel over rows, in the form that serves host calls.
struct RowEntry {
  GpuKernel plan;
  std::vector<std::int64_t> row_bytes;  ///< By port; 0 for an input that is read where it lies.
  std::int64_t span_rows = 0;           ///< Brought near at a time.
  std::int64_t share_rows = 0;          ///< The fewest that are worth a block.
};

inline bool takes_bytes(const ir::Step& stage) {
  return stage.as<ir::MatMul>() != nullptr && stage.as<ir::MatMul>()->zero_point != nullptr;
}
/// Whether a stage reads an earlier one beyond its own row.
bool has_halos(const ir::Kernel& kernel);
/// A load of a trained scalar, such as a zero point. A kernel makes those first of all.
bool is_lone_weight(ir::Expr value);
bool has_packed_right(const ir::MatMul& product);
/// Whether the host can evaluate it without waiting for the GPU.
bool is_known_to_host(ir::Expr value);
/// In the order of cuda::Frame::ports: inputs, outputs, counts.
std::vector<const ir::Buffer*> port_buffers(const ir::Program& program);
/// Visits those of the host's branches and loops too, but not the host's own steps.
void for_each_launch(const std::vector<GpuLaunch>& launches,
                     const std::function<void(const GpuLaunch&)>& visit);

}  // namespace onnx2cpp::codegen::cuda
