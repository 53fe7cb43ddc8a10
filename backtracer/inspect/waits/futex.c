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

static void know_libc(struct futex_reader *reader)
{
    struct snapshot *snapshot = reader->snapshot;
    if (reader->knows_libc)
        return;
    reader->knows_libc = true;
    const struct image *libc = process_libc(&snapshot->process);
    long minor = libc ? glibc_version_of(libc, snapshot->process.memory).minor : 0;
    reader->is_musl = libc && !minor && !strstr(libc->path, "libc.so.6");
    reader->is_glibc = minor;
    reader->glibc_minor = minor;
}

bool futex_is_in_libc(const char *image_path)
{
    enum code_owner owner = code_owner_of_image(image_path);
    return owner == OWNER_LIBC || owner == OWNER_LIBC_PART;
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
    if (!is_tid(futex->expected) || (futex->is_private && futex->reader->is_glibc) ||
        !page_cache_read(futex->memory, futex->address, &value, sizeof value) ||
        value != futex->expected)
        return NULL;
    if (futex->is_private) {
        /* musl has the id, errno and then the state. */
        int32_t tid;
        const struct thread *thread =
            value <= JOINABLE && page_cache_read(futex->memory, futex->address - 2 * sizeof tid,
                                                 &tid, sizeof tid)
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
    if (!thread || thread->thread_pointer)
        return thread && is_in_record(thread, futex->address) ? thread : NULL;
    /* An old glibc does not list the record of a thread that was left asleep. It tops the stack. */
    const struct mapping *stack =
        memory_map_find(&futex->reader->snapshot->process.map, futex->address);
    uint64_t sp = thread->registers.values[arch.sp];
    return stack && stack->start <= sp && sp < futex->address ? thread : NULL;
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

static bool has_old_rwlocks(const struct futex_reader *reader)
{
    return reader->is_glibc && reader->glibc_minor < GLIBC_NEW_RWLOCK;
}

static bool fits_rwlock(const struct futex *futex, const struct glibc_rwlock *lock, size_t offset)
{
    uint32_t word;
    memcpy(&word, (const char *)lock + offset, sizeof word);
    if (word != futex->expected || lock->padding || lock->flags > RWLOCK_FLAGS_MAX ||
        !lock->shared != futex->is_private || (lock->writer && !is_tid(lock->writer)))
        return false;
    /* A barrier of that age fits too, with its flag for a private futex in the writer's place. */
    if (has_old_rwlocks(futex->reader))
        return offset && !lock->readers && !lock->writers && lock->writer != FUTEX_PRIVATE_FLAG &&
               threads_find(&futex->reader->snapshot->threads, lock->writer) &&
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
    if (futex->reader->is_musl ||
        !(has_old_rwlocks(futex->reader) || (futex->expected & RWLOCK_FUTEX_USED)))
        return false;
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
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

struct futex_wait futex_identify(struct futex_reader *reader, const struct sleeping_call *call)
{
    if (call->number != SYS_futex) {
        know_libc(reader);
        return (struct futex_wait){.may_be_refused = reader->is_glibc &&
                                                     reader->glibc_minor < GLIBC_PAUSES_UNTIL};
    }
    const uint64_t *arguments = call->arguments;
    struct futex futex = {reader, reader->snapshot->process.memory, arguments[0],
                          (uint32_t)arguments[2], arguments[1] & FUTEX_PRIVATE_FLAG};
    struct futex_wait wait = {.is_timed = arguments[3], .address = futex.address};
    int operation = (int)arguments[1] & FUTEX_CMD_MASK;
    uint32_t word;
    /* The kernel itself keeps the owner in the word of a mutex that inherits priority. */
    if ((operation == FUTEX_LOCK_PI || operation == LOCK_PI2) &&
        page_cache_read(futex.memory, futex.address, &word, sizeof word) &&
        is_tid(word & FUTEX_TID_MASK)) {
        know_libc(reader);
        reader->has_seen_inheriting = true;
        return (struct futex_wait){WAIT_MUTEX, (int32_t)(word & FUTEX_TID_MASK), wait.is_timed};
    }
    if (operation != FUTEX_WAIT && operation != FUTEX_WAIT_BITSET)
        return wait;
    /* Idle threads mostly expect 0, and are not worth a crash's time. */
    if (futex.expected || reader->is_thorough) {
        know_libc(reader);
        if (as_join(&futex, &wait) || as_mutex(&futex, &wait) || as_rwlock(&futex, &wait))
            return wait;
        wait.may_be_semaphore = operation == FUTEX_WAIT_BITSET && fits_semaphore(&futex);
    }
    wait.may_be_refused =
        !wait.is_timed && !futex.expected && futex.address - call->sp < LIBC_FRAMES_SIZE_MAX;
    return wait;
}

static int32_t inheriting_holder_at(const struct futex_reader *reader, uint64_t address)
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

int32_t futex_inheriting_holder(const struct futex_reader *reader, uint64_t pointer)
{
    int32_t holder = inheriting_holder_at(reader, pointer);
    /* glibc's compiled code may keep only a pointer to this field. */
    return holder || !reader->is_glibc
               ? holder
               : inheriting_holder_at(reader, pointer - offsetof(struct glibc_mutex, kind));
}
