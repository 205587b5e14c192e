#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "rmodel/graph/rmodel.hpp"

namespace onnx2cpp {

enum class Precision { fp32, fp16 };
enum class Backend { all, cpu, cuda };
enum class Gemm { automatic, builtin, library };
enum class Convolution { automatic, direct };

/// The command line's options, one field each.
struct Options {
  std::string name;                                      ///< Empty: taken from the output file's stem.
  std::map<std::string, std::vector<Dimension>> shapes;  ///< By input.
  std::map<std::string, std::int64_t> dims;              ///< By symbol.
  std::map<std::string, TensorData> constants;           ///< By input.
  std::map<std::string, std::int64_t> max_sizes;         ///< By tensor.
  std::map<std::string, int> int16;                      ///< Fraction bits, by input or output.
  std::optional<bool> demapper;                          ///< Empty: `demap` is added where the model fits.
  std::optional<int> bits;
  std::optional<double> input_scale;
  Precision precision = Precision::fp32;
  Backend backend = Backend::all;
  Gemm gemm = Gemm::automatic;
  std::string weights;  ///< The side file's path. Empty: the header holds the weights.
  bool c_api = false;
  bool oai_demapper = false;
  std::vector<std::string> custom_ops;  ///< The paths of JSON files that declare operators.
  Convolution convolution = Convolution::automatic;
  std::vector<int> bit_order;        ///< For each bit of `demap`, the model's output that holds it.
  std::vector<int> flip_bits;        ///< The bits for which the model's positive means 1.
  std::vector<std::string> outputs;  ///< Any tensors of the graph. Empty: the model's own outputs.
  std::optional<int> nchwc_block;
  std::vector<std::string> targets;           ///< At most one CPU and one GPU.
  std::map<std::string, std::int64_t> sizes;  ///< By symbol: the values to schedule for. They stay free.
  std::string schedule;                       ///< The path of a file that `tune` wrote.
  std::string dump_after;                     ///< A pass, or "all". The listing goes to standard output.
  std::vector<std::string> isa;               ///< Instruction sets beside the compiler's own, such as "avx2".
  bool swappable = false;                     ///< Needs `weights`.
  std::vector<std::pair<std::string, std::string>> states;  ///< Inputs, each with the output that feeds it.
  bool oai_receiver = false;
  std::optional<int> first_symbol;  ///< Of the allocations that a receiver serves.
};

}  // namespace onnx2cpp
