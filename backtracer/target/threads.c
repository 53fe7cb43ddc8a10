#include "backtracer/target/threads.h"

#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/base/alloc.h"

struct thread *threads_add(struct threads *threads)
{
    threads->all =
        alloc_grow(threads->all, &threads->capacity, threads->count + 1, sizeof *threads->all);
    return memset(&threads->all[threads->count++], 0, sizeof *threads->all);
}

static int compare_by_tid(const void *left, const void *right)
{
    return COMPARE(((const struct thread *)left)->tid, ((const struct thread *)right)->tid);
}

void threads_sort(struct threads *threads)
{
    if (threads->count)
        qsort(threads->all, threads->count, sizeof *threads->all, compare_by_tid);
}

void threads_deinit(struct threads *threads)
{
    free(threads->all);
    arena_deinit(&threads->arena);
}

struct thread *threads_find(const struct threads *threads, int32_t tid)
{
    return threads->count ? bsearch(&(struct thread){.tid = tid}, threads->all, threads->count,
                                    sizeof *threads->all, compare_by_tid)
                          : NULL;
}

void thread_set_registers(struct thread *thread, const uint64_t *values)
{
    for (size_t i = 0; i < arch.shown_register_count; i++) {
        int number = arch.shown_registers[i].number;
        registers_set(&thread->registers, number, values[number]);
    }
}
