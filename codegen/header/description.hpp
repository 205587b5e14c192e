#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "codegen/header/compilation.hpp"

namespace onnx2cpp::codegen {

/// What a caller must know of a compiled model. It holds no expression, so it outlives the ir::Context.
struct Description {
  struct Axis {
    enum class Kind : std::uint8_t {
      fixed,
      dimension,  ///< One of the free dimensions.
      computed,   ///< A function of the free dimensions.
      count,      ///< Depends on data.
    };
    Kind kind;
    std::int64_t value;  ///< The extent, or the position among the dimensions or the counts.
    std::string text;
    std::int64_t factor = 1;  ///< Of a dimension: the extent is so many times that.
  };
  struct Tensor {
    std::string name;
    DType type;
    std::vector<Axis> shape;
    ir::StringTable strings{};
    bool is_optional = false;
  };

  std::string name;
  std::vector<std::string> dimensions;  ///< No two alike.
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::vector<Tensor> states;
  std::size_t counts = 0;
  int bits_per_symbol = 0;
  bool demap_needs_scale = false;
  bool has_cpu = false;
  bool has_cuda = false;
  bool is_swappable = false;
};

/// `model` is what was compiled: its inputs' declared shapes decide the free dimensions.
Description describe(const RModel& model, const Compilation& compilation);

/// Description::dimensions, given the graph and its program.
std::vector<std::string> dimension_names(const Graph& graph, const ir::Program& program);

/// Such as "float32[batch, 2]".
std::string type_text(const Description::Tensor& tensor);

/// With its quotes, in ASCII. Bytes that aren't UTF-8 become U+FFFD.
std::string json_string(const std::string& text);

/// What NAME_describe returns. docs/c-interface.md gives the fields.
std::string to_json(const Description& description, const std::string& fingerprint);

}  // namespace onnx2cpp::codegen
