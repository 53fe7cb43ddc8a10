/*
 * What annotations, journals and watchdogs share: memory that is mapped at first use, and a lock
 * that survives a fork. pthread_atfork is no help, as glibc and musl link it by different names.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "protocol/api_records.h"

/* Returns `*place`, which gets `size` zeroed bytes if it was NULL. NULL sets errno. */
void *records_map_once(_Atomic(void *) *place, size_t size);

/* A text that is too long ends in "...". NULL is taken as empty. */
void records_copy_label(char label[WIRE_LABEL_SIZE], const char *text);

/*
 * A lock is its holder's tid, or 0. A forked child takes it over, so what it guards must be sound
 * after every store. False, with errno set, if a signal handler has interrupted the holder.
 */
bool records_lock(_Atomic int32_t *lock);

void records_unlock(_Atomic int32_t *lock);
