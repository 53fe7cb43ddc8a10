/* A thread's thread-local storage, as glibc lays it out. */
#pragma once

#include "backtracer/target/page_cache.h"

enum {
    TLS_MODULES_MAX = 256
};

/* Where each image's variables start, for those that have any. Returns how many there are. */
size_t tls_blocks(struct page_cache *memory, uint64_t thread_pointer,
                  uint64_t blocks[TLS_MODULES_MAX]);

/* The blocks that lie beside the thread pointer, and libc's own record of the thread. */
struct wire_span tls_static_span(struct page_cache *memory, uint64_t thread_pointer);
