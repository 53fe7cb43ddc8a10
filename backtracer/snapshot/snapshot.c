#include "backtracer/snapshot/snapshot.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "backtracer/target/hidden_guards.h"
#include "backtracer/target/sleepers.h"

enum {
    WORTH_ADVICE = 256 * 1024
};

void snapshot_list_stopped(struct snapshot *snapshot)
{
    struct target *target = snapshot->process.target;
    snapshot->signal = target->event.signal;
    snapshot->crashed_tid = target->event.tid;
    target->ops->list_threads(target, &snapshot->threads);
    threads_sort(&snapshot->threads);
}

void snapshot_open(struct snapshot *snapshot)
{
    struct process *process = &snapshot->process;
    process_init(process, process->target);
    /* A small core keeps what the report was made from, so that it can be made again. */
    if (snapshot->options->core_to && *snapshot->options->core_to) {
        process->logs_reads = true;
        process_empty_cache(process);
    }
    snapshot->has_whole_map = process->map.count && !process->map_error;
    if (process->map_error == EFBIG)
        notes_add(snapshot->notes, NOTE_LIMIT,
                  "the memory map is too long; only its start was read");
    else if (process->map_error)
        notes_add(snapshot->notes, NOTE_NO_PROC,
                  "cannot read the memory map from /proc (%s); images are "
                  "from the dynamic linker's list",
                  strerror(process->map_error));
    process_program(process);
    snapshot->hook = process_image_at(process, process->target->hook.code);
    hidden_guards_reveal(process);
}

void snapshot_list_sleepers(struct snapshot *snapshot)
{
    sleepers_add(&snapshot->process, &snapshot->threads, snapshot->deadline, snapshot->notes);
}

static void advise(void *block, size_t size, int advice)
{
    size_t page = (size_t)getpagesize();
    size_t lead = -(uintptr_t)block % page;
    if (size >= lead + WORTH_ADVICE)
        madvise((char *)block + lead, (size - lead) / page * page, advice);
}

static void advise_on_forks(const struct snapshot *snapshot, int advice)
{
    const struct frame_store *store = &snapshot->frames;
    advise(store->frames, store->count * sizeof *store->frames, advice);
    advise(store->words, store->word_count * sizeof *store->words, advice);
    advise(snapshot->threads.all, snapshot->threads.count * sizeof *snapshot->threads.all, advice);
}

void snapshot_deinit(struct snapshot *snapshot)
{
    advise_on_forks(snapshot, MADV_DOFORK); /* malloc will use those pages again */
    frame_store_deinit(&snapshot->frames);
    free(snapshot->selected);
    unwinder_destroy(snapshot->unwinder);
    threads_deinit(&snapshot->threads);
    process_deinit(&snapshot->process);
}

void snapshot_shrink(struct snapshot *snapshot)
{
    unwinder_destroy(snapshot->unwinder);
    snapshot->unwinder = NULL;
    advise_on_forks(snapshot, MADV_DONTFORK);
    process_empty_cache(&snapshot->process);
}

bool snapshot_attempt(struct snapshot *snapshot, const char *activity, void (*step)(void *argument),
                      void *argument)
{
    if (notes_attempt(snapshot->notes, activity, step, argument))
        return true;
    /* An unwinder that was abandoned may hold libunwind's lock, so it is not used again. */
    snapshot->unwinder = NULL;
    return false;
}

struct unwinder *snapshot_unwinder(struct snapshot *snapshot)
{
    if (snapshot->unwinder)
        return snapshot->unwinder;
    snapshot->unwinder =
        unwinder_create(&snapshot->process, (enum option_unwind)snapshot->options->unwind);
    unwinder_use_debug_frames(snapshot->unwinder,
                              (struct debug_frame_source){snapshot->load_debug_frame, snapshot});
    return snapshot->unwinder;
}
