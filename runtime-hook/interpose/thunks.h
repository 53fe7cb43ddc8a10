/*
 * A callback that libc calls with the program's own arguments has no room for a pointer of ours. A
 * thunk is a function pointer that carries one: it calls `adapter(a, b, c, d, target)`.
 */
#pragma once

#include <stdint.h>

enum {
    THUNK_COUNT = 16
};

typedef intptr_t thunk_adapter(void *a, void *b, void *c, void *d, void *target);

/* Thunks last for ever, and a pair gets the same one again. Once they run out, returns `target`. */
void *thunk_for(thunk_adapter *adapter, void *target);
