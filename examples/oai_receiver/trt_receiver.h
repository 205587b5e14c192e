#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct TRTContext;
struct CUstream_st;  // What a cudaStream_t points to.

/// The weights are compiled in, so this only says that the file is not used.
void trt_receiver_configure(const char* weight_file);

/// A context for one thread at a time, with all its memory, or NULL. It always has its own stream.
struct TRTContext* trt_receiver_init(int make_stream);

/// Frees the memory of the contexts that this thread made. One that is used again gets it back.
void trt_receiver_shutdown(void);

/// Returns when `outputs` is complete; `stream` is not used. With N subcarriers, `symbols` is [N][13][2], `h`
/// is [3][N/2][2], and `outputs` is [N][13][4]: 256 times the LLRs, saturated. A silent slot, or an
/// allocation that the model wasn't made for, gets LLRs of 0.
void trt_receiver_decode(struct TRTContext* context, struct CUstream_st* stream, const int16_t* active_ports,
                         size_t num_tx, const int16_t* symbols, size_t num_subcarriers,
                         size_t num_ofdm_symbols, size_t num_antenna, float norm_scale, const int16_t* h,
                         size_t num_pilots, const int32_t* dmrs_ofdm_pos, size_t num_dmrs_symbols,
                         const int32_t* dmrs_subcarrier_pos, size_t num_pilots_per_prb, int16_t* outputs,
                         uint32_t num_bits_per_symbol);

#ifdef __cplusplus
}
#endif
