#include "runtime-hook/recorder/stacks/stacks.h"

#include <stddef.h>

#include "runtime-hook/recorder/base/arena.h"
#include "runtime-hook/recorder/base/published.h"
#include "runtime-hook/recorder/stacks/call_sites.h"
#include "runtime-hook/recorder/stacks/walk.h"

enum {
    BUCKET_BITS = 16,
    STACKS_MAX = WIRE_STACK_PAGES * WIRE_STACK_PAGE - 1,
    HINT_SET_BITS = 12,
    HINT_WAYS = 8,
    MEMOS_PER_STACK = 4,
    MEMOS_MAX = 1 << 16
};

/* The slots of one walk. They hold for any thread, at any depth, and never change. */
struct memo {
    uintptr_t entry, return_address;
    uint32_t number;
    uint16_t slot_count;
    bool ends_astray : 1;
    bool is_plain : 1; /* each slot is a return address, with no signature */
    atomic_bool is_stale;
    struct memo *next; /* of the same stack: alloca and alignment give it several layouts */
    struct slot slots[];
};

/* What the recorder keeps in a wire_stack's reserved words. */
struct links {
    _Atomic(struct wire_stack *) next;
    _Atomic(struct memo *) memos;
};

static _Atomic(struct wire_stack *) buckets[1 << BUCKET_BITS];
static _Atomic unsigned memo_count;

/* The memos that were last right for a return address and a frame address. */
static _Alignas(64) _Atomic(struct memo *) hints[1 << HINT_SET_BITS][HINT_WAYS];

static struct links *links_of(struct wire_stack *stack)
{
    return (struct links *)stack->reserved;
}

/*
 * In the order of the walk: while the slots agree, the next is one that a walk would read too. So
 * a load is as safe as the walk's was, unless that went astray.
 */
INLINE bool matches(const struct memo *memo, struct call call, uintptr_t return_address)
{
    if (memo->return_address != return_address || memo->entry != call.entry ||
        PEEK(&memo->is_stale))
        return false;
    const struct slot *slot = memo->slots, *end = slot + memo->slot_count;
    if (UNLIKELY(memo->ends_astray) && slot < end &&
        !walk_may_read(call.frame, call.frame + end[-1].offset))
        return false;
    if (memo->is_plain) {
        while (slot < end && *(const uintptr_t *)(call.frame + slot->offset) == slot->value)
            slot++;
        return slot == end;
    }
    uintptr_t mask = walk_address_mask;
    for (; slot < end; slot++) {
        uintptr_t word = *(const uintptr_t *)(call.frame + slot->offset);
        if ((word & mask) != slot->value + (call.frame & (intptr_t)slot->frame_mask))
            return false;
    }
    return true;
}

static bool is_same(const struct wire_stack *stack, const struct walk *walk)
{
    if (stack->frame_count != walk->frame_count || stack->is_cut != walk->is_cut ||
        stack->interrupted != walk->interrupted || stack->unloaded != walk->imageless)
        return false;
    for (uint32_t i = 0; i < walk->frame_count; i++) {
        if (stack->frames[i] != walk->frames[i])
            return false;
    }
    return true;
}

/* Where the address of a stack goes. NULL if there is no room. */
static _Atomic uint64_t *place_for(uint32_t number)
{
    _Atomic uint64_t *page = &published.stack_pages[number / WIRE_STACK_PAGE];
    uint64_t none = 0;
    if (!*page)
        atomic_compare_exchange_strong(page, &none,
                                       (uintptr_t)arena_take(WIRE_STACK_PAGE * sizeof(uint64_t)));
    return *page ? (_Atomic uint64_t *)*page + number % WIRE_STACK_PAGE : NULL;
}

static struct wire_stack *create(const struct walk *walk)
{
    uint32_t count = published.stack_count;
    _Atomic uint64_t *place = count < STACKS_MAX ? place_for(count + 1) : NULL;
    struct wire_stack *stack =
        place ? arena_take(sizeof *stack + walk->frame_count * sizeof *stack->frames) : NULL;
    if (!stack)
        return NULL;
    while (!atomic_compare_exchange_strong(&published.stack_count, &count, count + 1)) {
        if (count == STACKS_MAX || !(place = place_for(count + 1)))
            return NULL;
    }
    stack->number = count + 1;
    stack->frame_count = walk->frame_count;
    stack->is_cut = walk->is_cut;
    stack->interrupted = walk->interrupted;
    stack->unloaded = walk->imageless;
    for (uint32_t i = 0; i < walk->frame_count; i++)
        stack->frames[i] = walk->frames[i];
    PUBLISH(place, (uintptr_t)stack);
    return stack;
}

