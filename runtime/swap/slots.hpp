#pragma once

#include "runtime/config.hpp"

namespace onnx2cpp_runtime {

/// Says which of three slots a session's calls read, which waits for the next call, and which a loader may
/// fill. It is one atomic word, so nobody waits for anybody.
class Slots {
 public:
  ONNX2CPP_TAGGED int in_use() const { return slot_at(__atomic_load_n(&word_, __ATOMIC_RELAXED), used); }

  /// For the one loader. It withdraws what was prepared.
  ONNX2CPP_TAGGED int claim_spare() {
    return slot_at(__atomic_fetch_and(&word_, ~is_prepared, __ATOMIC_ACQ_REL), spare);
  }
  ONNX2CPP_TAGGED void finish_spare() { __atomic_fetch_or(&word_, is_prepared, __ATOMIC_RELEASE); }

  /// Any thread offers what is prepared to the next call. False if nothing is.
  ONNX2CPP_TAGGED bool offer() { return exchange_if(is_prepared, spare, is_offered); }
  /// At the start of a call. True if it now has another slot.
  ONNX2CPP_TAGGED bool take() { return exchange_if(is_offered, used, 0); }

 private:
  // Each role has two bits, at these places.
  static constexpr int used = 0, waiting = 2, spare = 4;
  static constexpr int is_prepared = 1 << 6, is_offered = 1 << 7;

  ONNX2CPP_TAGGED static int slot_at(int word, int role) { return word >> role & 3; }

  ONNX2CPP_TAGGED bool exchange_if(int flag, int role, int raised) {
    for (int word = __atomic_load_n(&word_, __ATOMIC_RELAXED); (word & flag) != 0;) {
      const int difference = slot_at(word, role) ^ slot_at(word, waiting);
      const int next = (word ^ flag ^ difference << role ^ difference << waiting) | raised;
      if (__atomic_compare_exchange_n(&word_, &word, next, true, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED))
        return true;
    }
    return false;
  }

  int word_ = 0 << used | 1 << waiting | 2 << spare;
};

}  // namespace onnx2cpp_runtime
