#pragma once

#include <cstdint>
#include <cstring>

#include "runtime/cpu/layout.hpp"
#include "runtime/cpu/simd_integers.hpp"

// Loads and stores. `count` is how many lanes are in use: nothing is touched beyond them.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace simd {

/// Masked loads read these in place of what lies outside a tensor.
alignas(64) inline constexpr float zeros[layout::zero_count]{};

/// The lane type with T's bits.
template <class T>
using Raw = std::conditional_t<std::is_same_v<T, float16>, std::uint16_t,
                               std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>>;

template <class T, int Width>
ONNX2CPP_INLINE Vector<Raw<T>, Width> load_raw(const T* source) {
  Vector<Raw<T>, Width> value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

// A part of a vector moves by halves, which AMD's cores do several times faster than a masked store.
template <class T, int Width>
ONNX2CPP_INLINE Vector<Raw<T>, Width> load_part(const T* source, int count) {
  if constexpr (Width == 2) {
    return Vector<Raw<T>, 2>{count > 0 ? copy_bits<Raw<T>>(*source) : Raw<T>{}, Raw<T>{}};
  } else {
    constexpr int half = Width / 2;
    if (count < half)
      return run_of<0>(load_part<T, half>(source, count), Vector<Raw<T>, half>{}, Lanes<Width>());
    return run_of<0>(load_raw<T, half>(source), load_part<T, half>(source + half, count - half),
                     Lanes<Width>());
  }
}

template <class T, int Width>
ONNX2CPP_INLINE void store_part(T* target, Vector<Raw<T>, Width> value, int count) {
  if constexpr (Width == 2) {
    if (count > 0) *target = copy_bits<T>(Raw<T>{value[0]});
  } else {
    constexpr int half = Width / 2;
    Vector<Raw<T>, half> part = run_of<0>(value, value, Lanes<half>());
    if ((count & half) != 0) {
      std::memcpy(static_cast<void*>(target), &part, sizeof part);
      part = run_of<half>(value, value, Lanes<half>());
      target += half;
    }
    store_part<T, half>(target, part, count & (half - 1));
  }
}

template <class T>
ONNX2CPP_INLINE void store_raw(T* target, Vector<Raw<T>> value, int count) {
  if (count == lanes) {
    std::memcpy(static_cast<void*>(target), &value, sizeof value);
  } else {
    store_part<T, lanes>(target, value, count);
  }
}

template <int... Lane>
ONNX2CPP_INLINE Ints lane_numbers(std::integer_sequence<int, Lane...>) {
  return Ints{Lane...};
}

/// AMD's cores widen bytes from memory in one operation, and from a register in two.
template <class Byte>
ONNX2CPP_INLINE Ints load_widened(const Byte* source) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  const auto& bytes = *reinterpret_cast<const Byte(*)[lanes]>(source);
  Ints result;
  if constexpr (std::is_signed_v<Byte>) {
    asm("vpmovsxbd {%1, %0|%0, %1}" : "=x"(result) : "m"(bytes));
  } else {
    asm("vpmovzxbd {%1, %0|%0, %1}" : "=x"(result) : "m"(bytes));
  }
  return result;
#else
  return widened<Byte>(load_raw<Byte, lanes>(source));
#endif
}

template <class T>
ONNX2CPP_INLINE Floats load(const T* source, int count = lanes) {
  if constexpr (std::is_same_v<T, std::uint8_t> || std::is_same_v<T, std::int8_t>) {
    if (count == lanes) return to_floats(load_widened(source));
  }
  const Vector<Raw<T>> raw = count == lanes ? load_raw<T, lanes>(source) : load_part<T, lanes>(source, count);
  if constexpr (std::is_same_v<T, float>) {
    return raw;
  } else if constexpr (std::is_same_v<T, float16>) {
    return from_halves(raw);
  } else {
    return to_floats(widened<Raw<T>>(raw));
  }
}

