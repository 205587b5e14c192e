#include "rmodel/ir/op.hpp"

#include <array>

#include "rmodel/ir/typed.hpp"
#include "rmodel/support/fail.hpp"
#include "runtime/scalar.hpp"

namespace onnx2cpp::ir {
namespace {

namespace scalar = onnx2cpp_runtime::scalar;

struct Lanes {
  std::span<const Bits* const> operands;
  Bits* result;
  std::int64_t count;
};

template <auto function, class T>
bool unary(const Lanes& lanes) {
  const auto [operands, result, count] = lanes;
  const Bits* value = operands[0];
  for (std::int64_t lane = 0; lane < count; ++lane) result[lane] = encode(function(decode<T>(value[lane])));
  return true;
}

template <auto function, class T>
bool binary(const Lanes& lanes) {
  const auto [operands, result, count] = lanes;
  const Bits* left = operands[0];
  const Bits* right = operands[1];
  for (std::int64_t lane = 0; lane < count; ++lane) {
    result[lane] = encode(function(decode<T>(left[lane]), decode<T>(right[lane])));
  }
  return true;
}

// clang-format off
#define ONNX2CPP_UNARY_CASE(name) case Op::name: return unary<scalar::name<T>, T>(lanes);
#define ONNX2CPP_BINARY_CASE(name) case Op::name: return binary<scalar::name<T>, T>(lanes);
// clang-format on

// Each of these tells whether T has the operation.

// It rounds twice, so that folded constants don't depend on the machine.
template <class T>
bool evaluate_fma(const Lanes& lanes) {
  const auto [operands, result, count] = lanes;
  for (std::int64_t lane = 0; lane < count; ++lane) {
    result[lane] =
        encode(decode<T>(operands[0][lane]) * decode<T>(operands[1][lane]) + decode<T>(operands[2][lane]));
  }
  return true;
}

template <class T>
bool evaluate_real(Op op, const Lanes& lanes) {
  switch (op) {
    case Op::fma: return evaluate_fma<T>(lanes); ONNX2CPP_MATH_OPS(ONNX2CPP_UNARY_CASE)
    default: return false;
  }
}

template <class T>
bool evaluate_integer(Op op, const Lanes& lanes) {
  switch (op) {
    ONNX2CPP_BITWISE_OPS(ONNX2CPP_BINARY_CASE)
    default: return false;
  }
}

template <class T>
bool evaluate_number(Op op, const Lanes& lanes) {
  switch (op) {
    ONNX2CPP_ARITHMETIC_OPS(ONNX2CPP_BINARY_CASE)
    ONNX2CPP_SIGN_OPS(ONNX2CPP_UNARY_CASE)
    ONNX2CPP_BINARY_CASE(equal)
    ONNX2CPP_BINARY_CASE(less)
    ONNX2CPP_BINARY_CASE(less_equal)
    ONNX2CPP_UNARY_CASE(is_nan)
    default:
      if constexpr (scalar::is_real<T>)
        return evaluate_real<T>(op, lanes);
      else
        return evaluate_integer<T>(op, lanes);
  }
}

#undef ONNX2CPP_UNARY_CASE
#undef ONNX2CPP_BINARY_CASE

template <class From>
bool evaluate_cast(Op op, DType result_type, const Lanes& lanes) {
  return with_type(result_type, [&]<class To>(To) {
    if (op == Op::cast) return unary<scalar::cast<To, From>, From>(lanes);
    if constexpr (sizeof(To) == sizeof(From))
      return unary<scalar::bitcast<To, From>, From>(lanes);
    else
      return false;
  });
}

bool evaluate_select(const Lanes& lanes) {
  const auto [operands, result, count] = lanes;
  for (std::int64_t lane = 0; lane < count; ++lane) {
    result[lane] = scalar::select(operands[0][lane] != 0, operands[1][lane], operands[2][lane]);
  }
  return true;
}

bool evaluate_any(Op op, DType result_type, DType operand_type, const Lanes& lanes) {
  switch (op) {
    case Op::select: return evaluate_select(lanes);
    case Op::logical_and: return binary<scalar::logical_and, bool>(lanes);
    case Op::logical_or: return binary<scalar::logical_or, bool>(lanes);
    case Op::logical_not: return unary<scalar::logical_not, bool>(lanes);
    default:
      return with_type(operand_type, [&]<class T>(T) {
        if (op == Op::cast || op == Op::bitcast) return evaluate_cast<T>(op, result_type, lanes);
        if constexpr (scalar::is_half<T>)
          return false;
        else
          return evaluate_number<T>(op, lanes);
      });
  }
}

}  // namespace

std::string_view name_of(Op op) {
#define ONNX2CPP_NAME(name) #name,
  // clang-format off
  static constexpr std::array names{
      "constant", "dim", "index", "load", "checked", "cast", "bitcast", "select", "equal", "less", "less_equal",
      "is_nan", "logical_and", "logical_or", "logical_not", "fma",
      ONNX2CPP_ARITHMETIC_OPS(ONNX2CPP_NAME)
      ONNX2CPP_BITWISE_OPS(ONNX2CPP_NAME)
      ONNX2CPP_SIGN_OPS(ONNX2CPP_NAME)
      ONNX2CPP_MATH_OPS(ONNX2CPP_NAME)};
  // clang-format on
#undef ONNX2CPP_NAME
  static_assert(std::string_view(names[static_cast<std::size_t>(Op::add)]) == "add");
  return names.at(static_cast<std::size_t>(op));
}

void evaluate(Op op, DType result_type, DType operand_type, std::span<const Bits* const> operands,
              Bits* result, std::int64_t count) {
  if (evaluate_any(op, result_type, operand_type, {operands, result, count})) return;
  ensure(false, fmt::format("{} is defined for {}", name_of(op), onnx2cpp::name_of(operand_type)).c_str());
}

Bits read_element(DType type, const std::byte* data, std::int64_t position) {
  return with_type(type, [&]<class T>(T) { return read_as<T>(data, position); });
}

void write_element(DType type, std::byte* data, std::int64_t position, Bits value) {
  with_type(type, [&]<class T>(T) { write_as<T>(data, position, value); });
}

}  // namespace onnx2cpp::ir
