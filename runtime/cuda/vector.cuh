#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "runtime/cuda/kernel.cuh"
#include "runtime/cuda/layout.hpp"
#include "runtime/scalar.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// Neighbouring elements that one instruction loads or stores.
template <class T, int Count>
struct alignas(lesser<std::size_t>(sizeof(T) * Count, 16)) Vector {
  T lanes[Count];
};

/// An array that can be copied.
template <class T, int Count>
struct Registers {
  T at[Count];
};

/// The address is aligned to the whole vector, or to 16 bytes. It is zero where the mask is false.
template <int Count, class T>
__device__ __forceinline__ Vector<T, Count> load_vector(const T* address, bool mask = true) {
  Vector<T, Count> vector{};
  if constexpr (sizeof(T) < 4 && sizeof vector % 4 == 0) {
    // Under a mask the compiler would take each word apart and put it together again.
    const auto words = load_vector<sizeof vector / 4>(reinterpret_cast<const std::uint32_t*>(address), mask);
    memcpy(static_cast<void*>(&vector), &words, sizeof vector);
  } else if (mask) {
    vector = *reinterpret_cast<const Vector<T, Count>*>(address);
  }
  return vector;
}

/// Bytes that are `padding` where the mask is false.
template <int Count, class T, class Padding>
__device__ __forceinline__ Vector<T, Count> load_vector(const T* address, bool mask, Padding padding) {
  auto words = load_vector<Count / 4>(reinterpret_cast<const std::uint32_t*>(address), mask);
#pragma unroll
  for (std::uint32_t& word : words.lanes)
    word = mask ? word : static_cast<std::uint8_t>(padding) * 0x01010101U;
  Vector<T, Count> vector;
  memcpy(static_cast<void*>(&vector), &words, sizeof vector);
  return vector;
}

/// It goes as one integer, since the compiler often stores a struct member by member.
template <class T, int Count>
__device__ __forceinline__ void store_vector(T* address, const Vector<T, Count>& vector) {
  using Bits = std::conditional_t<sizeof vector == 16, __uint128_t, std::uint64_t>;
  if constexpr (sizeof vector < 8 || sizeof(T) > 4) {
    *reinterpret_cast<Vector<T, Count>*>(address) = vector;
  } else {
    std::uint32_t words[sizeof vector / 4] = {};
#pragma unroll
    for (int lane = 0; lane < Count; ++lane) {
      const T value = vector.lanes[lane];
      std::uint32_t part = 0;
      memcpy(&part, &value, sizeof value);
      words[lane * sizeof value / 4] |= part << lane * sizeof value % 4 * 8;
    }
    Bits bits = 0;
#pragma unroll
    for (unsigned word = 0; word < sizeof vector / 4; ++word) bits |= Bits{words[word]} << 32 * word;
    *reinterpret_cast<Bits*>(address) = bits;
  }
}

template <class T, class... Values>
__device__ __forceinline__ void store_vector(T* address, Values... values) {
  store_vector(address, Vector<T, sizeof...(Values)>{{T(values)...}});
}

/// In as few stores as the row's address turns out to allow.
template <class T, int Count>
__device__ __forceinline__ void store_row(T* address, const T (&values)[Count]) {
  constexpr int width = lesser<int>(Count & -Count, 16 / sizeof(T));
  if (width > 1 && reinterpret_cast<std::uintptr_t>(address) % (width * sizeof(T)) == 0) {
#pragma unroll
    for (int column = 0; column < Count; column += width) {
      Vector<T, width> vector;
#pragma unroll
      for (int lane = 0; lane < width; ++lane) vector.lanes[lane] = values[column + lane];
      store_vector(address + column, vector);
    }
  } else {
#pragma unroll
    for (int column = 0; column < Count; ++column) address[column] = values[column];
  }
}

/// By a constant, without the branch that a division has, and that keeps independent work apart. The
/// corrected product is the rounded quotient, but for the last bit of one that is below 2^-80 or above 2^100.
__device__ __forceinline__ float divided(float value, float divisor) {
  const float estimate = scalar::mul(value, 1 / divisor);
  const float corrected = fmaf(fmaf(-estimate, divisor, value), 1 / divisor, estimate);
  return fabsf(estimate) >= 0x1p-80F && fabsf(estimate) <= 0x1p100F ? corrected : estimate;
}

/// Likewise by a number that all threads share, which is first brought to where its reciprocal is normal.
__device__ __forceinline__ float divided_by_any(float value, float divisor) {
  const float factor = fabsf(divisor) < 0x1p-100F ? 0x1p32F : fabsf(divisor) > 0x1p100F ? 0x1p-32F : 1;
  return divided(scalar::mul(value, factor), scalar::mul(divisor, factor));
}

/// Exactly a division. That of a zero, as masks and ReLUs leave many, would take a long subroutine.
__device__ __forceinline__ float quotient(float value, float divisor) {
  const bool is_zero = (value == 0) & (fabsf(divisor) >= 0x1p-100F);
  const float result = (is_zero ? 1 : value) / divisor;
  return is_zero ? scalar::mul(value, result) : result;
}

/// What follows a matrix product. It keeps NaN, and an infinite limit costs nothing once it is inlined.
struct Clamp {
  float low;
  float high;

  __host__ __device__ bool has_low() const { return low >= -0x1.fffffep127F; }
  __host__ __device__ bool has_high() const { return high <= 0x1.fffffep127F; }
  __device__ __forceinline__ float operator()(float value) const {
    if (has_low()) value = scalar::max(value, low);
    return has_high() ? scalar::min(value, high) : value;
  }
};

/// The rows of a tile, `Stride` elements apart. `Aligned` says that the first is aligned for any vector.
template <class T, int Stride, bool Aligned>
struct TileRows {
  static constexpr int stride = Stride;
  T* data;

  __device__ TileRows from(int row) const { return {data + row * Stride}; }

  /// Stores those of the values that fall within the columns.
  template <int Columns, class... Values>
  __device__ __forceinline__ void store(int row, int column, Values... values) const {
    constexpr int count = sizeof...(Values);
    T* address = data + row * Stride + column;
    if constexpr (Aligned && Stride % count == 0) {
      if (column < Columns) store_vector(address, values...);
    } else {
      const T lanes[] = {T(values)...};
#pragma unroll
      for (int lane = 0; lane < count; ++lane) {
        if (column + lane < Columns) address[lane] = lanes[lane];
      }
    }
  }
};

/// Constant right matrices are stored as [column panel][depth][16 columns], padded with zeros.
constexpr int panel_columns = layout::panel_width;

template <int Columns>
__device__ __forceinline__ float bias_at(const float* bias, int column) {
  return bias != nullptr && column < Columns ? bias[column] : 0.0F;
}

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
