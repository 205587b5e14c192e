#include "codegen/cpu/loops.hpp"

#include <algorithm>
#include <functional>

#include "codegen/cpu/groups.hpp"
#include "codegen/cpu/vector_forms.hpp"
#include "codegen/cpu/vector_printer.hpp"
#include "codegen/passes/analysis.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

using layout::most_lanes;

using Axes = std::vector<std::size_t>;
using Body = std::function<void()>;

const char* simd_combine(Combine combine) {
  switch (combine) {
    case Combine::sum: return "simd::Sum";
    case Combine::product: return "simd::Product";
    case Combine::min: return "simd::Min";
    default: return "simd::Max";
  }
}

class LoopWriter {
 public:
  LoopWriter(KernelWriter& writer, const Nest& nest, std::optional<std::size_t> lane_axis, bool is_padded)
      : writer_(writer),
        out_(writer.out),
        scalars_(writer.scalars),
        nest_(nest),
        extents_(nest.all_extents()),
        lane_axis_(lane_axis),
        is_padded_(is_padded) {
    for (std::size_t axis = 0; axis < extents_.size(); ++axis) {
      if (extents_[axis].is(1)) continue;
      unopened_ |= std::uint64_t{1} << axis;
      if (axis != lane_axis) (axis < nest.shape.size() ? kept_ : reduced_).push_back(axis);
    }
    if (lane_axis && *lane_axis < nest.shape.size() && !is_padded)
      transposed_ = transposed_axis(nest, *lane_axis);
    if (transposed_) {
      std::erase(kept_, *transposed_);
    } else if (lane_axis && (*lane_axis < nest.shape.size() || has_whole_vectors()) && !kept_.empty() &&
               extents_[kept_.back()]->low >= group_size && shares_loads(nest, kept_.back())) {
      members_ = members_of_group(nest, kept_.back());
    }
  }

  void write() {
    // Reads leave a loop only if it is sure to run.
    Expr has_work = true;
    for (const Expr extent : nest_.shape) has_work = has_work && extent > 0;
    const ExprPrinter::Scope scope(scalars_);
    has_work.is(1) ? out_.open("") : out_.open("if ({})", scalars_.print(has_work));
    for_each(kept_, [&] {
      if (!lane_axis_) return write_scalar();
      writer_.need("simd_loops.hpp");
      writer_.need("simd_memory.hpp");
      if (transposed_) return write_transposed();
      *lane_axis_ < nest_.shape.size() ? write_across_outputs() : write_across_terms();
    });
    out_.close();
  }

 private:
  Expr lane_index() const { return index(*lane_axis_, extents_[*lane_axis_]); }

  bool has_whole_vectors() const { return is_padded_ || floor_mod(extents_[*lane_axis_], most_lanes).is(0); }

  void hoist() {
    const bool terms_exist =
        std::all_of(nest_.reduced.begin(), nest_.reduced.end(), [](Expr extent) { return extent->low > 0; });
    for (const Nest& member : members_)
      scalars_.hoist(member.expressions(), unopened_, terms_exist && nest_.mask.is(1));
  }

  /// Writes a block in which the axis has its index. The head takes the extent's text.
  void within(std::size_t axis, const std::function<std::string(const std::string&)>& head, const char* tail,
              const Body& body) {
    hoist();
    out_.open("{}", head(scalars_.declare(extents_[axis])));
    const ExprPrinter::Scope scope(scalars_);
    unopened_ ^= std::uint64_t{1} << axis;
    body();
    unopened_ ^= std::uint64_t{1} << axis;
    out_.close(tail);
  }

  // At -O2 compilers leave even a loop of three moves rolled.
  bool is_short(std::span<const std::size_t> axes) const {
    constexpr std::int64_t most_unrolled_loads = 32;
    if ((lane_axis_ && !is_one_vector(*lane_axis_)) || !reduced_.empty()) return false;
    Expr loads = std::max<std::size_t>(find_all(nest_.value, Op::load).size(), 1);
    for (const std::size_t axis : axes) loads = loads * extents_[axis];
    return loads.is_constant() && *loads.as_int() <= most_unrolled_loads &&
           post_order({nest_.value}).size() < 32;
  }

  bool is_one_vector(std::size_t axis) const { return extents_[axis]->high <= most_lanes / 2; }

  // The last group moves back to end with the axis, and writes some outputs again.
  void for_each_group(std::size_t axis, const Body& body) {
    const auto head = [](const std::string& extent) {
      return fmt::format("for (int64_t group = 0; group < {}; group += {})", extent, group_size);
    };
    within(axis, head, "", [&] {
      out_.line("const int64_t i{} = scalar::min<int64_t>(group, {});", axis,
                scalars_.print(extents_[axis] - group_size));
      body();
    });
  }

