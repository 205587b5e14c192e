#pragma once

// Loads a demapper plugin as an OpenAirInterface gNB does, and a model's C interface to compare it with.
#include <stdint.h>
#include <stdlib.h>

#include "tests/gnb/library.h"

enum { largest_call = 3276, calls_per_slot = 14, most_bits = 8 };

typedef struct {
  int16_t r, i;
} c16_t;

typedef struct {
  int32_t (*init)(void);
  int32_t (*init_thread)(void);
  int32_t (*shutdown)(void);
  int (*compute_llr)(int32_t* rxdataF_comp, c16_t* ul_ch_mag, c16_t* ul_ch_magb, c16_t* ul_ch_magc,
                     int16_t* ulsch_llr, uint32_t nb_re, uint8_t symbol, uint8_t mod_order);
} Plugin;

/// The C interface of a model that was generated with --name direct.
typedef struct {
  int (*create)(int device, void** session);
  int (*demap)(void* session, size_t count, const void* symbols, const void* magnitudes, int16_t* llrs,
               float scale);
  void (*destroy)(void* session);
} Direct;

static inline Plugin load_plugin(const char* path) {
  return (Plugin){function_of(path, "demapper_init"), function_of(path, "demapper_init_thread"),
                  function_of(path, "demapper_shutdown"), function_of(path, "demapper_compute_llr")};
}

static inline Direct load_direct(const char* path) {
  return (Direct){function_of(path, "direct_create"), function_of(path, "direct_demap"),
                  function_of(path, "direct_destroy")};
}

static inline void* create_on_cpu(const Direct* direct) {
  void* session = NULL;
  if (direct->create(0, &session) != 0) die("the direct session can't be made");
  return session;
}

/// Samples around the constellation. A few magnitudes have faded to 0 or wrapped below it.
static inline void fill_symbols(c16_t* symbols, c16_t* magnitudes, uint32_t count, unsigned seed) {
  for (uint32_t index = 0; index < count; ++index) {
    const int16_t magnitude = (int16_t)(rand_r(&seed) % 300 - 2);
    const int reach = 2 * abs(magnitude) + 1;
    magnitudes[index] = (c16_t){magnitude, magnitude};
    symbols[index].r = (int16_t)(rand_r(&seed) % (2 * reach) - reach);
    symbols[index].i = (int16_t)(rand_r(&seed) % (2 * reach) - reach);
  }
}
