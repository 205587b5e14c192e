#pragma once

#include <cstdint>
#include <cstring>

#include "runtime/cpu/workspace.hpp"

// Kernels that take turns on bands of their rows, so that what one hands to the next stays in the caches.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

struct Band {
  std::int64_t first;
  std::int64_t rows;
};

class Sweep {
 public:
  ONNX2CPP_INLINE Sweep(std::int64_t rows, std::int64_t band_rows) : rows_(rows), band_rows_(band_rows) {}

  ONNX2CPP_INLINE bool advance() {
    front_ += band_rows_;
    return front_ - band_rows_ < rows_;
  }

  /// Of a kernel that stays so many rows behind the front. In the last turn all catch up.
  ONNX2CPP_INLINE Band band(std::int64_t lag) const {
    const std::int64_t first = front_ - band_rows_ > lag ? front_ - band_rows_ - lag : 0;
    return {first, (front_ >= rows_ ? rows_ : front_ > lag ? front_ - lag : 0) - first};
  }

 private:
  std::int64_t rows_;
  std::int64_t band_rows_;
  std::int64_t front_ = 0;
};

/// What exists of a tensor in one turn: its band, behind the rows that were kept from the turns before.
template <class T, std::int64_t Width, std::int64_t Kept>
class Window {
 public:
  ONNX2CPP_INLINE Window(T* memory, T* tail, Band band) : memory_(memory), tail_(tail), band_(band) {
    if (Kept > 0 && band.first > 0) std::memcpy(memory, tail, tail_bytes);
  }

  /// Where the whole tensor would begin.
  ONNX2CPP_INLINE T* origin() const { return shifted(memory_, (Kept - band_.first) * Width); }

  /// Once the band is written.
  ONNX2CPP_INLINE void keep() const {
    if (Kept > 0) std::memcpy(tail_, memory_ + band_.rows * Width, tail_bytes);
  }

 private:
  static constexpr std::size_t tail_bytes = Kept * Width * sizeof(T);

  T* memory_;
  T* tail_;
  Band band_;
};

template <std::int64_t TileRows, std::int64_t FewestDivided = 0, class Body>
ONNX2CPP_INLINE void for_tiles(const Frame& frame, Band band, double work, const Body& body) {
  for_tiles<TileRows, FewestDivided>(
      frame, band.rows, work,
      [body, start = band.first](std::int64_t first, std::int64_t rows, unsigned char* scratch)
          ONNX2CPP_INLINED { body(start + first, rows, scratch); });
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
