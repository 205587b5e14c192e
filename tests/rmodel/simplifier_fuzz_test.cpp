// Builds random expressions, and beside each the values that its operations give when applied as written.
// The simplified expression must have those values, and they must lie within the bounds that it claims.
#include <algorithm>
#include <limits>
#include <random>

#include "rmodel/ir/context.hpp"
#include "rmodel/ir/tape.hpp"
#include "tests/support/catch.hpp"

namespace onnx2cpp::ir {
namespace {

/// An expression, and its value at each index of the box.
struct Witness {
  Expr expression;
  std::vector<Bits> values;
  std::string spelling;
};

class Fuzzer {
 public:
  explicit Fuzzer(unsigned seed) : random_(seed) {
    const Expr rows = new_dim(DimKind::free);
    const Expr columns = new_dim(DimKind::free);
    machine_.set_dim(rows, pick({1, 2, 5}));
    machine_.set_dim(columns, pick({1, 3, 4}));
    const Shape box{pick({rows, rows * 2, Expr(4)}), pick({columns, columns + 1, rows * columns, Expr(6)}),
                    3};
    extents_ = machine_.extents_of(box);
    for (const Expr size : {rows, columns, box[0], box[1], Expr(2), Expr(3), box[1] * 3})
      sizes_.push_back(leaf(size));
    pool_ = sizes_;
    for (const Expr position : indices(box)) pool_.push_back(leaf(position));
    pool_.push_back(leaf((index(0, box[0]) * box[1] + index(1, box[1])) * 3 + index(2, 3)));
  }

  /// Adds an operation of the kind that index arithmetic is made of.
  void grow_index() {
    const Witness value = of_type(DType::int64);
    const Witness other = chance() ? of_type(DType::int64) : leaf(pick({-7, -2, -1, 0, 1, 2, 3, 6, 12}));
    switch (below(4)) {
      case 0:
        return add(pick({Op::floor_div, Op::floor_mod, Op::div, Op::rem, Op::mul}),
                   {value, sizes_[below(sizes_.size())]});
      case 1:
        return add(pick({Op::add, Op::add, Op::sub, Op::mul, Op::floor_div, Op::floor_mod}), {value, other});
      case 2: return add(pick({Op::min, Op::max, Op::less, Op::less_equal, Op::equal}), {value, other});
      default: return grow_logic(value, other);
    }
  }

  /// Adds any operation on any type, with extreme operands.
  void grow_any() {
    const DType type = pick({DType::int64, DType::int64, DType::int32, DType::int8, DType::uint8,
                             DType::uint64, DType::float32, DType::float64});
    const Witness value = of_type(type);
    const Witness other = chance() ? of_type(type) : extreme(type);
    switch (below(6)) {
      case 0:
        return convert(pool_[below(pool_.size())],
                       chance() ? type : pick({DType::float16, DType::bfloat16, DType::boolean}));
      case 1: return add(pick({Op::neg, Op::abs}), {value});
      case 2: return grow_logic(value, other);
      case 3:
        if (is_float(type)) return add(pick({Op::floor, Op::round, Op::is_nan}), {value});
        return add(pick({Op::bit_and, Op::bit_or, Op::bit_xor, Op::shift_left, Op::shift_right, Op::pow}),
                   {value, other});
      default:
        return add(pick({Op::add, Op::sub, Op::mul, Op::div, Op::rem, Op::floor_div, Op::floor_mod, Op::min,
                         Op::max, Op::less, Op::less_equal, Op::equal}),
                   {value, other});
    }
  }

  /// What is wrong with the newest expression, if anything.
  std::string fault() {
    Witness& witness = pool_.back();
    const Expr expression = witness.expression;
    const std::vector<Bits> values = values_of(expression);
    for (std::size_t point = 0; point < values.size(); ++point) {
      if (agree(expression, values[point], witness.values[point])) continue;
      return witness.spelling + " became " + to_string(expression) + " in [" +
             std::to_string(expression->low) + ", " + std::to_string(expression->high) + "], which is " +
             std::to_string(static_cast<std::int64_t>(values[point])) + " for " +
             std::to_string(static_cast<std::int64_t>(witness.values[point]));
    }
    witness.values = values;  // min and max may have given the other zero.
    return {};
  }

