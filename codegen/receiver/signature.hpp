#pragma once

#include "codegen/receiver/wrapping.hpp"

namespace onnx2cpp::codegen {

/// A complex input: one tensor with a last axis of 2, as in Sionna Research Kit, or a real and an imaginary
/// one, as in Aerial.
using ComplexInput = std::vector<ValueInfo>;

/// A neural receiver's inputs and outputs, by what they mean.
struct ReceiverSignature {
  ComplexInput samples;    ///< [1, subcarrier, symbol, antenna]
  ComplexInput estimates;  ///< [1, DMRS symbol and pilot, layer, antenna]
  ValueInfo active_ports;
  ValueInfo dmrs_symbols;
  ValueInfo dmrs_subcarriers;
  ValueInfo llrs;  ///< [1, bit, layer, subcarrier, symbol]
  ReceiverForm form;
};

/// Throws Error, and says what is missing or free.
ReceiverSignature receiver_signature(const Graph& graph, const Options& options);

}  // namespace onnx2cpp::codegen
