/* Uses two libraries that test_commands.py builds: `picker`, and `demapper` with a weights file. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "demapper.h"
#include "picker.h"

#define CHECK(condition)                                                               \
  if (!(condition)) {                                                                  \
    printf("line %d: %s; %s\n", __LINE__, picker_last_error(), demapper_last_error()); \
    exit(1);                                                                           \
  }

static void use_picker(void) {
  picker_session* session;
  CHECK(picker_create(PICKER_CUDA, &session) != 0 && session == NULL && strstr(picker_last_error(), "nvcc"));
  CHECK(picker_create_with(PICKER_CPU, "thread=2", &session) != 0 &&
        strstr(picker_last_error(), "not thread=2"));
  CHECK(picker_create_with(PICKER_CPU, "threads=0", &session) != 0);
  CHECK(picker_create_with(PICKER_CPU, "launch=resident,threads=1", &session) == 0);
  CHECK(picker_reserve(session, 8) == 0);

  const float values[] = {0, 5, 0, 7};
  int64_t index = 3;
  float picked = 0;
  int64_t positions[4];
  size_t count = 0;
  CHECK(picker_run(session, 4, values, &index, &picked, positions, &count) == 0);
  CHECK(picked == 7 && count == 2 && positions[0] == 1 && positions[1] == 3);
  index = 4;
  CHECK(picker_run(session, 4, values, &index, &picked, positions, &count) != 0 &&
        strstr(picker_last_error(), "range"));
  CHECK(picker_run(NULL, 4, values, &index, &picked, positions, &count) != 0);
  CHECK(picker_run(session, SIZE_MAX, values, &index, &picked, positions, &count) != 0);
  CHECK(picker_check(session) != 0);
  picker_registration* registration = (picker_registration*)&index;
  CHECK(picker_register_buffer(session, values, sizeof values, &registration) == 0 && registration == NULL);
  CHECK(picker_register_buffer(session, values, sizeof values, NULL) != 0);
  picker_unregister_buffer(registration);

  const size_t dims[] = {9};
  size_t shape[2];
  CHECK(picker_output_shape(1, dims, shape) == 0 && shape[0] == 1 && shape[1] == 9);
  CHECK(picker_output_shape(2, dims, shape) != 0);
  CHECK(strlen(picker_fingerprint()) == 16 && strstr(picker_describe(), "\"shape\":[1,{\"count\":0}]"));
  picker_destroy(session);
  picker_destroy(NULL);
}

static void use_demapper(void) {
  demapper_session* session;
  CHECK(demapper_create_with(DEMAPPER_CPU, "weights=cut.bin", &session) != 0 &&
        strstr(demapper_last_error(), "cut.bin"));
  CHECK(demapper_create_with(DEMAPPER_CPU, "weights=wrong.bin", &session) != 0);
  CHECK(demapper_create_with(DEMAPPER_CPU, "weights=a,b.bin,threads=1", &session) == 0);
  const int16_t symbols[] = {100, -50};
  const int16_t magnitudes[] = {200, 200};
  int16_t llrs[2];
  CHECK(demapper_demap(session, 1, symbols, magnitudes, llrs, 16.0F) == 0 && llrs[0] == 8 && llrs[1] == -4);
  demapper_destroy(session);
}

int main(void) {
  use_picker();
  use_demapper();
  return 0;
}
