#include "backtracer/target/hidden_guards.h"

#include <signal.h>
#include <unistd.h>

#include "backtracer/base/alloc.h"
#include "backtracer/target/memory/glibc_version.h"
#include "backtracer/target/memory/tls.h"

enum {
    FIRST_MINOR_WITH_HIDDEN_GUARDS = 42,
    GUARD_PAGES_MAX = 256, /* to either side of a fault */
};

struct stacks {
    struct guarded_span *spans;
    size_t count, capacity;
};

static void take_stack(void *argument, struct guarded_span stack)
{
    struct stacks *stacks = argument;
    stacks->spans = alloc_grow(stacks->spans, &stacks->capacity, stacks->count + 1, sizeof stack);
    stacks->spans[stacks->count++] = stack;
}

static void reveal_below_stacks(struct process *process)
{
    const struct image *libc = process_libc(process);
    if (!libc || glibc_version_of(libc, process->memory).minor < FIRST_MINOR_WITH_HIDDEN_GUARDS)
        return;
    struct stacks stacks = {0};
    tls_list_guarded_stacks(libc, process->memory, take_stack, &stacks);
    memory_map_add_guards(&process->map, stacks.spans, stacks.count);
    free(stacks.spans);
}

static bool is_hidden_guard(struct process *process, const struct mapping *mapping, uint64_t page)
{
    uint64_t word;
    return page >= mapping->start && page < mapping->end &&
           !page_cache_read_word(process->memory, page, &word);
}

/* It may be the program's own, or libc's lists may be among what the crash has damaged. */
static void reveal_at_fault(struct process *process)
{
    const struct signal_info *signal = &process->target->event.signal;
    const struct mapping *mapping = memory_map_find(&process->map, signal->address);
    uint64_t page_size = (uint64_t)getpagesize();
    uint64_t start = signal->address - signal->address % page_size;
    uint64_t end = start + page_size;
    if (signal->number != SIGSEGV || signal->code != SEGV_MAPERR || !mapping ||
        !mapping->readable || mapping->inode || !is_hidden_guard(process, mapping, start))
        return;
    for (int i = 0; i < GUARD_PAGES_MAX; i++) {
        start -= is_hidden_guard(process, mapping, start - page_size) ? page_size : 0;
        end += is_hidden_guard(process, mapping, end) ? page_size : 0;
    }
    memory_map_add_guards(&process->map, &(struct guarded_span){start, end, end}, 1);
}

void hidden_guards_reveal(struct process *process)
{
    reveal_below_stacks(process);
    reveal_at_fault(process);
}
