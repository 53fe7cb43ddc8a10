/*
 * Which of libc's objects a futex is part of. Anything may sleep on a futex, so each layout is held
 * against the memory around it and against the value that the sleeper expects.
 */
#include "backtracer/inspect/waits/waits.h"

#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>

#include "backtracer/arch/arch.h"
#include "backtracer/target/memory/glibc_version.h"
#include "backtracer/target/memory/tls.h"

enum {
    LOCKED_WITH_WAITERS = 2,
    LOCK_PI2 = 13,
    TID_MAX = 1 << 22, /* the kernel's limit. A larger owner is some other data, and is not shown */

    GLIBC_KIND_BITS = 0x3ff,
    GLIBC_INHERITS = 32,
    GLIBC_NEW_RWLOCK = 25,   /* the minor version */
    GLIBC_PAUSES_UNTIL = 31, /* likewise: see futex_find_refused() */
    RWLOCK_WRITE_PHASE = 1,
    RWLOCK_WRITE_LOCKED = 2,
    RWLOCK_READER_SHIFT = 3,
    RWLOCK_FUTEX_USED = 2,
    RWLOCK_FLAGS_MAX = 2,
    JOINABLE = 2, /* the state that a joiner waits on, where that is not the thread's id */

    MUSL_TYPE_BITS = 15,
    MUSL_INHERITS = 8,
    MUSL_SHARED = 128,

    LIBC_FRAMES_MAX = 6,
    LIBC_FRAMES_SIZE_MAX = 1024,
};

/* Static initialisers have fixed these layouts. */
struct glibc_mutex {
    uint32_t lock, count;
    int32_t owner;
    uint32_t users, kind;
};

struct musl_mutex {
    uint32_t type, lock, waiters;
};

/* Before 2.25, the first six are a lock, the readers, two futexes, and the two queues' lengths. */
struct glibc_rwlock {
    uint32_t readers, writers, phase_futex, writers_futex, unused[2];
    int32_t writer;
    uint32_t shared;
    uint64_t elision, padding;
    uint32_t flags;
};

struct glibc_semaphore {
    uint32_t value, waiters, shared;
};

struct futex {
    const struct futex_reader *reader;
    struct page_cache *memory;
    uint64_t address;
    uint32_t expected;
    bool is_private;
};

void futex_reader_init(struct futex_reader *reader, struct snapshot *snapshot)
{
    const struct image *libc = process_libc(&snapshot->process);
    long minor = libc ? glibc_version_of(libc, snapshot->process.memory).minor : 0;
    bool is_musl = libc && !minor && !strstr(libc->path, "libc.so.6");
    *reader = (struct futex_reader){snapshot, is_musl, libc && !is_musl, minor};
}

static bool is_tid(int64_t number)
{
    return number > 0 && number <= TID_MAX;
}

static bool read_glibc_mutex(struct page_cache *memory, uint64_t address, struct glibc_mutex *mutex)
{
    return page_cache_read(memory, address, mutex, sizeof *mutex) && is_tid(mutex->owner) &&
           mutex->users && !(mutex->kind & ~(uint32_t)GLIBC_KIND_BITS) &&
           (mutex->lock == LOCKED_WITH_WAITERS ||
            (mutex->lock & FUTEX_TID_MASK) == (uint32_t)mutex->owner);
}

static bool read_musl_mutex(struct page_cache *memory, uint64_t address, struct musl_mutex *mutex)
{
    return page_cache_read(memory, address, mutex, sizeof *mutex) &&
           !(mutex->type & ~(uint32_t)(MUSL_TYPE_BITS | MUSL_SHARED)) &&
           is_tid(mutex->lock & FUTEX_TID_MASK);
}

static bool as_mutex(const struct futex *futex, struct futex_wait *wait)
{
    struct glibc_mutex glibc;
    struct musl_mutex musl;
    if (!futex->reader->is_musl &&
        (futex->expected == LOCKED_WITH_WAITERS || (futex->expected & FUTEX_WAITERS)) &&
        read_glibc_mutex(futex->memory, futex->address, &glibc)) {
        wait->tid = glibc.owner;
    } else if (!futex->reader->is_glibc && (futex->expected & FUTEX_WAITERS) &&
               read_musl_mutex(futex->memory, futex->address - offsetof(struct musl_mutex, lock),
                               &musl) &&
               musl.lock == futex->expected && musl.waiters) {
        /* A plain one does not record its owner. */
        if (musl.type & MUSL_TYPE_BITS)
            wait->tid = (int32_t)(musl.lock & FUTEX_TID_MASK);
        else if (musl.lock != (FUTEX_WAITERS | EBUSY))
            return false;
    } else {
        return false;
    }
    wait->kind = WAIT_MUTEX;
    return true;
}

