// Usage: latency DIRECT DEVICE=PLUGIN...
// Times demapper plugins beside direct CPU calls, in turns. Each PLUGIN is a file of its own, and is started
// with ONNX2CPP_DEVICE set to its DEVICE.
#include <stdbool.h>
#include <string.h>

#include "bench/gnb/timing.h"
#include "tests/gnb/loader.h"

enum { most_contenders = 4, rounds = 100, turn_microseconds = 2000, turn_samples = 20, bits = 4 };

typedef struct {
  const char* name;
  Plugin plugin;  ///< All null for the direct calls.
  double times[rounds * turn_samples];
  int samples;
} Contender;

static Contender contenders[most_contenders] = {{.name = "direct"}};
static int contender_count = 1;
static Direct direct;
static void* session;
static _Alignas(32) c16_t symbols[largest_call], magnitudes[largest_call], unused[largest_call];
static int16_t llrs[largest_call * bits];

static void call(const Contender* contender, uint32_t count) {
  const bool is_done =
      contender->plugin.compute_llr
          ? contender->plugin.compute_llr((int32_t*)symbols, magnitudes, unused, unused, llrs, count, 0, bits)
          : direct.demap(session, count, symbols, magnitudes, llrs, 0) == 0;
  if (!is_done) die("%s refused a call", contender->name);
}

static void add_plugin(char* argument) {
  char* path = strchr(argument, '=');
  if (!path || contender_count == most_contenders) die("expected at most three of DEVICE=PLUGIN");
  *path++ = '\0';
  setenv("ONNX2CPP_DEVICE", argument, 1);
  Contender* contender = &contenders[contender_count++];
  const double start = microseconds();
  contender->name = argument;
  contender->plugin = load_plugin(path);
  const double loaded = microseconds();
  if (contender->plugin.init() != 0) die("demapper_init failed");
  printf("%s: loaded in %.2f ms, started in %.2f ms\n", argument, (loaded - start) / 1e3,
         (microseconds() - loaded) / 1e3);

  static int16_t expected[largest_call * bits];
  call(&contenders[0], largest_call);
  memcpy(expected, llrs, sizeof llrs);
  memset(llrs, 0, sizeof llrs);
  call(contender, largest_call);
  for (int index = 0; index < largest_call * bits; ++index) {
    if (abs(llrs[index] - expected[index]) > 1)
      die("%s disagrees with the direct call at LLR %d", argument, index);
  }
}

/// One sample is the time of `calls` calls in a row.
static void print_row(uint32_t count, int calls) {
  for (int round = 0; round < rounds; ++round) {
    for (Contender* contender = contenders; contender < contenders + contender_count; ++contender) {
      call(contender, count);
      const double turn_end = microseconds() + turn_microseconds;
      for (int sample = 0; sample < turn_samples && (sample == 0 || microseconds() < turn_end); ++sample) {
        const double start = microseconds();
        for (int index = 0; index < calls; ++index) call(contender, count);
        contender->times[contender->samples++] = microseconds() - start;
      }
    }
  }
  printf("%2d x %4u", calls, count);
  for (Contender* contender = contenders; contender < contenders + contender_count; ++contender) {
    const int samples = contender->samples;
    contender->samples = 0;
    qsort(contender->times, samples, sizeof(double), ascending);
    printf(" %9.2f /%8.2f", contender->times[samples / 2], contender->times[samples * 99 / 100]);
  }
  printf("\n");
}

int main(int argc, char** argv) {
  if (argc < 3) die("usage: latency DIRECT DEVICE=PLUGIN...");
  setlinebuf(stdout);
  fill_symbols(symbols, magnitudes, largest_call, 1);
  direct = load_direct(argv[1]);
  session = create_on_cpu(&direct);
  for (int index = 2; index < argc; ++index) add_plugin(argv[index]);

  printf("\np50 / p99 in us, by calls x symbols\n%9s", "");
  for (int index = 0; index < contender_count; ++index) printf(" %19s", contenders[index].name);
  printf("\n");
  const uint32_t sizes[] = {12, 288, 1272, largest_call};
  for (size_t index = 0; index < sizeof sizes / sizeof *sizes; ++index) print_row(sizes[index], 1);
  print_row(largest_call, calls_per_slot);
}
