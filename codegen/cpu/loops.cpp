// Writes the loops of one nest.

#include <algorithm>
#include <array>

#include "codegen/cpu/vector_printer.hpp"
#include "codegen/schedule/byte_functions.hpp"
#include "codegen/schedule/byte_sums.hpp"
#include "codegen/text/text.hpp"
#include "rmodel/ir/index_math.hpp"
#include "rmodel/ir/traverse.hpp"

namespace onnx2cpp::codegen::cpu {

using namespace ir;  // NOLINT(google-build-using-namespace)

namespace {

using Body = Code::Body;

const char* simd_combine(Combine combine) {
  constexpr std::array names{"simd::Sum", "simd::Product", "simd::Min", "simd::Max"};
  return names.at(static_cast<std::size_t>(combine));
}

class LoopWriter {
 public:
  LoopWriter(KernelCode& code, const LoopNest& plan)
      : code_(code),
        plan_(plan),
        members_(plan.members),
        nest_(members_.front()),
        extents_(nest_.all_extents()) {
    for (std::size_t axis = 0; axis < extents_.size(); ++axis)
      unopened_ |= extents_[axis].is(1) ? 0 : std::uint64_t{1} << axis;
  }

  void write() {
    code_.name_axes(nest_.shape, nest_.reduced, !nest_.shape.empty() && nest_.shape[0]->has_late_dim);
    const auto write_element = [&] {
      if (!plan_.lane_axis) return write_scalar();
      code_.need("simd_loops.hpp");
      code_.need("simd_memory.hpp");
      if (plan_.transposed_axis) return write_transposed();
      if (is_narrow_copy()) return write_copy();
      if (is_pool_of_bytes()) return write_pool();
      if (const std::optional<ByteSum> sum = sum_of_bytes()) return write_sum(*sum);
      keeps_lanes() ? write_across_outputs() : write_across_terms();
    };
    const auto body = [&] { for_each(plan_.kept, write_element); };
    const Expr has_work = plan_.has_work;
    code_.scoped([&] { has_work.is(1) ? code_.block("", body) : code_.branch(code_.print(has_work), body); });
  }

 private:
  Expr lane_index() const { return index(*plan_.lane_axis, extents_[*plan_.lane_axis]); }
  bool keeps_lanes() const { return *plan_.lane_axis < nest_.shape.size(); }
  std::string identity() const { return literal(identity_of(nest_.combine, DType::float32)); }
  std::string parameter(std::size_t axis) const {
    return "[[maybe_unused]] int64_t " + code_.index_name(axis);
  }

  void hoist() {
    const bool terms_exist = std::ranges::all_of(nest_.reduced, [](Expr extent) { return extent->low > 0; });
    for (const Nest& member : members_)
      code_.hoist(member.expressions(), unopened_, terms_exist && nest_.mask.is(1));
  }

  /// Comes before the loop over an axis.
  std::string extent_of(std::size_t axis) {
    hoist();
    return code_.declare(extents_[axis]);
  }

  /// The body of that loop.
  Body within(std::size_t axis, Body body) {
    return [this, axis, body = std::move(body)] {
      unopened_ ^= std::uint64_t{1} << axis;
      body();
      unopened_ ^= std::uint64_t{1} << axis;
    };
  }

  void for_each(std::span<const std::size_t> axes, const Body& body) {
    if (axes.empty()) return body();
    const std::size_t axis = axes.front();
    const std::string extent = extent_of(axis);
    if (members_.size() > 1 && !plan_.is_interleaved && axis == plan_.kept.back()) {
      // The last group moves back to end with the axis, and writes some outputs again.
      return code_.loop(
          {.name = "group", .end = extent, .step = std::to_string(members_.size())}, within(axis, [&] {
            code_.let("const int64_t", code_.index_name(axis),
                      code_.format("scalar::min<int64_t>(group, {})", extents_[axis] - members_.size()));
            body();
          }));
    }
    const bool is_unrolled = (plan_.unrolled_axes >> axis & 1) != 0;
    if (is_unrolled) code_.need("simd.hpp");
    code_.loop({code_.index_name(axis), extent, is_unrolled ? "ONNX2CPP_UNROLL_BY(" + extent + ")" : ""},
               within(axis, [&] { for_each(axes.subspan(1), body); }));
  }

  void for_each_vector(const Body& body) {
    const std::size_t axis = *plan_.lane_axis;
    code_.call_with(
        fmt::format("simd::for_{}vectors({}, ", plan_.has_whole_vectors ? "whole_" : "", extent_of(axis)),
        fmt::format("int64_t {}, [[maybe_unused]] int count", code_.index_name(axis)), within(axis, body));
  }

  void if_unmasked(const Body& body) {
    nest_.mask.is(1) ? body() : code_.branch(code_.print(nest_.mask), body);
  }

  Expr stored_value() const {
    return nest_.is_scatter ? combined(nest_.combine, load(nest_.output, {nest_.offset}), nest_.value)
                            : nest_.value;
  }

