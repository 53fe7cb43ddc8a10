/* A goroutine's panic or fatal error, as a thread's frames tell of it. */
#pragma once

#include "backtracer/snapshot/snapshot.h"
#include "backtracer/target/go/module.h"

enum go_crash_kind {
    GO_CRASH_NONE,
    GO_CRASH_PANIC,
    GO_CRASH_THROW, /* a fatal error */
};

struct go_crash {
    enum go_crash_kind kind;
    struct go_module *module;
    struct span frame; /* of the runtime's function that was called to panic or to throw */
    bool is_division;
    struct first_signal origin; /* the frame where it began. It has a signal only after a fault */
};

struct go_crash go_crash_in(struct snapshot *snapshot, const struct thread *thread);
