#include "tests/support/allocations.h"

#include <errno.h>

static _Thread_local size_t count;
static _Thread_local size_t bytes;

size_t allocation_count(void) { return count; }
size_t allocated_bytes(void) { return bytes; }

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

// glibc lets a program replace its allocator, and keeps its own under these names.
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t items, size_t size);
void* __libc_realloc(void* pointer, size_t size);
void* __libc_memalign(size_t alignment, size_t size);

static void* counted(void* pointer, size_t size) {
  count += 1;
  bytes += size;
  return pointer;
}

void* malloc(size_t size) { return counted(__libc_malloc(size), size); }
void* calloc(size_t items, size_t size) { return counted(__libc_calloc(items, size), items * size); }
void* realloc(void* pointer, size_t size) { return counted(__libc_realloc(pointer, size), size); }
void* memalign(size_t alignment, size_t size) { return counted(__libc_memalign(alignment, size), size); }
void* aligned_alloc(size_t alignment, size_t size) { return memalign(alignment, size); }

int posix_memalign(void** result, size_t alignment, size_t size) {
  void* pointer = memalign(alignment, size);
  if (!pointer) return ENOMEM;
  *result = pointer;
  return 0;
}

#endif