  void assign_output(const std::string& value) {
    code_.line("{}[{}] = {};", nest_.output, nest_.offset, value);
  }

  Expr variable(const std::string& name, Expr start) {
    code_.let(cpp_type(start.type()), name, literal(start));
    return code_.stand_in(start.type(), name);
  }

  void write_scalar() {
    if (nest_.reduced.empty()) return if_unmasked([&] { assign_output(code_.print(stored_value())); });
    if (nest_.combine > Combine::max) return write_search();
    // One float would lose the small terms of a long sum.
    const bool widens = nest_.combine == Combine::sum && nest_.value.type() == DType::float32;
    const Expr term = widens ? cast(DType::float64, nest_.value) : nest_.value;
    const Expr total = variable("total", identity_of(nest_.combine, term.type()));
    for_each(plan_.reduced, [&] { code_.line("total = {};", combined(nest_.combine, total, term)); });
    assign_output(code_.print(cast(nest_.value.type(), total)));
  }

  void write_search() {
    const Expr best = variable("best", identity_of(nest_.combine, nest_.value.type()));
    code_.let("int64_t", "position", "0");
    for_each(plan_.reduced, [&] {
      const std::string value = code_.declare(nest_.value);
      const Expr is_beyond = nest_.combine == Combine::arg_max ? nest_.value > best : nest_.value < best;
      code_.branch(code_.print(is_beyond || (is_nan(nest_.value) && !is_nan(best))), [&] {
        code_.line("best = {};", value);
        code_.line("position = {};", linearize(indices(nest_.reduced, nest_.shape.size()), nest_.reduced));
      });
    });
    assign_output("position");
  }

  /// Declares `total`: the reduced axes joined, with the innermost taken by a fold of the runtime.
  void write_total(std::span<const std::size_t> outer, std::size_t innermost) {
    const char* op = simd_combine(nest_.combine);
    const bool is_lanes = innermost == plan_.lane_axis;
    Expr parts = 1;
    for (const std::size_t axis : outer) parts = parts * extents_[axis];
    const bool is_long = nest_.combine == Combine::sum && parts->high > layout::summed_block;
    is_long ? code_.line("simd::LongSum parts;")
            : code_.let("simd::Floats", "total", "simd::splat(" + identity() + ")");
    const std::string taker = is_long ? "parts.add(" : fmt::format("total = {}::join(total, ", op);
    const auto write_term = [&] {
      code_.line("return {};", VectorPrinter(code_, lane_index()).print_terms({nest_.value})[0]);
    };
    for_each(outer, [&] {
      code_.call_with(fmt::format("{}simd::fold{}<{}>({}, {}, ", taker, is_lanes ? "_vectors" : "", op,
                                  identity(), extent_of(innermost)),
                      parameter(innermost) + (is_lanes ? ", [[maybe_unused]] int count" : ""),
                      within(innermost, write_term), "));");
    });
    if (is_long) code_.let("const simd::Floats", "total", "parts.result()");
  }

  /// Declares a total for each member of a group, and gives their names.
  std::vector<std::string> write_group_totals() {
    std::vector<std::string> totals;
    while (totals.size() < members_.size())
      code_.let("simd::Floats", totals.emplace_back(fmt::format("total{}", totals.size())),
                "simd::splat(" + identity() + ")");
    for_each(plan_.reduced, [&] {
      VectorPrinter vectors(code_, lane_index());
      const auto join_terms = [&] {
        const std::vector<std::string> terms = vectors.print_terms(values_of(members_));
        for (std::size_t place = 0; place < terms.size(); ++place)
          code_.line("{0} = {1}::join({0}, {2});", totals[place], simd_combine(nest_.combine), terms[place]);
      };
      if (keeps_lanes()) return join_terms();
      hoist();
      vectors.point_masked_loads(values_of(members_));
      for_each_vector(join_terms);
    });
    return totals;
  }

  /// The vectors that the members store.
  std::vector<std::string> write_vectors(VectorPrinter& vectors) {
    if (plan_.reduced.empty())
      return vectors.print(nest_.is_scatter ? std::vector{stored_value()} : values_of(members_));
    if (members_.size() > 1) return write_group_totals();
    write_total(std::span(plan_.reduced).first(plan_.reduced.size() - 1), plan_.reduced.back());
    return {"total"};
  }

  void write_across_outputs() {
    if_unmasked([&] {
      VectorPrinter vectors(code_, lane_index());
      hoist();
      if (plan_.reduced.empty()) vectors.point_masked_loads(values_of(members_));
      for_each_vector([&] {
        for (const Expr offset : plan_.prefetched_offsets)
          code_.line("simd::prefetch({}, {});", plan_.prefetched, offset);
        if (plan_.is_interleaved) return vectors.store_interleaved(members_);
        if (!nest_.is_scatter && plan_.reduced.empty() && vectors.store_rounded(members_)) return;
        const std::vector<std::string> texts = write_vectors(vectors);
        for (std::size_t place = 0; place < texts.size(); ++place)
          vectors.store(nest_.output, members_[place].offset, texts[place]);
      });
    });
  }