 private:
  std::size_t below(std::size_t count) { return random_() % count; }
  bool chance() { return below(2) == 0; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  static bool agree(Expr expression, Bits got, Bits wanted) {
    if (is_float(expression.type())) {
      const Expr left = cast(DType::float64, Expr::from_bits(expression.type(), got));
      const Expr right = cast(DType::float64, Expr::from_bits(expression.type(), wanted));
      return left.as_double() == right.as_double() || (is_nan(left) && is_nan(right)).is(1);
    }
    const auto value = static_cast<std::int64_t>(wanted);
    return got == wanted &&
           (expression.type() == DType::uint64 || (expression->low <= value && value <= expression->high));
  }

  std::vector<Bits> values_of(Expr expression) {
    std::vector<Bits> values;
    for (Tape tape(machine_, {expression}, extents_); tape.advance();)
      values.insert(values.end(), tape.result(0), tape.result(0) + tape.count());
    return values;
  }

  Witness leaf(Expr expression) { return {expression, values_of(expression), to_string(expression)}; }

  Expr extreme_constant(DType type) {
    const double nan = std::numeric_limits<double>::quiet_NaN();
    return pick(
        {lowest(type), highest(type),
         constant(type, pick({0.0, -0.0, 1.0, -1.0, 2.0, 0.5, 7.0, 63.0, 300.0, 0x1p31, 0x1p62, nan}))});
  }

  /// A constant, or a load that hides one.
  Witness extreme(DType type) {
    if (chance()) return leaf(extreme_constant(type));
    std::vector<std::byte> bytes(3 * byte_size(type));
    for (int position = 0; position < 3; ++position)
      write_element(type, bytes.data(), position, extreme_constant(type)->payload);
    const Buffer* input = new_buffer(Role::input, type, {3}, "input");
    machine_.set_input(input, TensorData(type, {3}, bytes));
    return leaf(load(input, {index(2, 3)}));
  }

  /// Favours the newest, so that expressions grow deep.
  Witness of_type(DType type) {
    for (auto witness = pool_.rbegin(); witness != pool_.rend(); ++witness) {
      if (witness->expression.type() == type && below(4) == 0) return *witness;
    }
    return type == DType::int64 ? pool_[below(sizes_.size() + 4)] : extreme(type);
  }

  void grow_logic(const Witness& value, const Witness& other) {
    const Witness condition = of_type(DType::boolean);
    if (chance()) return add(Op::select, {condition, value, other});
    if (below(3) == 0) return add(Op::logical_not, {condition});
    add(pick({Op::logical_and, Op::logical_or}), {condition, of_type(DType::boolean)});
  }

  void convert(const Witness& source, DType type) {
    record(Op::cast, cast(type, source.expression), {source});
  }

  /// The simplifier takes it that no int64 is divided by zero, and that arithmetic on positions doesn't
  /// overflow.
  static bool is_outside_contract(Op op, const Witness& left, const Witness& right) {
    if (right.expression.type() != DType::int64) return false;
    if (op == Op::div || op == Op::rem || op == Op::floor_div || op == Op::floor_mod) {
      return std::count(right.values.begin(), right.values.end(), 0) != 0;
    }
    const bool limits = op == Op::min || op == Op::max || op == Op::select;
    if (limits || left.expression->reads_memory || right.expression->reads_memory) return false;
    return is_huge(left) || is_huge(right);
  }

  static bool is_huge(const Witness& witness) {
    return std::any_of(witness.values.begin(), witness.values.end(), [](Bits value) {
      return std::abs(static_cast<double>(static_cast<std::int64_t>(value))) > 1e9;
    });
  }

  void add(Op op, const std::vector<Witness>& operands) {
    if (is_outside_contract(op, operands.front(), operands.back())) return;
    std::vector<Expr> expressions;
    for (const Witness& operand : operands) expressions.push_back(operand.expression);
    record(op, ir::apply(op, expressions), operands);
  }

  void record(Op op, Expr expression, const std::vector<Witness>& operands) {
    Witness witness{expression, operands.front().values, std::string(name_of(op))};
    std::vector<const Bits*> lanes;
    for (const Witness& operand : operands) {
      lanes.push_back(operand.values.data());
      witness.spelling += " {" + to_string(operand.expression) + "}";
    }
    evaluate(op, expression.type(), operands.back().expression.type(), lanes, witness.values.data(),
             std::ssize(witness.values));
    pool_.push_back(witness);
  }

  Context context_;
  Machine machine_{0};
  std::mt19937 random_;
  std::vector<std::int64_t> extents_;
  std::vector<Witness> sizes_;
  std::vector<Witness> pool_;
};

std::string first_fault(void (Fuzzer::*grow)()) {
  for (unsigned seed = 0; seed < 1500; ++seed) {
    Fuzzer fuzzer(seed);
    for (int step = 0; step < 25; ++step) {
      (fuzzer.*grow)();
      if (const std::string fault = fuzzer.fault(); !fault.empty())
        return "seed " + std::to_string(seed) + ": " + fault;
    }
  }
  return {};
}

}  // namespace

TEST_CASE("simplified index arithmetic keeps its values") { CHECK(first_fault(&Fuzzer::grow_index) == ""); }

TEST_CASE("simplified arithmetic keeps its values at the extremes of every type") {
  CHECK(first_fault(&Fuzzer::grow_any) == "");
}

}  // namespace onnx2cpp::ir
