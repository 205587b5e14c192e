#pragma once

#include <memory>
#include <optional>
#include <variant>

#include "codegen/schedule/nest.hpp"
#include "runtime/cpu/layout.hpp"

// How a Kernel runs on the CPU: loops over tiles of rows, each a list of actions.

namespace onnx2cpp::codegen::cpu {

namespace layout = onnx2cpp_runtime::layout;

/// Rows [first, first + count).
struct Tile {
  ir::Expr first;
  ir::Expr count;
};

/// A nest, and how its loops are run.
struct LoopNest {
  /// The nest, and then its copies for the next places along its last kept axis outside the lanes, if several
  /// are computed together so that they share their loads.
  std::vector<Nest> members;
  std::optional<std::size_t> lane_axis{};
  /// Where the output doesn't run along the lanes but along this axis, blocks are transposed in registers.
  std::optional<std::size_t> transposed_axis{};
  std::vector<std::size_t> kept{};  ///< These leave out those two axes, and axes of extent 1.
  std::vector<std::size_t> reduced{};
  ir::Expr has_work = true;  ///< Reads leave a loop only if it is sure to run.
  bool has_whole_vectors = false;
  bool is_interleaved = false;  ///< The members are instead the four bytes of a word, such as a pixel.
  std::uint64_t unrolled_axes = 0;
  const ir::Buffer* prefetched = nullptr;
  std::vector<ir::Expr> prefetched_offsets{};
};

/// A stage whose rows are the pixels of an image, walked a line at a time. That takes no division per pixel,
/// and away from the borders a window needs no masks.
struct LineWalk {
  ir::Expr line;  ///< A dimension: the line's number.
  ir::Expr width;
  ir::Expr inner_begin;  ///< Both may depend on the line.
  ir::Expr inner_end;
  Tile run;  ///< Dimensions: a part of the line that is all border or all inside.
  std::vector<LoopNest> inner{};
  std::optional<std::vector<LoopNest>> border{};  ///< Empty where `inner` serves for all.
  std::int64_t shortest_inner = 0;                ///< A shorter run goes the way of the border.
  ir::Expr excess{};                              ///< A dimension: an inner run's length beyond that.
};

/// A depthwise convolution of bytes that the runtime's ByteFilter computes, a line of outputs at a time.
/// Output x has the columns x * stride + tap * dilation of each of the image's lines.
struct ByteFilter {
  struct Line {
    ir::Expr start;  ///< The offset of column 0.
    ir::Expr is_inside;

    bool operator==(const Line&) const = default;
  };
  /// round(clamp((sum * scale + bias) / divisor, low, high)) + offset, saturated.
  struct Requantization {
    TensorData scales;
    TensorData biases;
    float divisor;
    float low;
    float high;
    int offset;
  };

  ir::Expr line;  ///< As in a LineWalk.
  ir::Expr width;
  std::int64_t channels;
  const ir::Buffer* image = nullptr;
  ir::Expr zero_point{};
  std::vector<Line> lines{};
  std::size_t taps = 0;  ///< In a line.
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t pitch = 0;  ///< From column to column.
  ir::Expr begin{};        ///< The columns that are inside.
  ir::Expr end{};
  const ir::Buffer* source = nullptr;              ///< Of the weights.
  std::vector<std::int8_t> weights{};              ///< [line][tap][channel]
  std::optional<Requantization> requantization{};  ///< Without it the sums are stored, as floats.
  Tile pixels{};
  const ir::Buffer* output = nullptr;
  ir::Expr output_offset{};  ///< Of the line.
};

/// How a microkernel walks a product's depth: through the outer axes, and within those along a run of
/// adjacent terms, several at a time. The last step moves back to end with the run.
struct DepthSteps {
  std::vector<Strides::Axis> outer;
  std::int64_t run = 1;
  std::int64_t terms = 1;

  std::int64_t steps_in_run() const { return (run + terms - 1) / terms; }
};

/// A right side that is computed in the call, and put in panels before the tiles.
struct Packing {
  const ir::MatMul* product;
  const ir::Buffer* panels;
  ir::Expr is_worthwhile;
};

/// A constant right side whose weights are (count - zero) * scale, with a zero and a scale for each block of
/// a column's terms.
struct FewBits {
  int bits;
  std::int64_t block;
  std::vector<std::uint8_t> counts{};  ///< [column][term]
  std::vector<std::uint8_t> zeros{};   ///< [column][block]
  std::vector<float> scales{};
};

/// A call of runtime/cpu/ that multiplies a tile.
struct Microkernel {
  enum class Kind : std::uint8_t { unpacked, panels, wide_panels, narrow, bytes, few_bits, row_lanes };

