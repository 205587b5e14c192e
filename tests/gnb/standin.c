// Stands in for an OpenAirInterface gNB: it loads a demapper plugin, and calls it as the gNB does.
//
//   standin sweep PLUGIN DIRECT BITS SCALE [STEP]
//     Every size from 0 to 3276, or every STEP-th, on eight threads, against direct calls.
//   standin replay PLUGIN IN.txt OUT.txt
//     A capture, against the signs of the LLRs that were captured with it.
#include <pthread.h>
#include <stdatomic.h>

#include "tests/gnb/capture.h"
#include "tests/gnb/loader.h"
#include "tests/support/allocations.h"

enum { workers = 8, untouched = 0x5a5a, guard = 32 };

static Plugin plugin;
static Direct direct;
static uint8_t bits;
static float scale;
static uint32_t step = 1;

static atomic_uint next_slot;
static atomic_ulong calls;
static atomic_ulong allocations;
static atomic_ulong cold_allocations;  ///< In the first work of a thread that had no init_thread.
static _Thread_local bool is_warm;
static atomic_int largest_difference;

static void raise_to(atomic_int* largest, int value) {
  int seen = atomic_load(largest);
  while (seen < value && !atomic_compare_exchange_weak(largest, &seen, value)) continue;
}

static void check_call(void* session, c16_t* samples, uint32_t count, uint8_t mod_order) {
  _Alignas(32) c16_t magnitudes[largest_call];
  _Alignas(32) c16_t unused[largest_call] = {{0, 0}};
  int16_t expected[largest_call * most_bits];
  int16_t buffer[largest_call * most_bits + 2 * guard];
  int16_t* const end = buffer + count * most_bits + 2 * guard;
  int16_t* const llrs = buffer + 1 + count % (guard - 1);  // The gNB promises no alignment.
  memset(buffer, untouched & 0xff, (size_t)(end - buffer) * sizeof(int16_t));
  fill_symbols(samples, magnitudes, count, count);

  const size_t before = allocation_count();
  const int handled = plugin.compute_llr((int32_t*)samples, magnitudes, unused, unused, llrs, count,
                                         count % calls_per_slot, mod_order);
  *(is_warm ? &allocations : &cold_allocations) += allocation_count() - before;
  is_warm |= handled && count > 0;
  ++calls;

  if (!handled != (mod_order != bits))
    die("nb_re %u, mod_order %d: the plugin returned %d", count, mod_order, handled);
  const uint32_t written = handled ? count * bits : 0;
  for (const int16_t* word = buffer; word < end; word = word + 1 == llrs ? llrs + written : word + 1) {
    if (*word != untouched) die("nb_re %u: the plugin wrote at LLR %td", count, word - llrs);
  }
  if (handled && direct.demap(session, count, samples, magnitudes, expected, scale) != 0)
    die("a direct call failed");
  int largest = 0;
  for (uint32_t index = 0; index < written; ++index) {
    if (abs(llrs[index] - expected[index]) > largest) largest = abs(llrs[index] - expected[index]);
  }
  raise_to(&largest_difference, largest);
}

/// Takes slots of 14 calls until every size is done. `is_prepared` is non-null for a thread of the gNB's
/// pool.
static void* work(void* is_prepared) {
  if (is_prepared) plugin.init_thread();
  is_warm = is_prepared;
  void* session = create_on_cpu(&direct);
  c16_t* samples = aligned_alloc(32, (largest_call + 4) * sizeof(c16_t));
  for (uint32_t first; (first = next_slot++ * calls_per_slot) <= largest_call;) {
    for (uint32_t count = first; count < first + calls_per_slot && count <= largest_call; ++count) {
      if (count % step == 0) check_call(session, samples, count, bits);
    }
  }
  for (int mod_order = 2; mod_order <= most_bits; mod_order += 2)
    check_call(session, samples, 288, mod_order);
  free(samples);
  direct.destroy(session);
  return NULL;
}

static void sweep(void) {
  pthread_t threads[workers];
  for (int index = 0; index < workers; ++index) {
    if (pthread_create(&threads[index], NULL, work, index % 2 ? &plugin : NULL) != 0) die("no thread");
  }
  for (int index = 0; index < workers; ++index) pthread_join(threads[index], NULL);
  // A restart of L1: calls resume with no init, and the process then ends with no shutdown.
  if (plugin.shutdown() != 0) die("demapper_shutdown failed");
  work(NULL);
  printf("%lu calls, %lu cold and %lu warm allocations, largest difference %d\n", calls, cold_allocations,
         allocations, largest_difference);
}

static Capture open_capture(const char* path) {
  FILE* file = fopen(path, "r");
  if (!file) die("%s: can't be read", path);
  return start_capture(file);
}

static void finish_capture(Capture* capture, const char* path) {
  if (capture->expected) die("%s:%ld: expected %s", path, capture->line_number, capture->expected);
  close_capture(capture);
}

static void replay(const char* input_path, const char* output_path) {
  static Record input, output;
  static _Alignas(32) c16_t samples[most_rows], magnitudes[most_rows], unused[most_rows];
  static int16_t llrs[most_rows * most_bits];
  Capture inputs = open_capture(input_path);
  Capture outputs = open_capture(output_path);
  long records = 0, fallbacks = 0, compared = 0, agreeing = 0;
  while (read_record(&inputs, &input) && read_record(&outputs, &output)) {
    ++records;
    if (input.mod_order != output.mod_order || input.count != output.count)
      die("record %ld differs between the two files", records);
    for (uint32_t row = 0; row < input.count; ++row) {
      samples[row] = (c16_t){input.rows[row][0], input.rows[row][1]};
      magnitudes[row] = (c16_t){input.rows[row][2], input.rows[row][3]};
    }
    if (!plugin.compute_llr((int32_t*)samples, magnitudes, unused, unused, llrs, input.count, 0,
                            input.mod_order)) {
      ++fallbacks;
      continue;
    }
    for (uint32_t index = 0; index < input.count * input.mod_order; ++index) {
      const int captured = output.rows[index / input.mod_order][index % input.mod_order];
      compared += captured != 0;
      agreeing += captured * llrs[index] > 0;
    }
  }
  finish_capture(&inputs, input_path);
  finish_capture(&outputs, output_path);
  plugin.shutdown();
  if (compared == 0)
    die("%s: none of its %ld whole records has an LLR that the plugin computes", input_path, records);
  printf("%ld records, %ld fallbacks; signs agree on %ld of %ld LLRs (%.2f%%)\n", records, fallbacks,
         agreeing, compared, 100.0 * (double)agreeing / (double)compared);
}

int main(int argc, char** argv) {
  const bool is_sweep = (argc == 6 || argc == 7) && strcmp(argv[1], "sweep") == 0;
  if (!is_sweep && !(argc == 5 && strcmp(argv[1], "replay") == 0)) {
    die("usage: standin sweep PLUGIN DIRECT BITS SCALE [STEP]\n       standin replay PLUGIN IN.txt OUT.txt");
  }
  plugin = load_plugin(argv[2]);
  if (plugin.init() != 0) die("demapper_init failed");
  if (is_sweep) {
    direct = load_direct(argv[3]);
    bits = (uint8_t)atoi(argv[4]);
    scale = (float)atof(argv[5]);
    if (argc == 7 && atoi(argv[6]) > 0) step = (uint32_t)atoi(argv[6]);
    if (bits < 2 || bits > most_bits) die("BITS is from 2 to 8");
    sweep();
  } else {
    replay(argv[3], argv[4]);
  }
}
