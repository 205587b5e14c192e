#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

// The files through which tests/conformance/exchange.py talks to the programs that run a case. A number
// takes 8 bytes, a list starts with its length, and the fields of a struct follow each other.
namespace conformance {

using Bytes = std::vector<std::byte>;
using Numbers = std::vector<std::int64_t>;

struct Call {
  Numbers dims;
  std::vector<Bytes> inputs;
  Numbers output_bits;  ///< Of one element.
  /// Per output: the input whose buffer it overwrites for the next call, or -1.
  Numbers state_inputs;
};

struct Output {
  Numbers shape;  ///< Generated code gives the bound of an extent that depends on data.
  Bytes bytes;
};

struct Reply {
  std::vector<Output> outputs;
  Numbers counts;  ///< The true values of those extents.
};

std::vector<Call> read_calls(const std::string& path);
void write_replies(const std::string& path, const std::vector<Reply>& replies);

}  // namespace conformance