/// For a count that is no constant, in a loop: it takes no branches where the target has masked loads.
ONNX2CPP_INLINE Floats load_masked(const float* source, int count) {
#if defined(__AVX512F__)
  return __builtin_ia32_loadups512_mask(source, Floats{}, static_cast<std::uint16_t>((1U << count) - 1));
#elif defined(__AVX2__)
  return __builtin_ia32_maskloadps256(reinterpret_cast<const Floats*>(source),
                                      lane_numbers(Lanes<lanes>()) < count);
#else
  return load(source, count);
#endif
}

/// The value is one that T can hold.
template <class T>
ONNX2CPP_INLINE void store(T* target, Floats value, int count = lanes) {
  Vector<Raw<T>> raw;
  if constexpr (std::is_same_v<T, float>) {
    raw = value;
  } else if constexpr (std::is_same_v<T, float16>) {
    raw = to_halves(value);
  } else {
    raw = narrowed<Raw<T>>(to_ints(value));
  }
  store_raw(target, raw, count);
}

/// Stores round(value) + offset, saturated, of each value. The offset is a byte too.
template <int Count>
ONNX2CPP_INLINE void store_rounded(std::uint8_t* const (&targets)[Count], const Floats (&values)[Count],
                                   int offset, int count) {
#if defined(__AVX512BW__) || (defined(__AVX2__) && !defined(__AVX512F__))
  // What is no number or too low becomes a negative integer, which narrowing takes to 0.
  const auto whole = [&](int n) ONNX2CPP_INLINED {
    Ints result;
    asm("vcvtps2dq {%1, %0|%0, %1}"
        : "=v"(result)
        : "v"(at_most(splat(static_cast<float>(UINT8_MAX - offset)), values[n])));
    return result + offset;
  };
#endif
#if defined(__AVX512BW__)
  if constexpr (Count == 4) {
    Ints low;
    Ints high;
    asm("vpackssdw {%2, %1, %0|%0, %1, %2}" : "=v"(low) : "v"(whole(0)), "v"(whole(1)));
    asm("vpackssdw {%2, %1, %0|%0, %1, %2}" : "=v"(high) : "v"(whole(2)), "v"(whole(3)));
    asm("vpackuswb {%1, %0, %0|%0, %0, %1}" : "+v"(low) : "v"(high));
    const Ints all = shuffle<0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15>(low, low);
    const Vector<std::int32_t, 4> parts[] = {run_of<0>(all, all, Lanes<4>()), run_of<4>(all, all, Lanes<4>()),
                                             run_of<8>(all, all, Lanes<4>()),
                                             run_of<12>(all, all, Lanes<4>())};
    ONNX2CPP_UNROLL_BY(4)
    for (int n = 0; n < Count; ++n)
      store_raw(targets[n], reinterpret_cast<Vector<std::uint8_t>>(parts[n]), count);
  } else {
    for (int n = 0; n < Count; ++n) {
      const Ints value = whole(n);
      store_raw(targets[n], narrowed<std::uint8_t>(value < 0 ? Ints{} : value), count);
    }
  }
#elif defined(__AVX2__) && !defined(__AVX512F__)
  if constexpr (Count == 4) {
    Ints low;
    Ints high;
    asm("vpackssdw {%2, %1, %0|%0, %1, %2}" : "=x"(low) : "x"(whole(0)), "x"(whole(1)));
    asm("vpackssdw {%2, %1, %0|%0, %1, %2}" : "=x"(high) : "x"(whole(2)), "x"(whole(3)));
    asm("vpackuswb {%1, %0, %0|%0, %0, %1}" : "+x"(low) : "x"(high));
    const auto front = run_of<0>(low, low, Lanes<4>());
    const auto back = run_of<4>(low, low, Lanes<4>());
    using Pair = Vector<double, 2>;
    const Pair halves[2] = {reinterpret_cast<Pair>(shuffle<0, 4, 1, 5>(front, back)),
                            reinterpret_cast<Pair>(shuffle<2, 6, 3, 7>(front, back))};
    ONNX2CPP_UNROLL_BY(4)
    for (int n = 0; n < Count; ++n) {
      const double bytes = halves[n / 2][n % 2];
      std::memcpy(targets[n], &bytes, static_cast<std::size_t>(count));
    }
  } else {
    for (int n = 0; n < Count; ++n) store_raw(targets[n], narrowed<std::uint8_t>(whole(n)), count);
  }
#elif defined(__SSE2__) && !defined(__AVX__)
  ONNX2CPP_UNROLL_BY(4)
  for (int n = 0; n < Count; ++n) {
    Ints packed;
    asm("cvtps2dq {%1, %0|%0, %1}"
        : "=x"(packed)
        : "x"(at_most(splat(static_cast<float>(UINT8_MAX - offset)), values[n])));
    packed += offset;
    asm("packssdw %0, %0\n\tpackuswb %0, %0" : "+x"(packed));
    const std::int32_t bytes = packed[0];
    std::memcpy(targets[n], &bytes, static_cast<std::size_t>(count));
  }
#else
  ONNX2CPP_UNROLL_BY(4)
  for (int n = 0; n < Count; ++n)
    store(targets[n], saturate<std::uint8_t>(round(values[n]) + static_cast<float>(offset)), count);
#endif
}

