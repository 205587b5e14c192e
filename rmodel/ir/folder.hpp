#pragma once

#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "rmodel/ir/program.hpp"

namespace onnx2cpp::ir {

/// Decides which steps are computed at generation time.
///
/// A step is fixed if it has static shapes and reads only constants and the results of fixed steps. It is
/// folded unless the result would be much larger than what it is made from; then it stays a step, and is
/// computed only if its data is asked for. Each of the two has a budget for the whole model.
class Folder {
 public:
  /// The data of the buffers that the steps write, in order, if they are folded.
  std::optional<std::vector<TensorData>> try_fold(const std::vector<Step>& steps,
                                                  const std::vector<const Buffer*>& results);
  /// The data of a constant, or of the result of a fixed step that is within the budget.
  std::optional<TensorData> data_of(const Buffer* buffer);
  /// Throws Error if a fixed step writes the buffer. For when `data_of` has given nothing.
  void refuse_if_fixed(const Buffer* buffer) const;

 private:
  struct Cost {
    double operations = 0;
    double bytes = 0;

    void add(Cost other) {
      operations += other.operations;
      bytes += other.bytes;
    }
    bool fits(Cost limit) const { return operations <= limit.operations && bytes <= limit.bytes; }
  };
  struct Unfolded {
    Step step;
    Cost least;  ///< Of the step and its costliest chain of producers.
  };

  static Cost cost_of(const std::vector<Step>& steps);
  Cost least_cost_of(const std::vector<Step>& steps) const;
  void grant_for_stored_constants(const Step& step);
  std::optional<std::vector<TensorData>> fold_within_budget(const std::vector<Step>& steps,
                                                            const std::vector<const Buffer*>& results,
                                                            Cost& spent) const;
  bool is_fixed(const Step& step, const std::vector<const Buffer*>& results) const;
  std::vector<Step> with_producers(const std::vector<Step>& steps) const;

  std::unordered_map<const Buffer*, Unfolded> unfolded_;
  std::unordered_set<const Buffer*> counted_;  ///< Constants that were folded, or have raised the budget.
  Cost budget_{.operations = 1 << 28, .bytes = 128 << 20};
  Cost spent_unasked_;
  Cost spent_when_asked_;
};

}  // namespace onnx2cpp::ir
