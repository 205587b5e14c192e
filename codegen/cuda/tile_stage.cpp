#include "codegen/cuda/tile_stage.hpp"

#include <algorithm>
#include <unordered_set>

#include "codegen/text/text.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cuda {
namespace {

using ir::Expr;
using std::int64_t;

constexpr int64_t most_unrolled_nodes = 1024;
constexpr int64_t most_early_registers = 80;

}  // namespace

TileStage::TileStage(DeviceFunction& function, const KernelPlan& plan, std::size_t position,
                     int64_t first_warp)
    : function_(function),
      out_(function.out),
      printer_(function.printer),
      plan_(plan),
      writer_(function, plan),
      next_warp_(first_warp) {
  for (const Elements& elements : tile_pieces(plan.stages[position], plan)) {
    Piece& piece = pieces_.emplace_back(plan_piece(elements, position));
    piece.first_warp = piece.lanes > 32 ? 0 : next_warp_;
    next_warp_ =
        (next_warp_ + (elements.items_in(plan.tile_rows) * piece.lanes + 31) / 32) % (plan.threads / 32);
    if (registers() <= most_early_registers) continue;
    piece.early.clear();
    piece.late = fetches_of(elements);
  }
}

TileStage::Piece TileStage::plan_piece(const Elements& elements, std::size_t position) const {
  Piece piece{elements};
  const int64_t items = elements.items_in(plan_.tile_rows);
  if (elements.reduce != nullptr)
    piece.lanes = lanes_for(*elements.reduce, items, plan_.threads, plan_.threads);
  piece.rounds = (items * piece.lanes + plan_.threads - 1) / plan_.threads;
  if (elements.reduce != nullptr) return piece;
  const int64_t nodes = std::ssize(ir::post_order(elements.values));
  piece.is_unrolled =
      piece.rounds == 1 || (piece.rounds <= 16 && piece.rounds * nodes <= most_unrolled_nodes);
  if (piece.rounds > 1 && reads(plan_.stages[position], elements.output)) piece.is_unrolled = false;

  std::unordered_set<const ir::Buffer*> written;
  for (std::size_t earlier = 0; earlier < position; ++earlier)
    written.insert(output_of(plan_.stages[earlier]));
  const auto is_late = [&](Expr node) {
    return node.op() == ir::Op::load &&
           (written.contains(node->buffer) || plan_.locals.contains(node->buffer));
  };
  for (const Fetch& fetch : fetches_of(elements)) {
    const std::vector<Expr> needed = ir::post_order({fetch.loads.front()});
    if (piece.is_unrolled && std::none_of(needed.begin(), needed.end(), is_late)) {
      piece.early.push_back({fetch, {}});
    } else {
      piece.late.push_back(fetch);
    }
  }
  if (piece.rounds == 1 && (piece.early.empty() || reads(plan_.stages[position], elements.output)))
    piece.is_unrolled = false;
  return piece;
}

int64_t TileStage::registers() const {
  int64_t total = 0;
  for (const Piece& piece : pieces_) {
    // Where each round has the same columns, the compiler finds that it loads the same constants.
    const bool keeps_columns = plan_.threads % piece.elements.items_in(piece.elements.strip_rows()) == 0;
    for (const Early& early : piece.early) {
      const std::uint64_t indices = early.fetch.loads.front()->index_mask;
      const bool is_repeated =
          indices == 0 || (keeps_columns && (indices & (1 | std::uint64_t{1} << tile_row_position)) == 0);
      total += early.fetch.registers() * (is_repeated ? 1 : piece.rounds);
    }
  }
  return total;
}

