#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "rmodel/ir/op.hpp"

namespace onnx2cpp::ir {

struct Buffer;
struct ExprNode;

/// An immutable scalar expression, simplified as it is built and deduplicated in the current Context.
/// So == compares structure and is cheap; `equal` builds a comparison.
///
/// Operands must have one type, but a constant adopts the type of its partner: `x * 0.5`, `i + 1`.
class Expr {
 public:
  Expr() = default;
  explicit Expr(const ExprNode* node) : node_(node) {}
  /// An int64 constant, or a boolean one from a bool.
  template <std::integral T>
  Expr(T value)  // NOLINT(google-explicit-constructor): literals mix with expressions
      : Expr(from_bits(std::same_as<T, bool> ? DType::boolean : DType::int64, static_cast<Bits>(value))) {}
  /// A float64 constant.
  Expr(double value);  // NOLINT(google-explicit-constructor)

  static Expr from_bits(DType type, Bits bits);

  bool defined() const { return node_ != nullptr; }
  const ExprNode* operator->() const { return node_; }
  const ExprNode* node() const { return node_; }
  friend bool operator==(Expr left, Expr right) { return left.node_ == right.node_; }

  Op op() const;
  DType type() const;
  Expr operand(std::size_t position) const;

  bool is_constant() const { return op() == Op::constant; }
  /// The value of an integer or boolean constant.
  std::optional<std::int64_t> as_int() const;
  /// The value of any constant.
  std::optional<double> as_double() const;
  /// Whether this is the constant `value`, in any type.
  bool is(double value) const { return as_double() == value; }
  /// Made of constants and dimensions alone.
  bool is_size() const;
  /// A size that the host knows on entry: no loop counter or measured dimension is in it.
  bool is_entry_size() const;
  /// Whether the index of that position appears in it.
  bool uses_index(std::size_t position) const;

 private:
  const ExprNode* node_ = nullptr;
};

using Shape = std::vector<Expr>;  ///< int64 sizes
using Index = std::vector<Expr>;  ///< int64 positions

enum class DimKind : std::uint8_t {
  free,      ///< An argument of the call.
  derived,   ///< A function of earlier dimensions, evaluated on entry.
  counter,   ///< The iteration of a Loop.
  measured,  ///< Computed from data by a Size step.
};

struct ExprNode {
  Op op;
  DType type;
  std::vector<Expr> operands;
  Bits payload = 0;  ///< constant: its bits; dim: its number; index: its position; load: the buffer's id.
  const Buffer* buffer = nullptr;  ///< load
  DimKind dim_kind = DimKind::free;

  std::uint32_t id = 0;          ///< Order of creation: operands come before their users.
  std::uint64_t index_mask = 0;  ///< Bit p: the index of position p appears.
  bool reads_memory = false;
  bool has_late_dim = false;  ///< A counter or measured dimension appears.
  bool is_number = false;     ///< Data, or arithmetic that no address needs: it may wrap.
  std::int64_t low = 0;       ///< Inclusive bounds of an integer or boolean value.
  std::int64_t high = 0;

