/*
 * The set of live blocks. Its regions are dealt out to shards, each with a lock and a ring of
 * frees. Nothing that the program or libc owns is called while a lock is held.
 *
 * No thread waits for ever: the holder may be the code that its signal handler interrupted, or a
 * thread that a collector has suspended. The change is then queued for the lock's next holder, and
 * counts as dropped until it is made.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum change_kind {
    CHANGE_ADD,
    CHANGE_WIDEN, /* the program has learnt that it may use `size` bytes */
    CHANGE_FREE,
    CHANGE_FREE_IF_LIVE,
    CHANGE_BEGIN_RESIZE,
    /* The next two do nothing if another thread has been given the address meanwhile. */
    CHANGE_CANCEL_RESIZE,
    CHANGE_FREE_RESIZED,
    CHANGE_DISCARD, /* all that start in `size` bytes, within one region */
};

struct change {
    enum change_kind kind;
    uint32_t stack;
    uintptr_t address;
    uint64_t size;
    int32_t tid;
};

/* False if there is no room. */
bool blocks_init(void);

void blocks_change(struct change change);

/* Whether a live block has less than `size` bytes. It takes no lock, and may err towards yes. */
bool blocks_may_be_smaller(uintptr_t address, uint64_t size);

/* In the child, where the other threads are gone, whatever they were in the middle of. */
void blocks_after_fork(void);
