/* Address space for alternate signal stacks. It takes no memory until a signal arrives on one. */
#pragma once

#include <signal.h>
#include <stddef.h>

/*
 * We need little of this. But a program's SA_ONSTACK handler runs here too, in a thread where the
 * program set no stack and expected the use of the thread's own. The lowest page is a guard.
 */
enum {
    SIGNAL_STACK_SPAN = 1024 * 1024,
    SIGNAL_STACK_SPAN_SMALL = 32 * 1024, /* where address space is rationed */
};

/* One or more spans, of which the first has its guard. NULL on failure. */
char *stack_memory_map(size_t size, size_t page_size);

/* Gives a further span its guard, where the kernel can do so without another mapping. */
void stack_memory_guard(char *bottom, size_t page_size);

stack_t stack_memory_span(char *bottom, size_t span, size_t page_size);
