#pragma once

namespace onnx2cpp_runtime {

constexpr int slot_symbols = 14;
constexpr int most_blocks = 275;

/// The allocations that a neural receiver was made for. For P resource blocks, its wrapped model takes:
/// - samples: int16 [antennas, symbols, 12 P, 2]
/// - estimates: int16 [layers, antennas, DMRS symbols, 12 P, 2]
/// - the DMRS symbols, counted from the first symbol: int32 [DMRS symbols]
/// - the LLRs' scale: float32
/// - starts and steps: int32 [runs, 1] each. A run is 6 P resource elements, numbered by symbol and
/// subcarrier. It gives the runs' LLRs: int16 [runs, 6 P, layers * bits].
struct ReceiverForm {
  int antennas = 0;
  int layers = 0;
  int symbols = 0;
  int dmrs_symbols = 0;
  int bits = 0;
  int first_symbol = 0;
  int tile_blocks = 0;  ///< P, if the model fixes it. Else 0.

  /// Two for a symbol of data, and one for a symbol whose even subcarriers are pilots.
  constexpr int runs() const { return 2 * symbols - dmrs_symbols; }
};

}  // namespace onnx2cpp_runtime