  bool maps_runs() const {
    return !nest_.is_scatter && nest_.reduced.empty() && stride_of(nest_.offset, lane_index()) == Expr(1);
  }
  bool is_run(Expr value) const {
    return value.op() == Op::load && stride_of(value.operand(1), lane_index()) == Expr(1);
  }

  std::string run_of(Expr value) { return code_.address(value->buffer, value.operand(1) - lane_index()); }

  /// Lanes would widen each element to a float.
  bool is_narrow_copy() const {
    const Expr value = nest_.value;
    return maps_runs() && members_.size() == 1 && is_run(value) && value.operand(0).is(1) &&
           byte_size(value.type()) < 4;
  }

  /// Here too. A masked run is read from the runtime's zeros.
  bool is_pool_of_bytes() const {
    if (!maps_runs() || nest_.value.type() != DType::uint8 || nest_.value.op() != Op::max) return false;
    const bool is_short = extents_[*plan_.lane_axis]->high <= layout::zero_count;
    return std::ranges::all_of(members_, [&](const Nest& member) {
      return std::ranges::all_of(compared_in(member.value), [&](Expr value) {
        return is_run(value) &&
               (value.operand(0).is(1) || (is_short && !value.operand(0).uses_index(*plan_.lane_axis)));
      });
    });
  }

  void write_pool() {
    code_.need("byte_runs.hpp");
    const std::string count = extent_of(*plan_.lane_axis);
    for (const Nest& member : members_) {
      std::vector<std::string> sources;
      for (const Expr value : compared_in(member.value)) {
        const std::string address = run_of(value);
        sources.push_back(value.operand(0).is(1)
                              ? address
                              : code_.format("{} ? {} : bytes::zeros()", value.operand(0), address));
      }
      code_.line("bytes::store_largest({}, {{{}}}, {});",
                 code_.address(member.output, member.offset - lane_index()), join(sources), count);
    }
  }

  std::optional<ByteSum> sum_of_bytes() const {
    const auto is_whole_run = [&](Expr value) { return is_run(value) && value.operand(0).is(1); };
    if (!maps_runs() || members_.size() > 1 || nest_.value.type() != DType::uint8 ||
        !std::ranges::all_of(find_all(nest_.value, Op::load), is_whole_run))
      return std::nullopt;
    return byte_sum_of(nest_.value);
  }

  void write_sum(const ByteSum& sum) {
    code_.need("byte_runs.hpp");
    const std::string count = extent_of(*plan_.lane_axis);
    const std::string target = code_.address(nest_.output, nest_.offset - lane_index());
    const std::string left = run_of(sum.left);
    code_.line("bytes::FixedPointSum{{{}, {}, {}, {}, {}, {}}}({}, {}, {}, {});", sum.left_factor,
               sum.right_factor, sum.start, sum.bits, sum.low, sum.high, target, left, run_of(sum.right),
               count);
  }

  void write_copy() {
    const std::string count = extent_of(*plan_.lane_axis);
    const std::string target = code_.address(nest_.output, nest_.offset - lane_index());
    code_.line("simd::copy({}, {}, {});", target, run_of(nest_.value), count);
  }

  void write_transposed() {
    code_.need("transpose.hpp");
    const std::size_t across = *plan_.transposed_axis;
    const Expr pitch = stride_of(nest_.offset, lane_index()).value();
    const std::string target =
        code_.address(nest_.output, nest_.offset - index(across, extents_[across]) - lane_index() * pitch);
    const std::string pitch_text = code_.declare(pitch);
    const std::string columns = code_.declare(extents_[across]);
    code_.call_with(
        fmt::format("simd::for_transposed({}, {}, {}, {}, ", target, pitch_text, extent_of(*plan_.lane_axis),
                    columns),
        fmt::format("{}, {}, [[maybe_unused]] int count", parameter(*plan_.lane_axis), parameter(across)),
        [&] { code_.line("return {};", VectorPrinter(code_, lane_index()).print({nest_.value})[0]); });
  }

  void write_across_terms() {
    if (members_.size() == 1) write_total(plan_.reduced, *plan_.lane_axis);
    const std::vector<std::string> totals =
        members_.size() > 1 ? write_group_totals() : std::vector<std::string>{"total"};
    for (std::size_t place = 0; place < totals.size(); ++place)
      code_.line("{}[{}] = simd::fold_lanes<{}>({});", nest_.output, members_[place].offset,
                 simd_combine(nest_.combine), totals[place]);
  }

  KernelCode& code_;
  const LoopNest& plan_;
  const std::vector<Nest>& members_;
  const Nest& nest_;
  Shape extents_;
  std::uint64_t unopened_ = 0;
};

}  // namespace

void write_loops(KernelCode& code, const LoopNest& loops) { LoopWriter(code, loops).write(); }

}  // namespace onnx2cpp::codegen::cpu