  void for_each(std::span<const std::size_t> axes, const Body& body) {
    if (axes.empty()) return body();
    if (members_.size() > 1 && axes[0] == kept_.back()) return for_each_group(axes[0], body);
    if (is_short(axes)) {
      hoist();
      writer_.need("simd.hpp");
      out_.line("ONNX2CPP_UNROLL_BY({})", literal(extents_[axes[0]]));
    }
    within(
        axes[0],
        [&](const std::string& extent) {
          return fmt::format("for (int64_t i{0} = 0; i{0} < {1}; ++i{0})", axes[0], extent);
        },
        "", [&] { for_each(axes.subspan(1), body); });
  }

  void if_unmasked(const Body& body) {
    if (nest_.mask.is(1)) return body();
    out_.open("if ({})", scalars_.print(nest_.mask));
    const ExprPrinter::Scope scope(scalars_);
    body();
    out_.close();
  }

  Expr stored_value() const {
    return nest_.is_scatter ? combined(nest_.combine, load(nest_.output, {nest_.offset}), nest_.value)
                            : nest_.value;
  }

  void assign_output(const std::string& value) {
    out_.line("{}[{}] = {};", writer_.name(nest_.output), scalars_.print(nest_.offset), value);
  }

  // A C++ variable, as an expression that can be computed with.
  Expr variable(const std::string& name, Expr start) {
    const Expr stand_in = load(new_buffer(Role::variable, start.type(), {}, name), {0});
    out_.line("{} {} = {};", cpp_type(start.type()), name, literal(start));
    scalars_.bind(stand_in, name);
    return stand_in;
  }

  void write_scalar() {
    if (nest_.reduced.empty()) return if_unmasked([&] { assign_output(scalars_.print(stored_value())); });
    if (nest_.combine > Combine::max) return write_search();
    // One float would lose the small terms of a long sum.
    const bool widens = nest_.combine == Combine::sum && nest_.value.type() == DType::float32;
    const Expr term = widens ? cast(DType::float64, nest_.value) : nest_.value;
    const Expr total = variable("total", identity_of(nest_.combine, term.type()));
    for_each(reduced_,
             [&] { out_.line("total = {};", scalars_.print(combined(nest_.combine, total, term))); });
    assign_output(scalars_.print(cast(nest_.value.type(), total)));
  }

  void write_search() {
    const Expr best = variable("best", identity_of(nest_.combine, nest_.value.type()));
    out_.line("int64_t position = 0;");
    for_each(reduced_, [&] {
      const std::string value = scalars_.declare(nest_.value);
      const Expr is_beyond = nest_.combine == Combine::arg_max ? nest_.value > best : nest_.value < best;
      out_.open("if ({})", scalars_.print(is_beyond || (is_nan(nest_.value) && !is_nan(best))));
      const ExprPrinter::Scope scope(scalars_);
      out_.line("best = {};", value);
      out_.line("position = {};",
                scalars_.print(linearize(indices(nest_.reduced, nest_.shape.size()), nest_.reduced)));
      out_.close();
    });
    assign_output("position");
  }

  /// Declares `total`: the reduced axes joined, with the innermost taken by a fold of the runtime.
  void write_total(std::span<const std::size_t> outer, std::size_t innermost) {
    const std::string identity = literal(identity_of(nest_.combine, DType::float32));
    const char* op = simd_combine(nest_.combine);
    const bool is_lanes = innermost == lane_axis_;
    Expr parts = 1;
    for (const std::size_t axis : outer) parts = parts * extents_[axis];
    const bool is_long = nest_.combine == Combine::sum && parts->high > layout::summed_block;
    is_long ? out_.line("simd::LongSum parts;")
            : out_.line("simd::Floats total = simd::splat({});", identity);
    const std::string taker = is_long ? "parts.add(" : fmt::format("total = {}::join(total, ", op);
    for_each(outer, [&] {
      within(
          innermost,
          [&](const std::string& extent) {
            return fmt::format(
                "{6}simd::{1}<{0}>({2}, {3}, [&]([[maybe_unused]] int64_t i{4}{5}) "
                "ONNX2CPP_INLINED",
                op, is_lanes ? "fold_vectors" : "fold", identity, extent, innermost,
                is_lanes ? ", [[maybe_unused]] int count" : "", taker);
          },
          "));",
          [&] {
            out_.line("return {};", VectorPrinter(writer_, lane_index()).print_terms({nest_.value})[0]);
          });
    });
    if (is_long) out_.line("const simd::Floats total = parts.result();");
  }

  // Of a window's loads only the furthest meets new data, and a group doesn't read that in an order which the
  // hardware foresees.
  void prefetch_leading_edge() {
    Expr edge;
    for (const Expr node : find_all(nest_.value, Op::load)) {
      if (node->buffer->data || !node.operand(1).uses_index(kept_.back()) || node.operand(1)->reads_memory)
        continue;
      if (!edge.defined() || (node.operand(1) > edge.operand(1)).is(1)) edge = node;
    }
    const Expr position = index(kept_.back(), extents_[kept_.back()]);
    const std::optional<Expr> stride = edge.defined() ? stride_of(edge.operand(1), position) : std::nullopt;
    // Smaller tensors are in the second-level cache.
    if (!stride || typical(*stride) < most_lanes || typical(edge->buffer->shape) < 1 << 17) return;
    for (std::int64_t place = 0; place < group_size; ++place) {
      out_.line("simd::prefetch({}, {});", writer_.name(edge->buffer),
                scalars_.print(edge.operand(1) + *stride * (2 * group_size + place)));
    }
  }

