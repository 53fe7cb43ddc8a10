/* Which mutex a thread wanted when the kernel refused its wait: see futex_find_refused(). */
#include "backtracer/inspect/waits/waits.h"

#include "backtracer/arch/arch.h"

enum {
    LIBC_FRAMES_MAX = 6,
    PAUSE_FRAME_MAX = 32, /* bytes, of pause() when the program calls it */
};

/* The holders of the priority-inheriting mutexes that libc's frames point to. */
struct suspects {
    const struct futex_reader *reader;
    const struct futex_wait *waits;
    size_t sleeper;
    int32_t other; /* one whose mutex the kernel would refuse; -1 if there are several */
    bool has_self, has_innocent;
};

static void consider(struct suspects *suspects, uint64_t address)
{
    const struct threads *threads = &suspects->reader->snapshot->threads;
    int32_t holder = futex_inheriting_holder(suspects->reader, address);
    if (!holder)
        return;
    if (holder == threads->all[suspects->sleeper].tid) {
        suspects->has_self = true;
        return;
    }
    size_t at = deadlocks_blocker(threads, &(struct futex_wait){WAIT_MUTEX, holder});
    bool has_exited = at == SIZE_MAX;
    for (size_t steps = 0; at != SIZE_MAX && at != suspects->sleeper && steps < threads->count;
         steps++)
        at = deadlocks_blocker(threads, &suspects->waits[at]);
    if (has_exited || at == suspects->sleeper)
        suspects->other = suspects->other && suspects->other != holder ? -1 : holder;
    else
        suspects->has_innocent = true;
}

void futex_find_refused(const struct futex_reader *reader, struct futex_wait *waits, size_t index)
{
    struct snapshot *snapshot = reader->snapshot;
    struct process *process = &snapshot->process;
    const struct registers *registers = &snapshot->threads.all[index].registers;
    const struct image *libc = process_image_at(process, registers->values[arch.pc]);
    if (!libc || !futex_is_in_libc(libc->path))
        return;
    struct suspects suspects = {reader, waits, index};
    struct unwind_cursor cursor;
    unwinder_start(snapshot_unwinder(snapshot), registers, &cursor);
    for (size_t depth = 0; process_image_at(process, cursor.registers.values[arch.pc]) == libc;
         depth++) {
        for (int number = 0; number < REGISTER_COUNT; number++) {
            if (cursor.registers.known & arch.preserved & REGISTER_BIT(number))
                consider(&suspects, cursor.registers.values[number]);
        }
        if (depth == LIBC_FRAMES_MAX ||
            unwinder_step(snapshot->unwinder, &cursor) != STEP_FOUND_CALLER)
            return;
    }
    /* The futex must be a variable of libc's own, and a pause must be from inside libc. */
    uint64_t sp = registers->values[arch.sp];
    uint64_t size = cursor.registers.values[arch.sp] - sp;
    struct futex_wait *wait = &waits[index];
    if (size > LIBC_FRAMES_SIZE_MAX ||
        (wait->address ? wait->address - sp >= size : size <= PAUSE_FRAME_MAX))
        return;
    for (uint64_t at = 0, word; at < size && page_cache_read_word(process->memory, sp + at, &word);
         at += sizeof word)
        consider(&suspects, word);
    if (suspects.other > 0)
        *wait = (struct futex_wait){WAIT_MUTEX, suspects.other};
    else if (suspects.has_self && !suspects.other && !suspects.has_innocent)
        *wait = (struct futex_wait){WAIT_MUTEX, snapshot->threads.all[index].tid};
}
