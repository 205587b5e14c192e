// Stands in for an OpenAirInterface gNB: it loads a receiver plugin, and follows the lines of its input.
//
//   call FILE    One call on that slot. It writes FILE.llrs, and prints the result and the allocations made.
//   start FILE   Eight threads call on it without end.
//   stop         Prints their calls, those unserved, their allocations, and the changes of the LLRs that
//                they have seen.
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>

#include "tests/gnb/library.h"
#include "tests/gnb/stand_in_oai/plugins/neural_receiver/src/nr_receiver_defs.h"
#include "tests/support/allocations.h"

enum { workers = 8, most_paths = 8, most_fft = 4096, most_llrs = 14 * 3300 * 2 * 8, untouched = 0x5a };

/// The start of a file. The samples of two slots follow for each antenna, and then each path's estimates.
static struct {
  NR_DL_FRAME_PARMS carrier;
  nfapi_nr_pusch_pdu_t pdu;
  int16_t lengths[14];
} slot;
static c16_t samples[most_paths][28 * most_fft], estimates[most_paths][14 * most_fft];

static ComputeLlr* compute_llr;
static int32_t (*init_thread)(void);
static atomic_bool is_stopped;
static atomic_ulong calls, unserved, allocations, changes;

static void read_slot(const char* path) {
  FILE* file = fopen(path, "rb");
  if (!file || fread(&slot, sizeof slot, 1, file) != 1) die("%s: can't be read", path);
  const size_t size = (size_t)slot.carrier.ofdm_symbol_size;
  bool is_whole = true;
  for (int antenna = 0; antenna < slot.carrier.nb_antennas_rx; ++antenna)
    is_whole &= fread(samples[antenna], sizeof(c16_t) * size, 28, file) == 28;
  for (int next = 0; next < slot.carrier.nb_antennas_rx * slot.pdu.nrOfLayers; ++next)
    is_whole &= fread(estimates[next], sizeof(c16_t) * size, 14, file) == 14;
  if (!is_whole) die("%s: is cut off", path);
  fclose(file);
}

static int call(int16_t* llrs) {
  c16_t *antennas[most_paths], *paths[most_paths];
  for (int next = 0; next < most_paths; ++next) antennas[next] = samples[next], paths[next] = estimates[next];
  const size_t before = allocation_count();
  const int result = compute_llr(NULL, 0, 1, 0, &slot.carrier, NULL, &slot.pdu, antennas, paths, llrs,
                                 14 * slot.carrier.ofdm_symbol_size, slot.lengths,
                                 slot.pdu.start_symbol_index, slot.pdu.nr_of_symbols, 0, 0);
  allocations += allocation_count() - before;
  return result;
}

static void call_once(const char* path) {
  static int16_t llrs[most_llrs];
  memset(llrs, untouched, sizeof llrs);
  const int result = call(llrs);
  char name[1100];
  snprintf(name, sizeof name, "%s.llrs", path);
  FILE* file = fopen(name, "wb");
  if (!file || fwrite(llrs, sizeof llrs, 1, file) != 1 || fclose(file) != 0)
    die("%s: can't be written", name);
  printf("%d %lu\n", result, atomic_exchange(&allocations, 0));
}

static void* work(void* unused) {
  init_thread();
  int16_t* const llrs = calloc(most_llrs, sizeof *llrs);
  int16_t last[64] = {0};
  for (bool is_first = true; !is_stopped; is_first = false, ++calls) {
    unserved += call(llrs) != 1;
    changes += !is_first && memcmp(last, llrs, sizeof last) != 0;
    memcpy(last, llrs, sizeof last);
    nanosleep(&(struct timespec){0, 4000000}, NULL);  // Each has every eighth slot.
  }
  free(llrs);
  return unused;
}

int main(int count, char** arguments) {
  if (count != 2) die("usage: receiver_standin PLUGIN");
  int32_t (*const init)(void) = function_of(arguments[1], "receiver_init");
  compute_llr = function_of(arguments[1], "receiver_compute_llr");
  init_thread = function_of(arguments[1], "receiver_init_thread");
  if (init() != 0) die("receiver_init failed");
  pthread_t threads[workers] = {0};
  for (char line[1024]; fgets(line, sizeof line, stdin); fflush(stdout)) {
    line[strcspn(line, "\n")] = 0;
    const char* const space = strchr(line, ' ');
    if (space) read_slot(space + 1);
    if (space && line[0] == 'c') {
      call_once(space + 1);
    } else if (space) {
      is_stopped = false;
      for (int next = 0; next < workers; ++next) pthread_create(&threads[next], NULL, work, NULL);
      puts("started");
    } else {
      is_stopped = true;
      for (int next = 0; next < workers; ++next) pthread_join(threads[next], NULL);
      printf("%lu %lu %lu %lu\n", atomic_exchange(&calls, 0), atomic_exchange(&unserved, 0),
             atomic_exchange(&allocations, 0), atomic_exchange(&changes, 0));
    }
  }
}