static bool is_in_record(const struct thread *thread, uint64_t address)
{
    struct span record = tls_control_block(thread->thread_pointer);
    return thread->thread_pointer && address - record.address < record.size;
}

/* The futex is in libc's record of the thread that is being joined. */
static const struct thread *find_joined(const struct futex *futex)
{
    const struct threads *threads = &futex->reader->snapshot->threads;
    uint32_t value;
    if (!page_cache_read(futex->memory, futex->address, &value, sizeof value) ||
        value != futex->expected || !is_tid(value))
        return NULL;
    if (futex->is_private) {
        /* musl has the id, errno and then the state. */
        int32_t tid;
        const struct thread *thread =
            !futex->reader->is_glibc && value <= JOINABLE &&
                    page_cache_read(futex->memory, futex->address - 2 * sizeof tid, &tid,
                                    sizeof tid)
                ? threads_find(threads, tid)
                : NULL;
        return thread && is_in_record(thread, futex->address) ? thread : NULL;
    }
    /* The kernel clears glibc's word as the thread ends. It has the id, or from 2.43 a state. */
    for (size_t i = 0; value <= JOINABLE && i < threads->count; i++) {
        if (is_in_record(&threads->all[i], futex->address))
            return &threads->all[i];
    }
    const struct thread *thread = threads_find(threads, (int32_t)value);
    return thread && is_in_record(thread, futex->address) ? thread : NULL;
}

static bool as_join(const struct futex *futex, struct futex_wait *wait)
{
    const struct thread *joined = find_joined(futex);
    if (joined) {
        wait->kind = WAIT_JOIN;
        wait->tid = joined->tid;
    }
    return joined;
}

static bool fits_rwlock(const struct futex *futex, const struct glibc_rwlock *lock, size_t offset)
{
    uint32_t word;
    memcpy(&word, (const char *)lock + offset, sizeof word);
    if (word != futex->expected || lock->padding || lock->flags > RWLOCK_FLAGS_MAX ||
        !lock->shared != futex->is_private || (lock->writer && !is_tid(lock->writer)))
        return false;
    long minor = futex->reader->glibc_minor;
    if (minor && minor < GLIBC_NEW_RWLOCK)
        return offset && !lock->readers && !lock->writers && lock->writer &&
               lock->unused[offset == offsetof(struct glibc_rwlock, writers_futex)];
    bool is_writing = lock->readers & RWLOCK_WRITE_PHASE;
    return !lock->unused[0] && !lock->unused[1] && (lock->readers & RWLOCK_WRITE_LOCKED) &&
           (word & RWLOCK_FUTEX_USED) &&
           (lock->writers_futex & ~(uint32_t)RWLOCK_FUTEX_USED) == 1 &&
           (lock->phase_futex & ~(uint32_t)RWLOCK_FUTEX_USED) == is_writing &&
           (is_writing ? lock->writer : !lock->writer && lock->readers >> RWLOCK_READER_SHIFT);
}

static bool as_rwlock(const struct futex *futex, struct futex_wait *wait)
{
    static const size_t offsets[] = {offsetof(struct glibc_rwlock, phase_futex),
                                     offsetof(struct glibc_rwlock, writers_futex),
                                     offsetof(struct glibc_rwlock, readers)};
    for (size_t i = 0; i < COUNT_OF(offsets) && !futex->reader->is_musl; i++) {
        struct glibc_rwlock lock;
        uint64_t start = futex->address - offsets[i];
        if (start % sizeof(uint64_t) == 0 &&
            page_cache_read(futex->memory, start, &lock, sizeof lock) &&
            fits_rwlock(futex, &lock, offsets[i])) {
            wait->kind = WAIT_RWLOCK;
            wait->tid = lock.writer;
            wait->is_held_by_readers = !lock.writer;
            return true;
        }
    }
    return false;
}

