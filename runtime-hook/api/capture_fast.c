/*
 * inquest_capture_fast(): follows frame pointers, any of which may be garbage. It reads only what
 * it knows to be the thread's own stack, or what the kernel has just said to be readable.
 */
#include "runtime-hook/api/inquest.h"
#include "runtime-hook/api/slice.h"
#include "runtime-hook/state/settings.h"
#include "runtime-hook/sys/sys.h"

enum {
    /* How far below the known part of the thread's stack an address may still belong to it. */
    OWN_STACK_REACH = 8 << 20,
    /* On a stack whose bounds are unknown, a longer step is taken to leave it. */
    FOREIGN_FRAME_MAX = 256 << 10,
};

/* What a frame pointer points to. */
struct frame_record {
    const struct frame_record *caller;
    void *return_address;
};

/*
 * libc tells a stack's bounds only with malloc and stdio, so we learn them as the stack is used.
 * Each field is true by itself, since a signal handler may capture between any two stores.
 */
static _Thread_local volatile struct {
    uintptr_t top;
    uintptr_t size;  /* that is known to be readable, below the top */
    uintptr_t floor; /* an unreadable page, at or below which nothing is this stack */
} own_stack;

static uintptr_t page_of(uintptr_t address)
{
    return address & -(uintptr_t)SMALLEST_PAGE_SIZE;
}

/* The kernel puts the program's name above the first stack, and libc a thread's TLS above its. */
__attribute__((cold)) static bool extend_own_stack(uintptr_t address)
{
    if (!own_stack.top)
        own_stack.top =
            sys_gettid() == sys_getpid() ? settings.context.executable_name : (uintptr_t)&own_stack;
    uintptr_t known = own_stack.top - own_stack.size;
    if (address < own_stack.floor + SMALLEST_PAGE_SIZE || known - address > OWN_STACK_REACH)
        return false;
    /* Upwards: to probe downwards from the first stack would make it grow. */
    for (uintptr_t page = page_of(address); page < known; page += SMALLEST_PAGE_SIZE) {
        if (!sys_is_readable((const void *)page)) {
            own_stack.floor = page;
            return false;
        }
    }
    own_stack.size = own_stack.top - page_of(address);
    return true;
}

static bool is_on_own_stack(const struct frame_record *record)
{
    uintptr_t address = (uintptr_t)record;
    return own_stack.top - address - 1 < own_stack.size || extend_own_stack(address);
}

static void *return_address_in(const struct frame_record *record, uintptr_t mask)
{
    return (void *)((uintptr_t)record->return_address & mask);
}

static bool is_aligned(const struct frame_record *record)
{
    return (uintptr_t)record % sizeof(void *) == 0;
}

/*
 * An alternate signal stack or a coroutine's. Returns the record at which the chain enters the
 * thread's own stack, or NULL if it ends first.
 */
__attribute__((cold, noinline)) static const struct frame_record *
walk_foreign_stack(const struct frame_record *record, struct slice *slice)
{
    uintptr_t readable_page = page_of((uintptr_t)&record->return_address);
    while (slice->count < slice->max && record->return_address) {
        slice_offer(slice, return_address_in(record, arch_return_address_mask()));
        const struct frame_record *caller = record->caller;
        if (!is_aligned(caller))
            break;
        if (is_on_own_stack(caller))
            return caller;
        if ((uintptr_t)caller - (uintptr_t)record - 1 >= FOREIGN_FRAME_MAX)
            break;
        /* A record may lie across two pages. */
        uintptr_t last_page = page_of((uintptr_t)&caller->return_address);
        if (last_page != readable_page &&
            !(sys_is_readable(caller) && sys_is_readable(&caller->return_address)))
            break;
        readable_page = last_page;
        record = caller;
    }
    return NULL;
}

size_t inquest_capture_fast(void **frames, size_t skip, size_t max)
{
    const struct frame_record *record = __builtin_frame_address(0);
    uintptr_t mask = arch_return_address_mask();
    struct slice slice = {frames, skip, max};
    if (!is_on_own_stack(record)) {
        struct slice escaping = slice; /* so that `slice` can stay in registers */
        record = walk_foreign_stack(record, &escaping);
        slice = escaping;
        if (!record)
            return slice.count;
    }
    uintptr_t last = own_stack.top - sizeof *record;
    while (slice.count < max && (uintptr_t)record <= last && record->return_address) {
        slice_offer(&slice, return_address_in(record, mask));
        if ((uintptr_t)record->caller <= (uintptr_t)record || !is_aligned(record->caller))
            break;
        record = record->caller;
    }
    return slice.count;
}