  mutable std::uint64_t walk = 0;  ///< The last traversal that came by, and the node's place in it.
  mutable std::uint32_t place = 0;
};

inline Op Expr::op() const { return node_->op; }
inline DType Expr::type() const { return node_->type; }
inline Expr Expr::operand(std::size_t position) const { return node_->operands[position]; }
inline bool Expr::is_size() const { return node_->index_mask == 0 && !node_->reads_memory; }
inline bool Expr::is_entry_size() const { return is_size() && !node_->has_late_dim; }
inline bool Expr::uses_index(std::size_t position) const { return (node_->index_mask >> position & 1) != 0; }

/// Output axes and reduced axes of one step together.
constexpr std::size_t max_index_positions = 64;
/// The largest value of a free dimension. Simplification relies on it, and every call checks it.
constexpr std::int64_t max_dimension = std::int64_t{1} << 40;

/// A constant of a storage type, converted as `cast` does.
Expr constant(DType type, double value);
/// The extremes of a type: infinities for floats.
Expr lowest(DType type);
Expr highest(DType type);

/// A new dimension. Counters and measured dimensions have an inclusive upper bound.
Expr new_dim(DimKind kind, Expr bound = {});
/// The index of one position. It is the constant 0 when the extent is 1.
Expr index(std::size_t position, Expr extent);
/// One index per extent, at consecutive positions.
Index indices(const Shape& shape, std::size_t first_position = 0);

/// An element in the buffer's storage type. The index must be in range wherever the mask holds.
Expr load(const Buffer* buffer, const Index& index, Expr mask = true);
/// An index that came from data. Outside [0, extent) the call fails, and 0 is read meanwhile.
Expr checked(Expr value, Expr extent, Expr mask = true);

/// Any operation from `select` on.
Expr apply(Op op, std::vector<Expr> operands);
Expr cast(DType type, Expr value);
Expr bitcast(DType type, Expr value);
/// Both sides are evaluated, so their loads must be in range. Use `masked` where they aren't.
Expr select(Expr condition, Expr then, Expr otherwise);
/// Like `select`, but `then` reads and checks nothing where the condition is false.
Expr masked(Expr condition, Expr then, Expr otherwise);
/// Like `select`, but each side reads and checks only where it is chosen.
Expr choose(Expr condition, Expr then, Expr otherwise);

#define ONNX2CPP_BINARY(name) \
  inline Expr name(Expr left, Expr right) { return apply(Op::name, {left, right}); }
#define ONNX2CPP_UNARY(name) \
  inline Expr name(Expr value) { return apply(Op::name, {value}); }
ONNX2CPP_ARITHMETIC_OPS(ONNX2CPP_BINARY)
ONNX2CPP_BITWISE_OPS(ONNX2CPP_BINARY)
ONNX2CPP_SIGN_OPS(ONNX2CPP_UNARY)
ONNX2CPP_MATH_OPS(ONNX2CPP_UNARY)
ONNX2CPP_BINARY(equal)
ONNX2CPP_UNARY(is_nan)
#undef ONNX2CPP_BINARY
#undef ONNX2CPP_UNARY

inline Expr operator+(Expr left, Expr right) { return add(left, right); }
inline Expr operator-(Expr left, Expr right) { return sub(left, right); }
inline Expr operator*(Expr left, Expr right) { return mul(left, right); }
/// Integers truncate. Index arithmetic wants floor_div and floor_mod, which simplify.
inline Expr operator/(Expr left, Expr right) { return div(left, right); }
inline Expr operator-(Expr value) { return neg(value); }
inline Expr operator<(Expr left, Expr right) { return apply(Op::less, {left, right}); }
inline Expr operator<=(Expr left, Expr right) { return apply(Op::less_equal, {left, right}); }
inline Expr operator>(Expr left, Expr right) { return right < left; }
inline Expr operator>=(Expr left, Expr right) { return right <= left; }
inline Expr operator&&(Expr left, Expr right) { return apply(Op::logical_and, {left, right}); }
inline Expr operator||(Expr left, Expr right) { return apply(Op::logical_or, {left, right}); }
inline Expr operator!(Expr value) { return apply(Op::logical_not, {value}); }

inline Expr clamp(Expr value, Expr low, Expr high) { return min(max(value, low), high); }
inline Expr ceil_div(Expr value, Expr divisor) { return floor_div(value + divisor - 1, divisor); }
inline Expr in_range(Expr value, Expr extent) { return value >= 0 && value < extent; }

/// For messages and dumps. Long expressions are cut.
std::string to_string(Expr value);
std::string to_string(const Shape& shape);

}  // namespace onnx2cpp::ir

template <>
struct std::hash<onnx2cpp::ir::Expr> {
  std::size_t operator()(onnx2cpp::ir::Expr value) const noexcept { return value->id; }
};