static bool fits_semaphore(const struct futex *futex)
{
    struct glibc_semaphore semaphore;
    return futex->reader->is_glibc && !futex->expected && futex->address % sizeof(uint64_t) == 0 &&
           page_cache_read(futex->memory, futex->address, &semaphore, sizeof semaphore) &&
           !semaphore.value && semaphore.waiters && semaphore.waiters <= THREADS_MAX &&
           semaphore.shared == (futex->is_private ? 0 : FUTEX_PRIVATE_FLAG);
}

struct futex_wait futex_identify(const struct futex_reader *reader,
                                 const struct sleeping_call *call)
{
    if (call->number != SYS_futex)
        return (struct futex_wait){.may_be_refused = reader->glibc_minor &&
                                                     reader->glibc_minor < GLIBC_PAUSES_UNTIL};
    const uint64_t *arguments = call->arguments;
    struct futex futex = {reader, reader->snapshot->process.memory, arguments[0],
                          (uint32_t)arguments[2], arguments[1] & FUTEX_PRIVATE_FLAG};
    struct futex_wait wait = {.is_timed = arguments[3]};
    int operation = (int)arguments[1] & FUTEX_CMD_MASK;
    uint32_t word;
    if (operation == FUTEX_LOCK_PI || operation == LOCK_PI2) {
        /* Here the kernel itself keeps the owner in the word. */
        if (page_cache_read(futex.memory, futex.address, &word, sizeof word) &&
            is_tid(word & FUTEX_TID_MASK))
            wait = (struct futex_wait){WAIT_MUTEX, (int32_t)(word & FUTEX_TID_MASK), wait.is_timed};
    } else if ((operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET) &&
               !as_join(&futex, &wait) && !as_mutex(&futex, &wait) && !as_rwlock(&futex, &wait)) {
        wait.may_be_semaphore = operation == FUTEX_WAIT_BITSET && fits_semaphore(&futex);
        wait.may_be_refused =
            !wait.is_timed && !futex.expected && futex.address - call->sp < LIBC_FRAMES_SIZE_MAX;
        wait.address = futex.address;
    }
    return wait;
}

/* The holders of the priority-inheriting mutexes that libc's frames point to. */
struct suspects {
    const struct futex_reader *reader;
    const struct futex_wait *waits;
    size_t sleeper;
    int32_t other; /* one whose mutex the kernel would refuse; -1 if there are several */
    bool has_self, has_innocent;
};

static int32_t inheriting_holder(const struct futex_reader *reader, uint64_t address)
{
    struct process *process = &reader->snapshot->process;
    const struct mapping *mapping = memory_map_find(&process->map, address);
    struct glibc_mutex glibc;
    struct musl_mutex musl;
    /* Reading a shared mapping could be reading a device. */
    if (!mapping || mapping->shared || address % sizeof(uint64_t))
        return 0;
    if (reader->is_musl)
        return read_musl_mutex(process->memory, address, &musl) && (musl.type & MUSL_INHERITS)
                   ? (int32_t)(musl.lock & FUTEX_TID_MASK)
                   : 0;
    return read_glibc_mutex(process->memory, address, &glibc) && (glibc.kind & GLIBC_INHERITS)
               ? glibc.owner
               : 0;
}

static void consider(struct suspects *suspects, uint64_t address)
{
    const struct threads *threads = &suspects->reader->snapshot->threads;
    int32_t holder = inheriting_holder(suspects->reader, address);
    /* glibc's compiled code may keep only a pointer to this field. */
    if (!holder && suspects->reader->is_glibc)
        holder = inheriting_holder(suspects->reader, address - offsetof(struct glibc_mutex, kind));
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
    if (!libc || code_owner_of_image(libc->path) != OWNER_LIBC)
        return;
    struct suspects suspects = {reader, waits, index};
    struct unwind_cursor cursor;
    unwinder_start(snapshot_unwinder(snapshot), registers, &cursor);
    size_t depth = 0;
    for (; process_image_at(process, cursor.registers.values[arch.pc]) == libc; depth++) {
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
    if (size > LIBC_FRAMES_SIZE_MAX || (wait->address ? wait->address - sp >= size : depth < 2))
        return;
    for (uint64_t at = 0, word; at < size && page_cache_read_word(process->memory, sp + at, &word);
         at += sizeof word)
        consider(&suspects, word);
    if (suspects.other > 0)
        *wait = (struct futex_wait){WAIT_MUTEX, suspects.other};
    else if (suspects.has_self && !suspects.other && !suspects.has_innocent)
        *wait = (struct futex_wait){WAIT_MUTEX, snapshot->threads.all[index].tid};
}
