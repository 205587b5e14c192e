#pragma once

// Stands in for a tree of OpenAirInterface: only the names that the adapter uses, in an order of its own.
#include <stdint.h>

typedef struct {
  int16_t r, i;
} c16_t;
typedef int frame_t;
typedef struct Unread PHY_VARS_gNB;
typedef struct Unread NR_gNB_PUSCH;

typedef struct {
  int32_t ofdm_symbol_size, first_carrier_offset, nb_antennas_rx;
} NR_DL_FRAME_PARMS;

typedef struct {
  int32_t bwp_start, rb_start, rb_size, nrOfLayers, qam_mod_order, start_symbol_index, nr_of_symbols;
  int32_t ul_dmrs_symb_pos, dmrs_config_type, dmrs_ports, transform_precoding, subcarrier_spacing;
} nfapi_nr_pusch_pdu_t;

typedef int ComputeLlr(PHY_VARS_gNB*, int, int, frame_t, NR_DL_FRAME_PARMS*, NR_gNB_PUSCH*,
                       nfapi_nr_pusch_pdu_t*, c16_t**, c16_t**, int16_t*, int, const int16_t*, int, int, int,
                       uint32_t);
ComputeLlr receiver_compute_llr;
