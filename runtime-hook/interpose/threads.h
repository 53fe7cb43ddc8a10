/* Gives every thread an alternate signal stack, by standing in for thread creation. */
#pragma once

#include <stdint.h>

/* Covers the calling thread, and every thread that is created from now on. */
void threads_init(void);

/* A thunk_adapter for the pthread_create of another copy of libc, which is `create`. */
intptr_t threads_create_through(void *thread, void *attributes, void *start, void *argument,
                                void *create);
