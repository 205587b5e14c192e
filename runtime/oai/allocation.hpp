#pragma once

#include <stdint.h>  // NOLINT(modernize-deprecated-headers): the adapter is C

/// One user's part of an uplink slot. Complex numbers are pairs of int16_t, and offsets count them.
struct onnx2cpp_allocation {
  const int16_t* const* samples;  ///< By antenna: [symbol][FFT bin], from `slot_offset` on.
  const int16_t* const*
      estimates;                 ///< By layer and antenna: [symbol][FFT size], from the allocation's start.
  const int16_t* data_elements;  ///< By symbol of the slot.
  int16_t* llrs;                 ///< [symbol][data element][layer][bit]
  int slot_offset;
  int fft_size;
  int first_subcarrier;  ///< Its bin, modulo the FFT's size.
  int blocks;
  int antennas;
  int layers;
  int bits;
  int first_symbol;
  int symbols;
  int is_whole;      ///< Whether those are all of the allocation's symbols.
  int dmrs_symbols;  ///< A bit for each of the slot.
  int dmrs_ports;    ///< A bit for each. None stands for port 0.
  int is_dmrs_type_1;
  int is_precoded;
  int numerology;
};
