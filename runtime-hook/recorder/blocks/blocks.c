#include "runtime-hook/recorder/blocks/blocks.h"

#include "runtime-hook/recorder/base/arena.h"
#include "runtime-hook/recorder/blocks/frees.h"
#include "runtime-hook/recorder/blocks/regions.h"
#include "runtime-hook/sys/sys.h"

enum {
    SHARD_BITS = 7,
    SPINS = 2000,
    NAP_NS = 50000,
    NAPS = 2500,
    QUEUE_SIZE = 1024
};

_Static_assert(WIRE_FREE_RINGS == 1 << SHARD_BITS, "each shard has a ring");

struct queued {
    struct queued *next;
    atomic_bool is_taken;
    struct change change;
};

struct shard {
    _Alignas(64) _Atomic uintptr_t holder; /* a thread pointer, or 0 */
    _Atomic(struct queued *) queue;        /* the latest first */
    struct wire_free_ring *ring;
    struct wire_region *latest_region;
    atomic_bool is_stuck; /* somebody has waited in vain, so the next need not */
    _Atomic(struct queued *) pool;
    struct spare_tables spares;
};

static struct shard shards[1 << SHARD_BITS];

bool blocks_init(void)
{
    struct wire_free_ring *rings = arena_take(WIRE_FREE_RINGS * sizeof *rings);
    for (size_t i = 0; rings && i < WIRE_FREE_RINGS; i++)
        shards[i].ring = &rings[i];
    published.free_rings = (uintptr_t)rings;
    return rings;
}

static _Atomic uint64_t *drop_count(enum change_kind kind)
{
    return kind == CHANGE_ADD || kind == CHANGE_WIDEN ? &published.dropped_blocks
                                                      : &published.dropped_frees;
}

INLINE void change_live_block(struct shard *shard, struct wire_region *region,
                              _Atomic uint64_t *place, struct change change)
{
    uint64_t entry = PEEK(place), size = wire_block_size(entry, region->large_size);
    if (change.kind == CHANGE_WIDEN) {
        if (change.size > size && change.size < WIRE_BLOCK_LARGE)
            PUBLISH(place, entry + ((change.size - size) << WIRE_BLOCK_SIZE_SHIFT));
        else if (change.size > size)
            region_put(region, &shard->spares, change.address, change.size,
                       wire_block_stack(entry));
    } else if (change.kind == CHANGE_BEGIN_RESIZE) {
        PUBLISH(place, entry | WIRE_BLOCK_RESIZING);
    } else if (change.kind == CHANGE_CANCEL_RESIZE) {
        PUBLISH(place, entry & ~WIRE_BLOCK_RESIZING);
    } else if (change.kind != CHANGE_FREE_RESIZED || entry & WIRE_BLOCK_RESIZING) {
        frees_add(shard->ring, change.address, size, wire_block_stack(entry), change.stack,
                  change.tid);
        region_remove(region, &shard->spares, place);
    }
}

INLINE void make(struct shard *shard, struct change change)
{
    struct wire_region *region = change.kind == CHANGE_ADD ? regions_find_or_create(change.address)
                                                           : regions_find(change.address);
    shard->latest_region = region;
    atomic_thread_fence(memory_order_release);
    if (change.kind == CHANGE_ADD) {
        if (!region ||
            !region_put(region, &shard->spares, change.address, change.size, change.stack))
            published.dropped_blocks++;
        return;
    }
    if (change.kind == CHANGE_DISCARD) {
        if (region)
            region_remove_between(region, wire_block_offset(change.address),
                                  wire_block_offset(change.address + change.size - 1));
        return;
    }
    _Atomic uint64_t *place = region ? region_entry(region, change.address) : NULL;
    if (place)
        change_live_block(shard, region, place, change);
    else if (change.kind == CHANGE_FREE || change.kind == CHANGE_BEGIN_RESIZE)
        frees_add_bad(shard->ring, change.address, change.stack, change.tid);
}

