/* Tells AddressSanitizer about memory that is recycled instead of freed. */
#ifndef NEAP_CORE_SANITIZER_H
#define NEAP_CORE_SANITIZER_H

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define forbid_memory ASAN_POISON_MEMORY_REGION
#define permit_memory ASAN_UNPOISON_MEMORY_REGION
enum { UNDER_SANITIZER = 1 };
#else
#define forbid_memory(start, bytes) ((void)(start), (void)(bytes))
#define permit_memory(start, bytes) ((void)(start), (void)(bytes))
enum { UNDER_SANITIZER = 0 };
#endif

#endif
