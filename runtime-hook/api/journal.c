/* Task journals, in slabs that are never unmapped. Nothing here takes a lock. */
#include "runtime-hook/api/inquest.h"
#include "runtime-hook/api/records.h"
#include "runtime-hook/signals/live.h"
#include "runtime-hook/state/published.h"
#include "runtime-hook/sys/sys.h"

#define HELD_BY_NOBODY (UINT64_C(1) << WIRE_HOLDER_TID_BITS)

struct inquest_journal {
    struct wire_journal wire;
};

static _Atomic uint64_t latest_hold;

static struct wire_slab *slab_of(const struct wire_journal *journal)
{
    return (struct wire_slab *)journal->slab;
}

__attribute__((noinline)) static _Atomic uint64_t *holder_of(const struct wire_journal *journal)
{
    return &slab_of(journal)->holders[journal - slab_of(journal)->journals];
}

static struct wire_journal *claim_in(struct wire_slab *slab)
{
    uint32_t used = slab->used;
    do {
        if (used >= WIRE_SLAB_JOURNALS)
            return NULL;
    } while (!atomic_compare_exchange_weak(&slab->used, &used, used + 1));

    /* The count has reserved one. The lowest keeps the fewest pages in use. */
    for (size_t i = 0;; i = (i + 1) % WIRE_SLAB_JOURNALS) {
        uint64_t holder = slab->holders[i];
        if (!holder && atomic_compare_exchange_strong(&slab->holders[i], &holder, HELD_BY_NOBODY)) {
            slab->journals[i].slab = (uintptr_t)slab;
            return &slab->journals[i];
        }
    }
}

static struct wire_journal *claim(void)
{
    _Atomic(void *) *slabs =
        records_map_once(PUBLISHED_POINTER(journal_slabs), WIRE_SLABS * sizeof *slabs);
    if (!slabs)
        return NULL;
    for (size_t i = 0; i < WIRE_SLABS; i++) {
        struct wire_slab *slab = records_map_once(&slabs[i], sizeof *slab);
        struct wire_journal *journal = slab ? claim_in(slab) : NULL;
        if (journal || !slab)
            return journal;
    }
    sys_fail(ENOSPC);
    return NULL;
}

/* If the ring has come round to a mark that is still being written, this one is only counted. */
static void append(struct wire_journal *journal, const struct wire_mark *mark)
{
    uint64_t number = ++journal->marks;
    struct wire_entry *entry =
        &journal->entries[number == 1 ? 0 : 1 + (number - 2) % (WIRE_JOURNAL_ENTRIES - 1)];
    uint64_t replaced = entry->number;
    if (replaced > number ||
        !atomic_compare_exchange_strong(&entry->number, &replaced, WIRE_ENTRY_BUSY))
        return;
    entry->mark = *mark;
    atomic_store_explicit(&entry->number, number, memory_order_release);
}

static void record(struct wire_journal *journal, const char *label)
{
    struct wire_mark mark = {.tid = sys_gettid()};
    *holder_of(journal) = ++latest_hold << WIRE_HOLDER_TID_BITS | (uint32_t)mark.tid;
    records_copy_label(mark.label, label);
    void *frames[WIRE_ENTRY_FRAMES + 1] = {0};
    mark.frame_count = (uint32_t)inquest_capture(frames, 0, WIRE_ENTRY_FRAMES + 1);
    __builtin_memcpy(mark.frames, frames, sizeof mark.frames);
    append(journal, &mark);
}

inquest_journal *inquest_journal_open(const char *name)
{
    struct wire_journal *journal = claim();
    if (!journal)
        return NULL;
    for (uint64_t i = 0; i < journal->marks && i < WIRE_JOURNAL_ENTRIES; i++)
        journal->entries[i].number = 0;
    journal->marks = 0;
    records_copy_label(journal->name, name);
    record(journal, "open");
    return (inquest_journal *)journal;
}

void inquest_journal_mark(inquest_journal *journal, const char *label)
{
    if (journal)
        record(&journal->wire, label);
}

/* No thread is stopped for a print, so the backtracer is given a copy that holds still. */
static void take_snapshot(struct wire_journal *copy, const struct wire_journal *journal)
{
    __builtin_memcpy(copy->name, journal->name, sizeof copy->name);
    for (size_t i = 0; i < WIRE_JOURNAL_ENTRIES; i++) {
        uint64_t number = journal->entries[i].number;
        copy->entries[i].mark = journal->entries[i].mark;
        atomic_thread_fence(memory_order_acquire);
        atomic_init(&copy->entries[i].number, journal->entries[i].number == number ? number : 0);
    }
    atomic_init(&copy->marks, journal->marks);
    copy->slab = 0;
}

int inquest_journal_print(const inquest_journal *journal, int fd)
{
    if (!sys_fd_is_writable(fd))
        return sys_fail(EBADF);
    if (!journal)
        return sys_fail(EINVAL);
    struct wire_journal copy;
    take_snapshot(&copy, &journal->wire);
    return live_report_to(fd, WIRE_KIND_JOURNAL, 0, &copy, sizeof copy);
}

void inquest_journal_close(inquest_journal *journal)
{
    if (!journal)
        return;
    struct wire_slab *slab = slab_of(&journal->wire);
    if (atomic_exchange(holder_of(&journal->wire), 0))
        slab->used--;
}