/// Stores four vectors of bytes, of which the lanes of one number stand together.
ONNX2CPP_INLINE void store_interleaved(std::uint8_t* target, const Floats (&parts)[4], int count) {
  const auto words = [&](int part) ONNX2CPP_INLINED {
    return reinterpret_cast<Words>(to_ints(parts[part])) << 8 * part;
  };
  const Words all = words(0) | words(1) | words(2) | words(3);
  std::memcpy(target, &all, sizeof(std::uint32_t) * static_cast<std::size_t>(count));
}

/// Copies elements of any type by whole vectors of bytes, and then by halves of those.
template <int Bytes = sizeof(Floats), class T>
ONNX2CPP_INLINE void copy(T* target, const T* source, std::int64_t count) {
  constexpr std::int64_t width = Bytes / sizeof(T);
  while (count >= width) {
    auto part = load_raw<std::uint8_t, Bytes>(reinterpret_cast<const std::uint8_t*>(source));
    // Or the compiler would call memcpy, which takes long to start.
    if constexpr (Bytes == sizeof(Floats)) part = settled(part);
    std::memcpy(static_cast<void*>(target), &part, Bytes);
    count -= width;
    source += width;
    target += width;
    if (Bytes < sizeof(Floats)) break;
  }
  if constexpr (width > 1) copy<Bytes / 2>(target, source, count);
}

/// Asks for an element that will be read soon, for the cache of that level. It may lie beyond the buffer.
template <int Level = 1, class T>
ONNX2CPP_INLINE void prefetch(const T* buffer, std::int64_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer may not leave its array
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(buffer) +
                                                   static_cast<std::uintptr_t>(offset) * sizeof(T)),
                     0, 4 - Level);
}

/// A vector of `element(lane)`.
template <class Element>
ONNX2CPP_INLINE Floats gather(int count, const Element& element) {
  Floats result{};
  for (int lane = 0; lane < count; ++lane) result[lane] = static_cast<float>(element(std::int64_t{lane}));
  return result;
}

template <class T, int... Lane>
ONNX2CPP_INLINE Floats load_strided(const T* source, std::int64_t stride, int count,
                                    std::integer_sequence<int, Lane...>) {
  return Floats{(Lane < count ? static_cast<float>(source[Lane * stride]) : 0.0F)...};
}
template <class T>
ONNX2CPP_INLINE Floats load_strided(const T* source, std::int64_t stride, int count) {
  return load_strided(source, stride, count, Lanes<lanes>());
}

template <class T>
ONNX2CPP_INLINE void store_strided(T* target, std::int64_t stride, Floats value, int count) {
  T elements[lanes];
  store(elements, value);
  ONNX2CPP_UNROLL_BY(16)
  for (int lane = 0; lane < lanes; ++lane) {
    if (lane < count) target[lane * stride] = elements[lane];
  }
}

}  // namespace simd
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
