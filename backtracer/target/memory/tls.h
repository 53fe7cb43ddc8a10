/* A thread's thread-local storage, as glibc lays it out. */
#pragma once

#include "backtracer/target/memory/image.h"

enum {
    TLS_MODULES_MAX = 256
};

/* Where each image's variables start, for those that have any. Returns how many there are. */
size_t tls_blocks(struct page_cache *memory, uint64_t thread_pointer,
                  uint64_t blocks[TLS_MODULES_MAX]);

/* Where the executable's variables start. The ABI says so, whatever the libc. 0 if it has none. */
uint64_t tls_program_block(const struct image *program, uint64_t thread_pointer);

/* The same for a library, from glibc 2.34 on. 0 too if the thread has yet to be given them. */
uint64_t tls_library_block(const struct image *libc, struct page_cache *memory,
                           const struct image *library, uint64_t thread_pointer);

/* The blocks that lie beside the thread pointer, and libc's own record of the thread. */
struct span tls_static_span(struct page_cache *memory, uint64_t thread_pointer);

/* libc's record of the thread, and the words at the thread pointer. It may be a little too wide. */
struct span tls_control_block(uint64_t thread_pointer);

/*
 * The thread pointer that libc has put at the top of a stack, or 0 if there is none. `model` is
 * that of any live thread, since all have the same layout.
 */
uint64_t tls_pointer_in_stack(struct page_cache *memory, struct span stack, uint64_t model);

/* From a thread pointer to libc's own variables. False if its relocations do not say. */
bool tls_libc_offset(const struct image *libc, struct page_cache *memory, uint64_t *offset);

/* Calls `found` for each thread on libc's lists, which can be found from glibc 2.34 on. */
void tls_list_threads(const struct image *libc, struct page_cache *memory,
                      void (*found)(void *argument, int32_t tid, uint64_t thread_pointer),
                      void *argument);

/* The same for each stack that libc has made with a guard, whether or not it is still in use. */
void tls_list_guarded_stacks(const struct image *libc, struct page_cache *memory,
                             void (*found)(void *argument, struct guarded_span stack),
                             void *argument);
