#pragma once

// Finds a function in a library that is loaded as a gNB loads its plugins.
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

__attribute__((noreturn, format(printf, 1, 2))) static inline void die(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vfprintf(stderr, format, arguments);
  va_end(arguments);
  fputc('\n', stderr);
  exit(EXIT_FAILURE);
}

static inline void* function_of(const char* path, const char* name) {
  void* library = dlopen(path, RTLD_LAZY | RTLD_NODELETE | RTLD_GLOBAL);
  void* function = library ? dlsym(library, name) : NULL;
  if (!function) die("%s", dlerror());
  return function;
}
