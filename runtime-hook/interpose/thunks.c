#include "runtime-hook/interpose/thunks.h"

#include <stdatomic.h>
#include <stddef.h>

static struct {
    _Atomic(void *) target;
    _Atomic(thunk_adapter *) adapter;
} thunks[THUNK_COUNT];

__attribute__((noinline)) static intptr_t call(void *a, void *b, void *c, void *d, unsigned index)
{
    return thunks[index].adapter(a, b, c, d, thunks[index].target);
}

#define EIGHT(X, tens)                                                                             \
    X(tens##0) X(tens##1) X(tens##2) X(tens##3) X(tens##4) X(tens##5) X(tens##6) X(tens##7)
#define EACH_THUNK(X) EIGHT(X, 00) EIGHT(X, 01) /* in octal */

#define DEFINE_THUNK(index)                                                                        \
    static intptr_t thunk_##index(void *a, void *b, void *c, void *d)                              \
    {                                                                                              \
        return call(a, b, c, d, index);                                                            \
    }
EACH_THUNK(DEFINE_THUNK)

#define THUNK_ADDRESS(index) (void *)thunk_##index,
static void *const addresses[THUNK_COUNT] = {EACH_THUNK(THUNK_ADDRESS)};

void *thunk_for(thunk_adapter *adapter, void *target)
{
    for (size_t i = 0; i < THUNK_COUNT; i++) {
        void *found = NULL;
        if (atomic_compare_exchange_strong(&thunks[i].target, &found, target))
            thunks[i].adapter = adapter;
        else if (found != target || thunks[i].adapter != adapter)
            continue;
        return addresses[i];
    }
    return target;
}