// In unrolled rounds the rows beyond the tile's last repeat it, so that no branch keeps one round's loads
// from starting with another's.
void TileStage::open_rounds(const Piece& piece) {
  const int64_t items = piece.elements.items_in(plan_.tile_rows);
  const int64_t strip = piece.elements.strip_rows();
  const int64_t strips = plan_.tile_rows / strip;
  const int groups = plan_.threads / piece.lanes;
  const std::string count = strip == 1 ? "count" : fmt::format("count / {}", strip);
  out_.verbatim(piece.is_unrolled || piece.rounds == 1 ? "#pragma unroll" : "#pragma unroll 1");
  out_.open("for (unsigned round = 0; round < {}; ++round)", piece.rounds);
  out_.line("const int64_t item = round * {} + {}{};", groups,
            piece.first_warp == 0
                ? "threadIdx.x"
                : fmt::format("(threadIdx.x + {}) % threads", plan_.threads - 32 * piece.first_warp),
            piece.lanes == 1 ? "" : fmt::format(" / {}", piece.lanes));
  out_.line("const unsigned own_row = static_cast<unsigned>(item) / {};", items / strips);
  if (!piece.is_unrolled) out_.line("if (own_row >= {}) break;", count);
  if (piece.is_unrolled && items % groups != 0 && items % groups <= groups * 3 / 4)
    out_.line("if (round == {} && item >= {}) break;", items / groups, items);
  out_.line("const int64_t row = {};",
            piece.is_unrolled ? fmt::format("cuda::lesser(own_row, {} - 1)", count) : "own_row");
  out_.line("[[maybe_unused]] const int64_t i0 = {};",
            strip == 1 ? "first + static_cast<unsigned>(row)"
                       : fmt::format("(first + {0} * static_cast<unsigned>(row)) / {0}", strip));
  if (strips > 1) printer_.bind(ir::index(tile_row_position, strips), "row");
  if (items > 1) printer_.bind(ir::index(item_position, items), "item");
  ir::Shape shape = piece.elements.shape;
  shape[0] = strips;
  writer_.declare_indices(ir::index(item_position, items), shape, 0, 1);
  for (const Early& early : piece.early) {
    if (!early.array.empty()) writer_.bind(early.fetch, early.array + "[round]");
  }
}

void TileStage::write_loads(Piece& piece, bool only_constants) {
  std::vector<std::pair<Early*, std::string>> wanted;
  for (Early& early : piece.early) {
    const Fetch& fetch = early.fetch;
    const bool is_constant = fetch.buffer()->role == ir::Role::constant && !fetch.start()->reads_memory &&
                             !fetch.mask()->reads_memory;
    if (!early.array.empty() || (only_constants && !is_constant)) continue;
    wanted.emplace_back(&early, printer_.fresh_name('f'));
    out_.line("cuda::Vector<{}, {}> {}[{}] = {{}};", cpp_type(fetch.buffer()->type), fetch.loads.size(),
              wanted.back().second, piece.rounds);
  }
  if (wanted.empty()) return;
  if (!only_constants) function_.await_earlier_kernels();
  const ExprPrinter::Scope scope(printer_);
  open_rounds(piece);
  for (const auto& [early, array] : wanted) {
    const std::string load = writer_.load_of(early->fetch);
    out_.line("{}[round] = {};", array, load);
    early->array = array;
    writer_.bind(early->fetch, array + "[round]");
  }
  out_.close();
}

void TileStage::write_early_loads() {
  for (const bool only_constants : {true, false}) {
    for (Piece& piece : pieces_) {
      if (!only_constants || !function_.has_waited) write_loads(piece, only_constants);
    }
  }
}

void TileStage::write_rest() {
  function_.await_earlier_kernels();
  for (const Piece& piece : pieces_) {
    const ExprPrinter::Scope scope(printer_);
    const int64_t strip = piece.elements.strip_rows();
    open_rounds(piece);
    writer_.write_item(piece.elements, piece.late, piece.lanes,
                       !piece.is_unrolled ? ""
                       : strip == 1       ? "own_row < count"
                                          : fmt::format("own_row < count / {}", strip));
    out_.close();
  }
}

}  // namespace onnx2cpp::codegen::cuda
