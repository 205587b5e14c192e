#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "codegen/custom/formula.hpp"

// What a --custom-ops file says, checked. docs/custom-operators.md describes the file.
namespace onnx2cpp::custom {

struct Operand {
  std::string name;
  DType type;
  std::optional<std::vector<Formula>> shape;  ///< Empty for an input of any shape, and with `like`.
  std::optional<std::size_t> like;            ///< The input whose shape an output has.
};

/// An attribute of the node.
struct Setting {
  std::string name;
  bool is_real = false;
  std::optional<std::variant<std::int64_t, float>> fallback;
};

/// An attribute that is a list. The code sees it as a constant input of rank 1.
struct ListSetting {
  std::string name;
  DType type;
  std::optional<TensorData> fallback;
};

struct Argument {
  bool is_pointer = false;
  std::size_t position = 0;  ///< Among the inputs and then the outputs, or among the scalars.
  DType type = DType::int64;
  int divisor = 1;  ///< What a Triton kernel assumes to divide the address or the integer.
};

/// A function or kernel of a source file.
struct Function {
  std::string source;
  std::string name;  ///< Identifiers joined by "::".
};

struct TritonBinary {
  std::string code;  ///< A cubin or PTX.
  std::string name;
  int architecture = 0;
  int scratch_pointers = 0;  ///< Hidden parameters after the declared ones.
};

struct CpuCode {
  Function function;
  std::vector<Argument> arguments;
};

struct GpuCode {
  std::variant<Function, TritonBinary> kernel;
  std::vector<Argument> arguments;
  std::vector<std::size_t> grid;  ///< One to three scalars.
  std::array<int, 3> block{1, 1, 1};
  int shared_bytes = 0;
};

struct Operator {
  std::string name;        ///< As in the operator table. The user's text.
  std::string identifier;  ///< Of its code in a header; no other operator has it.
  std::vector<ListSetting> lists;
  std::vector<Operand> inputs;  ///< One for each of the lists, and then the node's.
  std::vector<Operand> outputs;
  std::vector<Setting> settings;
  std::vector<Formula> conditions;
  std::vector<Formula> scalars;  ///< All that the implementations are given by value, and the grid.
  std::optional<CpuCode> cpu;
  std::optional<GpuCode> gpu;
};

struct Declarations {
  std::vector<std::shared_ptr<const Operator>> operators;
  std::vector<std::string> files;  ///< All that were read.
  std::uint64_t checksum = 0;      ///< Of their contents; 0 without any.
};

/// Throws an Error that names the file and the place in it.
Declarations read_declarations(const std::vector<std::string>& paths);

}  // namespace onnx2cpp::custom