  ir::MatMul product;
  Kind kind;
  ir::Expr left_offset = 0;
  ir::Expr output_offset = 0;
  DepthSteps steps{};
  const ir::Buffer* starts = nullptr;  ///< Of a view: the tables of the runtime's Listed.
  const ir::Buffer* offsets = nullptr;
  std::optional<Packing> packing{};
  std::shared_ptr<const FewBits> few_bits{};
  const ir::Buffer* widened = nullptr;  ///< Scratch memory for a strip of those as floats.
  /// A product of bytes may round its results, and add this. It then writes what a Map of them would.
  std::optional<int> rounding_offset{};
  bool is_by_row = false;
  bool skips_zeros = false;
  bool shares_columns = false;  ///< Among the threads, in a call that has no other tile for them.
  ir::Expr turn{};              ///< A loop's counter, if the weights are read backwards whenever that is odd.
};

/// Rows that move into or out of a buffer that has them in the lanes.
struct Transposition {
  const ir::Buffer* rows;
  const ir::Buffer* lanes;
  bool is_inwards;
};

/// Begins a stage, for the reader.
struct Heading {
  const ir::Step* stage;
};

struct TileBody {
  /// A buffer that exists for one tile, in a thread's scratch memory.
  struct Scratch {
    const ir::Buffer* buffer;
    ir::Expr offset;
  };
  /// A tensor whose rows of the next tile are fetched meanwhile. Each has `width` elements, and is needed up
  /// to `lead` elements early, as by a stencil.
  struct Stream {
    const ir::Buffer* buffer;
    ir::Expr width;
    ir::Expr lead;
  };

  std::vector<std::variant<Heading, LoopNest, LineWalk, ByteFilter, Microkernel, Transposition>> actions;
  std::vector<Scratch> scratch;
  ir::Expr scratch_bytes = 0;
  std::vector<Stream> streams;
  ir::Expr padded_rows;  ///< With rows in the lanes, a dimension: the tile's, rounded up to whole vectors.
};

struct TileLoop {
  ir::Expr rows;
  std::int64_t tile_rows;
  ir::Expr work_per_row;  ///< In multiply-adds.
  Tile tile;              ///< Dimensions, unless one tile has all rows.
  TileBody body{};
  std::optional<TileBody> few_rows_body{};  ///< For a tile that wouldn't fill the lanes.
  std::int64_t fewest_divided = 0;          ///< As the runtime's for_tiles takes it.
};

/// An axis of a view's rows along which Winograd's method computes two outputs at once.
struct PairedAxis {
  std::size_t row_axis;
  std::int64_t distance;  ///< Between the two, which is the filter's dilation.
  int taps;
  ir::Expr tap_stride;
};

struct Pairing {
  std::vector<PairedAxis> axes;  ///< One or two, in the order of the depth.
  std::int64_t channels;
  ir::Shape patches;  ///< The view's rows, with the paired axes counted in pairs.
  std::size_t batch_axes;
  std::int64_t points;
};

/// The columns that have a filter with a zero tap. The data under it cancels only up to rounding, so a causal
/// filter would see a trace of the future.
std::vector<bool> masking_columns(const ir::MatMul& product, const Pairing& pairing);

struct CpuKernel {
  std::vector<TileLoop> loops;  ///< Of a routine or of Winograd's method: one, with an empty body.
  std::optional<Pairing> pairing;
  std::vector<Packing> packings;
  bool is_for_library = false;  ///< If there are loops, they serve the builds without it.
  ir::Expr scratch_bytes = 0;
  bool takes_any_rows = false;  ///< Its one loop can compute any run of its rows by itself.
  bool flushes_subnormals = false;
};

/// Consecutive kernels with the same rows, which take turns on bands of them.
struct Sweep {
  struct Member {
    const ir::Step* step;
    std::int64_t lag;  ///< How many rows it stays behind the front, so that those it needs exist.
  };
  /// A tensor that only the members use. Its slot holds one band, behind the rows that are kept.
  struct Window {
    const ir::Buffer* buffer;
    std::size_t writer;
    std::int64_t width;
    std::int64_t kept_rows = 0;
    const ir::Buffer* tail = nullptr;  ///< Holds those between two turns.
  };

  ir::Expr rows;
  std::int64_t band_rows = 0;
  std::vector<Member> members{};
  std::vector<Window> windows{};
};

/// Consecutive steps that don't depend on each other, and of which each would keep only one thread busy.
struct Branches {
  std::vector<const ir::Step*> steps;
  ir::Expr turns;  ///< Of the first, as the runtime's side_by_side takes them.
  ir::Expr work;
};

}  // namespace onnx2cpp::codegen::cpu
