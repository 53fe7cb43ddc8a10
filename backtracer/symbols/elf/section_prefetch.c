#include "backtracer/symbols/elf/section_prefetch.h"

#include <signal.h>
#include <stdatomic.h>

#include "backtracer/base/guard.h"
#include "backtracer/base/macros.h"
#include "backtracer/symbols/bytes/worker_memory.h"
#include "backtracer/target/proc/helper_thread.h"

enum {
    /* Of a section. All that is loaded is kept, wanted or not. */
    SECTION_SIZE_MAX = 4 << 20
};

struct loading {
    struct run {
        struct section *section;
        uint64_t next, end;
        bool has_failed;
    } runs[SECTION_PREFETCH_MAX];
    size_t count;
    uint64_t unused; /* of the memory that was spent */
    atomic_bool is_stopping;
};

/* Only forward, with zlib, and in a small section does an inflater allocate nothing. */
static void plan(struct loading *loading, struct section_prefetch part)
{
    struct section *section = part.section;
    if (!section_is_compressed(section) || section->compression != COMPRESSION_ZLIB ||
        section->is_corrupt || MAX(section->size, section->packed.left) > SECTION_SIZE_MAX)
        return;
    uint64_t start = section->loaded_prefix * SECTION_BLOCK_SIZE;
    if (section->inflater)
        start = MAX(start, inflater_earliest(section->inflater));
    uint64_t end = MIN(part.end, section->size);
    uint64_t cost = end - start + SECTION_BLOCK_SIZE;
    if (start >= end || !worker_memory_spend_if_ample(cost))
        return;
    loading->unused += cost;
    if (!section->inflater)
        section->inflater = inflater_create(section->compression, section->packed, section->size);
    /* Its first read may allocate. */
    if (inflater_view(section->inflater, inflater_earliest(section->inflater)).failed)
        section_stop_inflating(section);
    else
        loading->runs[loading->count++] = (struct run){section, start, end};
}

static void *load(void *argument)
{
    struct loading *loading = argument;
    /* The guards' handler would jump onto the other thread's stack. */
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);

    for (struct run *run = loading->runs; run < loading->runs + loading->count; run++) {
        for (; run->next < run->end && !run->has_failed && !loading->is_stopping;
             run->next += SECTION_BLOCK_SIZE) {
            if (section_has_loaded(run->section, run->next))
                continue;
            run->has_failed = !section_fill_block(run->section, run->next / SECTION_BLOCK_SIZE);
            loading->unused -= run->has_failed ? 0 : SECTION_BLOCK_SIZE;
        }
    }
    return NULL;
}

void section_prefetch_during(const struct section_prefetch parts[SECTION_PREFETCH_MAX],
                             void (*step)(void *argument), void *argument)
{
    struct loading loading = {0};
    for (size_t i = 0; i < SECTION_PREFETCH_MAX; i++)
        plan(&loading, parts[i]);
    pthread_t thread;
    if (!loading.count || !helper_thread_start(&thread, load, &loading)) {
        worker_memory_refund(loading.unused);
        step(argument);
        return;
    }
    enum guard_outcome outcome = guard_run(step, argument);
    loading.is_stopping = true;
    pthread_join(thread, NULL);
    worker_memory_refund(loading.unused);
    for (size_t i = 0; i < loading.count; i++) {
        if (loading.runs[i].has_failed)
            section_stop_inflating(loading.runs[i].section);
    }
    if (outcome != GUARD_FINISHED)
        guard_abandon(outcome);
}
