#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cli/commands.hpp"
#include "rmodel/ir/interpreter.hpp"

// What `verify` and `bench` call a model with.
namespace onnx2cpp::cli {

using Sizes = std::vector<std::int64_t>;

struct Sample {
  std::string origin;
  Sizes dims;
  std::vector<TensorData> inputs;
  std::vector<TensorData> expected;
  ir::RandomState random{};
  std::vector<std::string> interpreted{};  ///< The outputs for which --data had no file.
  std::set<std::size_t> absent{};          ///< Positions of optional inputs. `inputs` has zeros there.
};

Sizes shape_at(const codegen::Description::Tensor& input, const Sizes& dims);

/// The free dimensions that --size gives, in the order of the call.
std::vector<std::optional<std::int64_t>> requested_sizes(const Job& job);

/// That of the first call of a session with the options of --session.
ir::RandomState first_random_state(const Job& job);

/// Seeded inputs at sizes that the model takes, with the interpreter's results. Where --size leaves sizes
/// open, small ones are tried in turn.
Sample find_sample(const Job& job);

/// Seeded inputs alone. Integers that may be indices are 0 or 1.
Sample seeded_sample(const codegen::Description& description, const Sizes& dims);

/// Symbols and magnitudes as a gNB has them.
Sample demap_sample(std::int64_t symbols, float scale);

/// Runs the interpreter on tensors of the ports' own types and shapes.
std::vector<TensorData> interpret_sample(const ir::Program& program, const Sample& sample,
                                         const ir::Observer& observer = {});

/// Such as " with batch=5, length=12"; empty without free dimensions.
std::string sizes_text(const codegen::Description& description, const Sizes& dims);

}  // namespace onnx2cpp::cli
