// A capture, as the stand-in for the gNB replays it.
#include "tests/gnb/capture.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static Record record;
  if (size == 0) return 0;
  Capture capture = start_capture(fmemopen(const_cast<uint8_t*>(data), size, "r"));
  while (read_record(&capture, &record)) {
    if (record.count > most_rows || (record.mod_order != 2 && record.mod_order != 4)) abort();
  }
  close_capture(&capture);
  return 0;
}
