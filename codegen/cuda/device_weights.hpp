#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "codegen/loops/statements.hpp"
#include "codegen/loops/weights.hpp"
#include "codegen/schedule/gpu_plan.hpp"

namespace onnx2cpp::codegen::cuda {

/// The forms in which kernels take constants. Each function gives an expression, for code that has `weights`.
///
/// A session uploads the header's WeightTable, and derives the other forms from it on the GPU: fragments for
/// the tensor cores and slices for teams, and after those the plain matrices for cuBLAS.
class DeviceWeights {
 public:
  explicit DeviceWeights(WeightTable& table) : table_(table) {}

  std::string constant(const ir::Buffer* buffer);
  std::string bias(const ir::MatMul& product);
  std::string panels(const ir::MatMul& product);
  /// See cuda::PackFragments.
  std::string fragments(const ir::MatMul& product, bool is_interleaved);
  /// See cuda::PackBytes.
  std::string bytes(const ir::MatMul& product);
  /// See cuda::PackSlices.
  std::string slices(const ir::MatMul& product, int threads, int blocks);
  /// Room of its own for each of the teams.
  std::string boards(const Team& team);
  std::string plain(const ir::MatMul& product);
  /// A RowWeights. Unless it is trained data, the compiler folds it into instructions.
  std::string row_weights(const ir::MatMul& product);

  /// What those expressions refer to.
  std::string definitions() const;

  std::int64_t fragment_bytes() const { return fragments_.bytes; }
  const std::set<std::string>& fragment_packers() const { return fragments_.kernels; }
  bool has_boards() const { return has_boards_; }
  std::int64_t plain_bytes() const { return plain_.bytes; }
  /// The lines that derive each form.
  const std::vector<std::string>& fragment_launches() const { return fragments_.launches; }
  const std::vector<std::string>& plain_launches() const { return plain_.launches; }

 private:
  struct Area {
    std::map<std::string, std::int64_t> offsets;  ///< By the arguments that the packing kernel takes.
    std::vector<std::string> launches;
    std::set<std::string> kernels;
    std::int64_t bytes = 0;

    std::string place(const std::string& kernel, const std::string& pointer, const std::string& source,
                      std::int64_t size);
  };

  WeightTable& table_;
  Area fragments_;
  Area plain_;
  bool has_boards_ = false;
  std::map<std::string, std::string> immediates_;  ///< Function names, by their bodies.
  Statements immediate_functions_;
};

}  // namespace onnx2cpp::codegen::cuda
