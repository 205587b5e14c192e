// A short transform is a matrix product with a constant table. A longer one is split, after Cooley and Tukey,
// into a few such products, which suit vector units and GPUs better than butterflies do. What can't be split
// now goes to a routine.
#include "rmodel/ops/fourier.hpp"

#include <numbers>

#include "rmodel/ops/axes.hpp"
#include "rmodel/ops/operands.hpp"
#include "rmodel/ops/routine.hpp"
#include "runtime/routines/fourier.hpp"

namespace onnx2cpp::ops {
namespace {

constexpr std::int64_t longest_unsplit = 128;
constexpr std::int64_t largest_radix = 64;
/// For a length that has no small factor.
constexpr std::int64_t longest_product = 512;

/// One part of the `power`th power of the root of unity. It is exact at the quarter turns.
Expr root_part(Expr power, Expr length, Expr part, Direction direction) {
  const Expr turn = floor_mod(power, length);
  const double full_turn = (direction == Direction::forward ? -2 : 2) * std::numbers::pi;
  const Expr angle = cast(DType::float64, turn) / cast(DType::float64, length) * full_turn;
  const Expr real = select(equal(turn * 4, length) || equal(turn * 4, length * 3), 0.0, cos(angle));
  const Expr imaginary = select(equal(turn * 2, length), 0.0, sin(angle));
  return select(equal(part, 0), real, imaginary);
}

/// The real matrix [time, part, bin, part] of a transform.
Tensor transform_matrix(Builder& builder, DType type, Expr length, Expr parts, Expr bins,
                        Direction direction) {
  return tabulated(builder, type, {length, parts, bins, 2}, [&](const Index& index) {
    const Expr entry = root_part(index[0] * index[2], length, abs(index[1] - index[3]), direction);
    return select(index[1] > index[3], -entry, entry);
  });
}

Tensor by_product(Builder& builder, const Tensor& signal, Expr bins, Direction direction) {
  const std::size_t rows = signal.rank() - 2;
  const Tensor matrix =
      transform_matrix(builder, signal.type(), signal.extent(-2), signal.extent(-1), bins, direction);
  return builder.reduce(
      Combine::sum, join({slice(signal.shape(), 0, rows), {bins, 2}}), slice(signal.shape(), rows),
      [&](const Index& index, const Index& reduced) {
        return signal(join({slice(index, 0, rows), reduced})) * matrix(join({reduced, slice(index, rows)}));
      });
}

/// From [rows..., fine time, coarse bin, 2] to [rows..., coarse bin, fine time, 2], times the twiddle
/// factors.
Tensor twiddled(Builder& builder, const Tensor& coarse, Direction direction) {
  const std::size_t rows = coarse.rank() - 3;
  const Shape tail{coarse.extent(-2), coarse.extent(-3), 2};
  const Tensor twiddles = tabulated(builder, coarse.type(), tail, [&](const Index& index) {
    return root_part(index[0] * index[1], tail[0] * tail[1], index[2], direction);
  });
  return builder.map(coarse.type(), join({slice(coarse.shape(), 0, rows), tail}), [&](const Index& index) {
    const Expr bin = index[rows];
    const Expr time = index[rows + 1];
    const Expr real = coarse(join({slice(index, 0, rows), {time, bin, 0}}));
    const Expr imaginary = coarse(join({slice(index, 0, rows), {time, bin, 1}}));
    const Expr cosine = twiddles({bin, time, 0});
    const Expr sine = twiddles({bin, time, 1});
    return select(equal(index.back(), 0), real * cosine - imaginary * sine, real * sine + imaginary * cosine);
  });
}

/// With time = coarse time * rest + fine time, and bin = fine bin * radix + coarse bin. Each level of the
/// recursion at least halves the length.
Tensor by_splitting(Builder& builder, const Tensor& signal, Expr bins, Direction direction,
                    std::int64_t radix) {
  const std::size_t rows = signal.rank() - 2;
  const Shape leading = slice(signal.shape(), 0, rows);
  const Expr rest = floor_div(signal.extent(-2), radix);
  const Tensor strided =
      builder.map(signal.type(), join({leading, {rest, radix, signal.extent(-1)}}), [&](const Index& index) {
        return signal(join({slice(index, 0, rows), {index[rows + 1] * rest + index[rows], index.back()}}));
      });
  const Tensor coarse = twiddled(builder, by_product(builder, strided, radix, direction), direction);
  const Tensor fine = fourier_transform(builder, coarse, ceil_div(bins, radix), direction);
  return builder.map(signal.type(), join({leading, {bins, 2}}), [&](const Index& index) {
    const Expr bin = index[rows];
    return fine(join({slice(index, 0, rows), {floor_mod(bin, radix), floor_div(bin, radix), index.back()}}));
  });
}

Tensor by_routine(Builder& builder, const Tensor& signal, Expr bins, Direction direction) {
  const DType type = signal.type();
  const Expr length = signal.extent(-2);
  const Shape rows = slice(signal.shape(), 0, signal.rank() - 2);
  const Shape shape = join({rows, {length, 2}});
  const Tensor complex = builder.map(type, shape, [&](const Index& index) {
    return masked(index.back() < signal.extent(-1), signal(index), constant(type, 0));
  });
  const Tensor roots = builder.map(type, {length, 2}, [&](const Index& index) {
    return root_part(index[0], length, index[1], direction);
  });
  const auto bind = [](auto* function) {
    return make_routine("runtime/routines/fourier.hpp", "fourier_transform", function);
  };
  const Routine routine = type == DType::float32 ? bind(onnx2cpp_runtime::fourier_transform<float>)
                                                 : bind(onnx2cpp_runtime::fourier_transform<double>);
  const Tensor spectra =
      builder.call(routine, product(rows), {complex, roots}, {{type, shape}, {type, shape}}, {length})[0];
  return builder.map(type, join({rows, {bins, 2}}), spectra);
}

/// The largest factor that isn't above the square root, or 1.
std::int64_t radix_of(std::int64_t length) {
  std::int64_t radix = largest_radix;
  while (radix * radix > length || length % radix != 0) --radix;
  return radix;
}

}  // namespace

Tensor fourier_transform(Builder& builder, const Tensor& signal, Expr bins, Direction direction) {
  const std::optional<std::int64_t> length = signal.extent(-2).as_int();
  if (!length) return by_routine(builder, signal, bins, direction);
  if (*length <= longest_unsplit) return by_product(builder, signal, bins, direction);
  if (const std::int64_t radix = radix_of(*length); radix > 1)
    return by_splitting(builder, signal, bins, direction, radix);
  return (*length <= longest_product ? by_product : by_routine)(builder, signal, bins, direction);
}

}  // namespace onnx2cpp::ops
