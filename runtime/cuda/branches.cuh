#pragma once

#include "runtime/cuda/launcher.cuh"

// Branches on data that the host needn't follow. It launches both sides, each behind a verdict.
namespace onnx2cpp_runtime {
inline namespace ONNX2CPP_TARGET {
namespace ONNX2CPP_HIDDEN cuda {

/// What the kernel that evaluates a condition writes. It must not admit the next kernel.
struct Fork {
  const Word* outer;  ///< The verdict on the whole branch, or null.
  Word* sides;
  Word* sequel;  ///< Null within another branch.

  template <class Condition>
  __device__ void decide(Condition condition) const {
    if (threadIdx.x != 0) return;
    const bool is_reached = outer == nullptr || *outer % 2 == 1;
    const bool holds = is_reached && condition();
    sides[0] = holds;
    sides[1] = is_reached && !holds;
    if (sequel != nullptr) *sequel = is_reached;
    __threadfence();
  }
};

/// Sets the verdicts that a call's launches obey.
class Branches : Immovable {
 public:
  Branches(Launcher& launcher, Control* control) : launcher_(launcher), control_(control) {}
  ~Branches() { launcher_.obey(gate_); }

  /// For the next launch, which runs whatever the verdicts are.
  Fork fork() {
    const Word* const outer = outers_[depth_] = launcher_.verdict();
    launcher_.obey(nullptr);
    Word* const sequel = depth_ == 0 ? control_->verdicts : nullptr;
    return {outer, sides_at(depth_++), sequel};
  }
  void take(bool side) { launcher_.obey(sides_at(depth_ - 1) + (side ? 0 : 1)); }
  void join() { launcher_.obey(--depth_ == 0 && may_halt_ ? control_->verdicts : outers_[depth_]); }

  /// A side that can't take the call's sizes fails only if it is taken.
  bool halts(bool fails, Word code) {
    may_halt_ = may_halt_ || fails;
    return cuda::halts(fails, launcher_, control_, code);
  }

 private:
  Word* sides_at(int depth) const { return control_->verdicts + 1 + 2 * depth; }

  Launcher& launcher_;
  Control* const control_;
  const Word* const gate_ = launcher_.verdict();
  const Word* outers_[layout::deepest_fork] = {};
  int depth_ = 0;
  bool may_halt_ = false;
};

}  // namespace cuda
}  // namespace ONNX2CPP_TARGET
}  // namespace onnx2cpp_runtime
