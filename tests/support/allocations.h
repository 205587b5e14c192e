#pragma once

// Counts the calling thread's heap allocations, those inside loaded libraries too. Link allocations.c.
// Under a sanitizer, which owns malloc, the counts stay 0.
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

size_t allocation_count(void);
size_t allocated_bytes(void);

#ifdef __cplusplus
}
#endif