OUT_OF_LINE static void make_queued(struct shard *shard)
{
    shard->is_stuck = false;
    struct queued *earliest = NULL;
    for (struct queued *each = atomic_exchange(&shard->queue, NULL), *next; each; each = next) {
        next = each->next;
        each->next = earliest;
        earliest = each;
    }
    for (struct queued *each = earliest, *next; each; each = next) {
        next = each->next;
        make(shard, each->change);
        frees_note_return(each->change.address, each->change.tid);
        --*drop_count(each->change.kind);
        each->is_taken = false;
    }
}

/* It takes the fields one by one, or the quick path would build the change in memory too. */
OUT_OF_LINE static void enqueue(struct shard *shard, enum change_kind kind, uint32_t stack,
                                uintptr_t address, uint64_t size, int32_t tid)
{
    struct change change = {kind, stack, address, size, tid};
    ++*drop_count(change.kind);
    struct queued *none = NULL;
    if (!shard->pool)
        atomic_compare_exchange_strong(&shard->pool, &none, arena_take(QUEUE_SIZE * sizeof *none));
    struct queued *pool = shard->pool;
    for (size_t i = 0; pool && i < QUEUE_SIZE; i++) {
        if (PEEK(&pool[i].is_taken) || atomic_exchange(&pool[i].is_taken, true))
            continue;
        pool[i].change = change;
        pool[i].next = shard->queue;
        while (!atomic_compare_exchange_weak(&shard->queue, &pool[i].next, &pool[i]))
            continue;
        return;
    }
}

INLINE bool try_lock(struct shard *shard)
{
    uintptr_t nobody = 0;
    return atomic_compare_exchange_strong_explicit(&shard->holder, &nobody,
                                                   (uintptr_t)__builtin_thread_pointer(),
                                                   memory_order_acquire, memory_order_relaxed);
}

/* A waiter naps, so that to unlock is a plain store, and a holder of low priority gets to run. */
OUT_OF_LINE static bool wait_for_lock(struct shard *shard)
{
    if (shard->holder == (uintptr_t)__builtin_thread_pointer())
        return false;
    static _Atomic uint32_t never_woken;
    for (int attempt = 0; attempt < SPINS + NAPS && !PEEK(&shard->is_stuck); attempt++) {
        if (!PEEK(&shard->holder) && try_lock(shard))
            return true;
        if (attempt >= SPINS)
            sys_futex_wait(&never_woken, 0, sys_now() + NAP_NS);
    }
    shard->is_stuck = true;
    return false;
}

OUT_OF_LINE static void drain(struct shard *shard)
{
    while (shard->queue && try_lock(shard)) {
        make_queued(shard);
        shard->holder = 0;
    }
}

void blocks_change(struct change change)
{
    struct shard *shard = &shards[spread(change.address >> WIRE_REGION_BITS, SHARD_BITS)];
    if (UNLIKELY(!try_lock(shard)) && !wait_for_lock(shard)) {
        enqueue(shard, change.kind, change.stack, change.address, change.size, change.tid);
    } else {
        if (UNLIKELY(PEEK(&shard->queue)))
            make_queued(shard);
        make(shard, change);
        PUBLISH(&shard->holder, 0);
        atomic_signal_fence(memory_order_seq_cst);
    }
    if (UNLIKELY(PEEK(&shard->queue)))
        drain(shard);
}

bool blocks_may_be_smaller(uintptr_t address, uint64_t size)
{
    const struct wire_region *region = regions_find(address);
    _Atomic uint64_t *place = region ? region_entry(region, address) : NULL;
    uint64_t entry = place ? PEEK(place) : 0;
    return !(entry & WIRE_BLOCK_USED) || wire_block_offset(entry) != wire_block_offset(address) ||
           wire_block_size(entry, region->large_size) < size;
}

void blocks_after_fork(void)
{
    frees_after_fork();
    for (struct shard *shard = shards; shard < shards + WIRE_FREE_RINGS; shard++) {
        /* Our own is held by the code that a signal handler interrupted, which will go on. */
        if (!shard->holder || shard->holder == (uintptr_t)__builtin_thread_pointer())
            continue;
        if (shard->latest_region)
            region_repair(shard->latest_region);
        shard->is_stuck = false;
        shard->holder = 0;
        drain(shard);
    }
}