static struct wire_stack *intern(const struct walk *walk)
{
    uint64_t hash = 0;
    for (uint32_t i = 0; i < walk->frame_count; i++)
        hash = (hash << 7 | hash >> 57) + walk->frames[i];
    _Atomic(struct wire_stack *) *bucket = &buckets[spread(hash ^ hash >> 32, BUCKET_BITS)];
    struct wire_stack *stack = ACQUIRE(bucket);
    while (stack && !is_same(stack, walk))
        stack = links_of(stack)->next;
    if (stack || !(stack = create(walk)))
        return stack;
    struct wire_stack *first = *bucket;
    do
        links_of(stack)->next = first;
    while (!atomic_compare_exchange_weak(bucket, &first, stack));
    return stack;
}

static struct memo *memo_for(struct wire_stack *stack, const struct walk *walk, struct call call)
{
    uintptr_t return_address = call_return_address(call) & walk_address_mask;
    _Atomic(struct memo *) *memos = &links_of(stack)->memos;
    int count = 0;
    for (struct memo *memo = *memos; memo; memo = memo->next, count++) {
        if (matches(memo, call, return_address))
            return memo;
    }
    if (count >= MEMOS_PER_STACK || memo_count >= MEMOS_MAX)
        return NULL;
    struct memo *memo = arena_take(sizeof *memo + walk->slot_count * sizeof *memo->slots);
    if (!memo)
        return NULL;
    memo_count++;
    *memo = (struct memo){call.entry,       return_address,    stack->number,
                          walk->slot_count, walk->ends_astray, .next = *memos};
    memo->is_plain = walk_address_mask == UINTPTR_MAX;
    for (uint32_t i = 0; i < walk->slot_count; i++) {
        memo->slots[i] = walk->slots[i];
        memo->is_plain &= !walk->slots[i].frame_mask;
    }
    while (!atomic_compare_exchange_weak(memos, &memo->next, memo))
        continue;
    return memo;
}

OUT_OF_LINE static uint32_t number_by_walking(struct call call, _Atomic(struct memo *) *set)
{
    struct walk walk;
    struct wire_stack *stack = walk_from(call.frame, &walk) ? intern(&walk) : NULL;
    if (!stack) {
        published.dropped_stacks++;
        return 0;
    }
    struct memo *memo = walk.is_repeatable ? memo_for(stack, &walk, call) : NULL;
    if (memo) {
        for (int way = HINT_WAYS - 1; way > 0; way--)
            PUBLISH(&set[way], ACQUIRE(&set[way - 1]));
        PUBLISH(&set[0], memo);
    }
    return stack->number;
}

uint32_t stacks_number(struct call call)
{
    uintptr_t return_address = call_return_address(call) & walk_address_mask;
    _Atomic(struct memo *) *set = hints[spread(return_address ^ call.frame << 16, HINT_SET_BITS)];
    for (int way = 0; way < HINT_WAYS; way++) {
        const struct memo *memo = ACQUIRE(&set[way]);
        if (!memo)
            break;
        if (matches(memo, call, return_address))
            return memo->number;
    }
    return number_by_walking(call, set);
}

/* Whether it has lost a frame that it had. */
static bool forget_in(struct wire_stack *stack, struct range unloaded)
{
    uint32_t gone = 0;
    for (uint32_t i = 0; i < stack->frame_count; i++)
        gone |= (uint32_t)range_has(unloaded, stack->frames[i]) << i;
    for (struct memo *memo = links_of(stack)->memos; memo; memo = memo->next) {
        if (gone || range_has(unloaded, memo->return_address))
            PUBLISH(&memo->is_stale, true);
    }
    return gone && gone & ~atomic_fetch_or(&stack->unloaded, gone);
}

static bool are_twins(const struct wire_stack *one, const struct wire_stack *other)
{
    bool is_alike = one->frame_count == other->frame_count && one->is_cut == other->is_cut &&
                    one->interrupted == other->interrupted && one->unloaded == other->unloaded;
    for (uint32_t i = 0; is_alike && i < one->frame_count; i++)
        is_alike = one->frames[i] == other->frames[i];
    return is_alike;
}

/*
 * Each loading of a library makes its stacks anew. Once unloaded, a stack hands its number to its
 * twin from an earlier loading, or every unloading would take longer than the last.
 */
static bool retire(_Atomic(struct wire_stack *) *link, struct wire_stack *stack)
{
    struct wire_stack *next = links_of(stack)->next, *twin = next;
    while (twin && !(twin->number < stack->number && are_twins(twin, stack)))
        twin = links_of(twin)->next;
    if (!twin || !atomic_compare_exchange_strong(link, &stack, next))
        return false;
    PUBLISH(place_for(stack->number), (uintptr_t)twin);
    return true;
}

/* The loader's lock is held, and other threads only add at the head of a list. */
void stacks_forget(struct range unloaded)
{
    call_sites_forget(unloaded);
    for (size_t i = 0; i < 1 << BUCKET_BITS; i++) {
        _Atomic(struct wire_stack *) *link = &buckets[i];
        for (struct wire_stack *stack; (stack = *link);) {
            if (!forget_in(stack, unloaded) || !retire(link, stack))
                link = &links_of(stack)->next;
        }
    }
}
