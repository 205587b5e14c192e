#pragma once

#include <cstdint>

#include "runtime/cpu/workspace.hpp"

namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {

/// Runs steps that don't depend on each other, on a thread each. They take about so many turns, of so many
/// multiply-adds. Where a turn has work for more threads than that, they run one by one and share it out.
/// A branch takes a Frame, and returns why it failed, or null.
template <class... Branches>
ONNX2CPP_INLINE void side_by_side(const Frame& frame, double turns, double work,
                                  const Branches&... branches) {
  constexpr int count = sizeof...(Branches);
  const bool is_shared =
      is_worth_sharing(frame, turns * work) &&
      (frame.pool->size() <= count || work < frame.pool->size() * layout::least_shared_work);
  const char* failures[count] = {};
  const auto body = [&](std::int64_t chosen, std::int64_t /*rows*/, unsigned char* scratch) {
    const Frame own{frame.weights, frame.arena, scratch, frame.scratch_bytes,
                    is_shared ? nullptr : frame.pool};
    std::int64_t next = 0;
    ((next++ == chosen ? static_cast<void>(failures[chosen] = branches(own)) : void()), ...);
  };
  is_shared
      ? frame.pool->run({run_tiles<1, decltype(body)>, &body, count, 1, frame.scratch, frame.scratch_bytes},
                        turns * work)
      : run_tiles<1, decltype(body)>(&body, 0, count, frame.scratch);
  for (const char* failure : failures) {
    if (failure != nullptr) fail(failure);
  }
}

}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
