/*
 * The system call that a stop has interrupted, as far as the thread's registers and code tell. The
 * kernel either rewinds the thread to make the call again, or puts an error where the call's number
 * (x86-64) or first argument (arm64) was.
 */
#pragma once

#include "backtracer/arch/registers.h"
#include "backtracer/base/page_cache.h"
#include "protocol/sleeping_call.h"

enum {
    CALL_NUMBER_UNKNOWN = -1
};

struct interrupted_call {
    struct sleeping_call call;
    bool lacks_first_argument;
};

/* False if the thread was in no call. */
bool system_call_interrupted(struct page_cache *memory, const struct registers *registers,
                             struct interrupted_call *found);

/* The number that the code loads for the call that returns to the pc, or CALL_NUMBER_UNKNOWN. */
int64_t system_call_number_in_code(struct page_cache *memory, const struct registers *registers);

/* NULL if the headers that we were built with have none. */
const char *system_call_name(int64_t number);
