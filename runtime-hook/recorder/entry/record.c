#include "runtime-hook/recorder/entry/record.h"

#include <sys/param.h>

#include "runtime-hook/recorder/base/exports.h"
#include "runtime-hook/recorder/blocks/blocks.h"
#include "runtime-hook/recorder/blocks/frees.h"
#include "runtime-hook/recorder/entry/allocator.h"
#include "runtime-hook/recorder/stacks/stacks.h"
#include "runtime-hook/recorder/stacks/walk.h"
#include "runtime-hook/sys/sys.h"

enum {
    CLOCK_TID_SHIFT = 3,
    /* A larger block may be fresh from the kernel, and to write to it would cost a page. */
    CLEARED_BLOCK_MAX = 16384,
    TAG_BITS = 8
};

#define THIS_CALL(frame) ((struct call){(uintptr_t)(frame), (uintptr_t)__builtin_return_address(0)})

static _Thread_local int32_t known_tid;

/* Before glibc 2.34 they are in libpthread, which a program may not have. */
static int (*thread_clock)(uintptr_t thread, clockid_t *clock);
static uintptr_t (*thread_self)(void);

void record_init(void)
{
    const struct link_map *first = exports_first_image();
    thread_clock = (__typeof__(thread_clock))exports_search(first, "pthread_getcpuclockid").address;
    thread_self = (__typeof__(thread_self))exports_search(first, "pthread_self").address;
}

void record_after_fork(void)
{
    known_tid = 0;
    blocks_after_fork();
}

/* The kernel's name for a thread's clock is ~tid, shifted. libc gives it with no system call. */
OUT_OF_LINE static int32_t learn_tid(void)
{
    clockid_t clock;
    bool has_clock = thread_clock && thread_self && thread_clock(thread_self(), &clock) == 0;
    long tid = has_clock ? ~(clock >> CLOCK_TID_SHIFT) : SYS(gettid, 0);
    return known_tid = (int32_t)MAX(tid, 0);
}

INLINE int32_t own_tid(void)
{
    return known_tid ? known_tid : learn_tid();
}

INLINE uintptr_t untagged(uintptr_t block)
{
    return block << TAG_BITS >> TAG_BITS;
}

INLINE uintptr_t caller_of(struct call call)
{
    return call_return_address(call) & walk_address_mask;
}

INLINE void add(struct call call, uintptr_t block, uint64_t size)
{
    blocks_change((struct change){CHANGE_ADD, stacks_number(call), untagged(block), size});
}

QUICK_PATH void record_allocation(void *frame, uintptr_t block, uint64_t size)
{
    if (!block)
        return;
    /* The links of a free list would stay there, and chain a leak to whatever came next. */
    if (size - 16 <= CLEARED_BLOCK_MAX - 16)
        __builtin_memset((void *)block, 0, 16);
    else if (size >= 8 && size < 16)
        __builtin_memset((void *)block, 0, 8);
    add(THIS_CALL(frame), block, size);
}

OUT_OF_LINE void record_filled_allocation(void *frame, uintptr_t block, uint64_t size)
{
    if (block)
        add(THIS_CALL(frame), block, size);
}

QUICK_PATH void record_usable_size(uintptr_t block, uint64_t size)
{
    if (block && blocks_may_be_smaller(untagged(block), size))
        blocks_change((struct change){CHANGE_WIDEN, 0, untagged(block), size});
}

/*
 * glibc frees a library's name after it has unmapped it, and before it lets another be loaded.
 * Unlike dlclose(), that also shows the modules which libc unloads by itself.
 */
OUT_OF_LINE static void notice_unloading(uintptr_t block)
{
    struct range unloaded = images_forget((const void *)block);
    if (unloaded.size)
        stacks_forget(unloaded);
}

QUICK_PATH void record_free(void *frame, uintptr_t block)
{
    struct call call = THIS_CALL(frame);
    uintptr_t caller = caller_of(call);
    if (range_has(allocator.recorder, caller)) /* by a jump from the allocator's operator delete */
        return;
    if (UNLIKELY(range_has(allocator.loader, caller)))
        notice_unloading(block);
    enum change_kind kind =
        range_has(allocator.library, caller) ? CHANGE_FREE_IF_LIVE : CHANGE_FREE;
    blocks_change((struct change){kind, stacks_number(call), untagged(block), .tid = own_tid()});
}

void record_free_returned(uintptr_t block)
{
    if (UNLIKELY(PEEK(&published.bad_free.address) == untagged(block)))
        frees_note_return(untagged(block), own_tid());
}

QUICK_PATH uint32_t record_resize_begun(void *frame, uintptr_t block)
{
    uint32_t stack = stacks_number(THIS_CALL(frame));
    if (block)
        blocks_change(
            (struct change){CHANGE_BEGIN_RESIZE, stack, untagged(block), .tid = own_tid()});
    return stack;
}

QUICK_PATH void record_resize_ended(uint32_t stack, uintptr_t block, uintptr_t resized,
                                    uint64_t size, bool is_released)
{
    if (resized)
        blocks_change((struct change){CHANGE_ADD, stack, untagged(resized), size});
    if (!block)
        return;
    record_free_returned(block);
    if (untagged(resized) != untagged(block))
        blocks_change(
            (struct change){resized || is_released ? CHANGE_FREE_RESIZED : CHANGE_CANCEL_RESIZE,
                            stack, untagged(block), .tid = own_tid()});
}

void record_discard(uintptr_t start, uint64_t size)
{
    for (uintptr_t at = untagged(start), end = at + size, next; at < end; at = next) {
        next = MIN(end, (at | ((1 << WIRE_REGION_BITS) - 1)) + 1);
        blocks_change((struct change){CHANGE_DISCARD, 0, at, next - at});
    }
}
