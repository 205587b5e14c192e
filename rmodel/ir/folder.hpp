#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "rmodel/ir/program.hpp"

namespace onnx2cpp::ir {

/// Decides which steps are computed at generation time.
///
/// A step is fixed if it has static shapes and reads only constants and the results of fixed steps. It is
/// folded unless the result would be much larger than what it is made from; then it stays a step, and is
/// computed only if its data is asked for.
class Folder {
 public:
  /// The data of the buffers that the steps write, in order, if they are folded.
  std::optional<std::vector<TensorData>> try_fold(const std::vector<Step>& steps,
                                                  const std::vector<const Buffer*>& results);
  /// The data of a constant, or of the result of a fixed step.
  std::optional<TensorData> data_of(const Buffer* buffer) const;

 private:
  bool is_fixed(const Step& step, const std::vector<const Buffer*>& results) const;
  std::vector<Step> with_producers(const std::vector<Step>& steps) const;

  std::unordered_map<const Buffer*, Step> unfolded_;
};

}  // namespace onnx2cpp::ir