  void for_each_vector(const Body& body) {
    const auto head = [&](const std::string& extent) {
      return fmt::format("simd::{}({}, [&](int64_t i{}, [[maybe_unused]] int count) ONNX2CPP_INLINED",
                         has_whole_vectors() ? "for_whole_vectors" : "for_vectors", extent, *lane_axis_);
    };
    within(*lane_axis_, head, ");", body);
  }

  /// Declares `total0` and so on: the reduced axes joined, for each member of a group.
  void write_group_totals() {
    for (std::size_t place = 0; place < members_.size(); ++place)
      out_.line("simd::Floats total{} = simd::splat({});", place,
                literal(identity_of(nest_.combine, DType::float32)));
    for_each(reduced_, [&] {
      VectorPrinter vectors(writer_, lane_index());
      const auto join_terms = [&] {
        const std::vector<std::string> terms = vectors.print_terms(values_of(members_));
        for (std::size_t place = 0; place < terms.size(); ++place)
          out_.line("total{0} = {1}::join(total{0}, {2});", place, simd_combine(nest_.combine), terms[place]);
      };
      if (*lane_axis_ < nest_.shape.size()) return join_terms();
      hoist();
      vectors.point_masked_loads(values_of(members_));
      for_each_vector(join_terms);
    });
  }

  void write_vector(VectorPrinter& vectors) {
    if (!reduced_.empty() && members_.size() > 1) {
      write_group_totals();
      for (std::size_t place = 0; place < members_.size(); ++place)
        vectors.store(nest_.output, members_[place].offset, fmt::format("total{}", place));
      return;
    }
    if (!reduced_.empty()) {
      write_total(std::span(reduced_).first(reduced_.size() - 1), reduced_.back());
      return vectors.store(nest_.output, nest_.offset, "total");
    }
    if (members_.size() > 1) prefetch_leading_edge();
    const std::vector<std::string> texts =
        vectors.print(nest_.is_scatter ? std::vector{stored_value()} : values_of(members_));
    for (std::size_t place = 0; place < texts.size(); ++place)
      vectors.store(nest_.output, members_[place].offset, texts[place]);
  }

  void write_across_outputs() {
    if_unmasked([&] {
      VectorPrinter vectors(writer_, lane_index());
      hoist();
      if (reduced_.empty()) vectors.point_masked_loads(values_of(members_));
      for_each_vector([&] { write_vector(vectors); });
    });
  }

  void write_transposed() {
    writer_.need("transpose.hpp");
    const Expr column = index(*transposed_, extents_[*transposed_]);
    const Expr pitch = stride_of(nest_.offset, lane_index()).value();
    const std::string target = writer_.address(nest_.output, nest_.offset - column - lane_index() * pitch);
    const std::string pitch_text = scalars_.declare(pitch);
    const std::string columns = scalars_.declare(extents_[*transposed_]);
    const auto head = [&](const std::string& rows) {
      return fmt::format(
          "simd::for_transposed({}, {}, {}, {}, [&]([[maybe_unused]] int64_t i{}, [[maybe_unused]] int64_t "
          "i{}, "
          "[[maybe_unused]] int count) ONNX2CPP_INLINED",
          target, pitch_text, rows, columns, *lane_axis_, *transposed_);
    };
    within(*lane_axis_, head, ");",
           [&] { out_.line("return {};", VectorPrinter(writer_, lane_index()).print({nest_.value})[0]); });
  }

  void write_across_terms() {
    if (members_.size() > 1) {
      write_group_totals();
      for (std::size_t place = 0; place < members_.size(); ++place) {
        out_.line("{}[{}] = simd::fold_lanes<{}>(total{});", writer_.name(nest_.output),
                  scalars_.print(members_[place].offset), simd_combine(nest_.combine), place);
      }
      return;
    }
    write_total(reduced_, *lane_axis_);
    assign_output(fmt::format("simd::fold_lanes<{}>(total)", simd_combine(nest_.combine)));
  }

  KernelWriter& writer_;
  CodeWriter& out_;
  ExprPrinter& scalars_;
  const Nest& nest_;
  std::vector<Nest> members_{nest_};  ///< What one iteration computes: the nest, or a group of its places.
  Shape extents_;
  std::optional<std::size_t> lane_axis_;
  std::optional<std::size_t> transposed_;
  bool is_padded_;
  Axes kept_;  ///< These two leave out the lane axis, and axes of extent 1.
  Axes reduced_;
  std::uint64_t unopened_ = 0;
};

}  // namespace

void write_loops(KernelWriter& writer, const Nest& nest) {
  LoopWriter(writer, nest, choose_lane_axis(nest), false).write();
}

void write_padded_loops(KernelWriter& writer, const Nest& nest) {
  LoopWriter(writer, nest, nest.shape.size() - 1, true).write();
}

}  // namespace onnx2cpp::codegen::cpu
