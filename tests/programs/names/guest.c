/* The library that host.c loads, to fault or to wait in. */
#include <stddef.h>

struct errand {
    int *target;
    void (*wait)(void);
};

int guest_entry(const struct errand *errand);

/* It refers to nothing by address, so it runs wherever it is mapped. */
__attribute__((noinline)) static int guest_inner(const struct errand *errand)
{
    if (errand->wait)
        errand->wait(); /* @guest_wait */
    else
        *errand->target = 1; /* @guest_fault */
    return errand->target != NULL;
}

int guest_entry(const struct errand *errand)
{
    return guest_inner(errand) + 1;
}
