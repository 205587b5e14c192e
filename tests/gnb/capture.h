#pragma once

// Reads Sionna Research Kit's demapper_in.txt and demapper_out.txt. After a line with the clock's resolution,
// each record is a time, QPSK or QAM16, a count, and that many rows of 2 or 4 numbers.
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { most_rows = 3276 };

typedef struct {
  FILE* file;
  long line_number;
  char* line;
  size_t capacity;
  const char* expected;  ///< What the last line should have held, if it didn't.
} Capture;

typedef struct {
  uint8_t mod_order;  ///< Also the number of columns, in both files.
  uint32_t count;
  int16_t rows[most_rows][4];
} Record;

/// The next line that isn't blank, trimmed. NULL at the end, where a line without its end may be half a
/// number.
static inline char* next_line(Capture* capture) {
  for (;;) {
    ssize_t length = getline(&capture->line, &capture->capacity, capture->file);
    if (length <= 0 || capture->line[length - 1] != '\n') return NULL;
    ++capture->line_number;
    while (length > 0 && strchr(" \t\r\n", capture->line[length - 1])) capture->line[--length] = '\0';
    if (length > 0) return capture->line + strspn(capture->line, " \t");
  }
}

static inline bool reject_line(Capture* capture, const char* expected) {
  capture->expected = expected;
  return false;
}

static inline Capture start_capture(FILE* file) {
  Capture capture = {file, 0, NULL, 0, NULL};
  next_line(&capture);
  return capture;
}

static inline void close_capture(Capture* capture) {
  fclose(capture->file);
  free(capture->line);
}

static inline bool read_numbers(Capture* capture, int16_t* numbers, int count) {
  char* rest = next_line(capture);
  if (!rest) return false;
  for (int index = 0; index < count; ++index) {
    const char* start = rest;
    const long number = strtol(start, &rest, 10);
    if (rest == start || number != (int16_t)number) return reject_line(capture, "a 16-bit integer");
    numbers[index] = (int16_t)number;
  }
  if (*rest) return reject_line(capture, "the end of the line");
  return true;
}

/// False at a rejected line or the end of the file. A last record that was cut off is left out.
static inline bool read_record(Capture* capture, Record* record) {
  const char* time = next_line(capture);
  if (!time) return false;
  if (!strchr(time, '.')) return reject_line(capture, "a time");
  const char* modulation = next_line(capture);
  if (!modulation) return false;
  record->mod_order = strcmp(modulation, "QPSK") == 0 ? 2 : strcmp(modulation, "QAM16") == 0 ? 4 : 0;
  if (record->mod_order == 0) return reject_line(capture, "QPSK or QAM16");
  int16_t count = 0;
  if (!read_numbers(capture, &count, 1)) return false;
  if (count < 0 || count > most_rows) return reject_line(capture, "a count from 0 to 3276");
  record->count = (uint32_t)count;
  for (uint32_t row = 0; row < record->count; ++row) {
    memset(record->rows[row], 0, sizeof record->rows[row]);
    if (!read_numbers(capture, record->rows[row], record->mod_order)) return false;
  }
  return true;
}
