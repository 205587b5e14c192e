// Usage: receiver_latency PLUGIN [WEIGHTS PRBS]
// Times the plugin of the kit's receiver, from int16 grids to LLRs. Given the file that a swappable plugin
// watches, it times eight threads instead: in turns undisturbed, and while the plugin takes that file again.
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "bench/gnb/timing.h"
#include "tests/gnb/library.h"
#include "tests/gnb/stand_in_oai/plugins/neural_receiver/src/nr_receiver_defs.h"

enum { fft_size = 4096, symbols = 13, bits = 4, dmrs = 1 << 2 | 1 << 7 | 1 << 11, most_blocks = 273 };
enum { most_llrs = symbols * 12 * most_blocks * bits, workers = 8, slot_us = 500, turns = 20 };

static c16_t grid[14 * fft_size];
static ComputeLlr* compute_llr;
static int32_t (*init_thread)(void);
static atomic_int turn;

static void sleep_for(long duration_us) { nanosleep(&(struct timespec){0, 1000 * duration_us}, NULL); }

static double time_call(int blocks, int16_t* llrs) {
  NR_DL_FRAME_PARMS carrier = {fft_size, fft_size - 6 * most_blocks, 1};
  nfapi_nr_pusch_pdu_t pdu = {.rb_size = blocks,
                              .nrOfLayers = 1,
                              .qam_mod_order = bits,
                              .nr_of_symbols = symbols,
                              .ul_dmrs_symb_pos = dmrs,
                              .dmrs_ports = 1,
                              .transform_precoding = 1,
                              .subcarrier_spacing = 1};
  int16_t lengths[14];
  for (int symbol = 0; symbol < 14; ++symbol)
    lengths[symbol] = (int16_t)((dmrs >> symbol & 1 ? 6 : 12) * blocks);
  c16_t* rows[] = {grid};
  const double start = microseconds();
  if (compute_llr(NULL, 0, 0, 0, &carrier, NULL, &pdu, rows, rows, llrs, 0, lengths, 0, symbols, 0, 0) != 1)
    die("the plugin left a call of %d PRBs to the gNB", blocks);
  return microseconds() - start;
}

/// A call starts at most once a slot.
static void print_row(int blocks) {
  enum { least_calls = 20, most_calls = 4000 };
  static int16_t llrs[most_llrs];
  static double times[most_calls];
  time_call(blocks, llrs);
  int calls = 0;
  for (const double end = microseconds() + most_calls * slot_us;
       calls < most_calls && (calls < least_calls || microseconds() < end);) {
    const double next = microseconds() + slot_us;
    times[calls++] = time_call(blocks, llrs);
    while (microseconds() < next) continue;
  }
  qsort(times, calls, sizeof(double), ascending);
  printf("%3d PRBs, %4d calls: p50 %8.1f us, p99 %8.1f us\n", blocks, calls, times[calls / 2],
         times[calls * 99 / 100]);
}

typedef struct {
  pthread_t thread;
  int blocks;
  double worst[turns];
  int16_t llrs[most_llrs];
} Worker;

static void* work(void* argument) {
  Worker* const worker = argument;
  init_thread();
  time_call(worker->blocks, worker->llrs);
  for (int now = turn; now < turns; now = turn) {
    const double took = time_call(worker->blocks, worker->llrs);
    if (took > worker->worst[now]) worker->worst[now] = took;
    sleep_for((long)workers * slot_us);
  }
  return NULL;
}

static void print_swaps(const char* weights, int blocks) {
  static Worker team[workers];
  for (Worker* worker = team; worker < team + workers; ++worker) {
    worker->blocks = blocks;
    pthread_create(&worker->thread, NULL, work, worker);
  }
  for (; turn < turns; ++turn) {
    if (turn % 2 == 1 && utimensat(AT_FDCWD, weights, NULL, 0) != 0) die("%s: can't be touched", weights);
    sleep_for(500000);
  }
  double worst[2][turns / 2] = {{0}};
  for (Worker* worker = team; worker < team + workers; ++worker) {
    pthread_join(worker->thread, NULL);
    for (int past = 0; past < turns; ++past) {
      double* const longest = &worst[past % 2][past / 2];
      if (worker->worst[past] > *longest) *longest = worker->worst[past];
    }
  }
  for (int swaps = 0; swaps < 2; ++swaps) {
    qsort(worst[swaps], turns / 2, sizeof(double), ascending);
    printf(
        "%d PRBs, %d turns %s a swap: the longest call of a turn has the median %.0f us, at most %.0f us\n",
        blocks, turns / 2, swaps ? "with" : "without", worst[swaps][turns / 4], worst[swaps][turns / 2 - 1]);
  }
}

int main(int count, char** arguments) {
  if (count != 2 && count != 4) die("usage: receiver_latency PLUGIN [WEIGHTS PRBS]");
  setlinebuf(stdout);
  uint32_t state = 1;
  for (c16_t* value = grid; value < grid + sizeof grid / sizeof *grid; ++value) {
    state = state * 69069 + 1;
    *value = (c16_t){(int8_t)(state >> 24), (int8_t)(state >> 16)};
  }
  int32_t (*const init)(void) = function_of(arguments[1], "receiver_init");
  compute_llr = function_of(arguments[1], "receiver_compute_llr");
  init_thread = function_of(arguments[1], "receiver_init_thread");
  if (init() != 0) die("receiver_init failed");
  if (count == 4) {
    print_swaps(arguments[2], (int)strtol(arguments[3], NULL, 10));
    return 0;
  }
  const int sizes[] = {1, 24, 106, most_blocks};
  for (size_t index = 0; index < sizeof sizes / sizeof *sizes; ++index) print_row(sizes[index]);
}
