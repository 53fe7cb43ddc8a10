/*
 * The hook as the default disposition. For each watched signal the kernel has one of:
 *
 *   dispatch_default   where the program believes it has SIG_DFL
 *   dispatch_handled   where the program has a handler, which it calls
 *   SIG_IGN            as it is, so that it is inherited across exec
 *
 * So a runtime that handles its own faults never meets us, and we report once it gives up.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "protocol/signal_names.h"
#include "runtime-hook/crash/sys.h"

enum {
    DISPATCH_DEFAULT_FLAGS = SA_SIGINFO | SA_ONSTACK | SA_RESTART
};

/* What the program asked for. The kernel says which half applies. */
struct program_action {
    _Atomic(signal_handler *) handler;
    _Atomic int handler_flags;
    uint64_t handler_mask;
    int default_flags;
    uint64_t default_mask;
};

struct dispatch {
    uint64_t watched;
    _Atomic uint64_t handled; /* those for which the program has, or has had, a handler */
    struct program_action actions[SIGNAL_NAMED_MAX + 1];
    uintptr_t libc_abort;
    uintptr_t libc_raise;
};

extern struct dispatch dispatch;

/* Starts to watch `signals`, and takes those whose disposition is the default. */
void dispatch_install(uint64_t signals);

void dispatch_default(int number, siginfo_t *info, void *context);
void dispatch_handled(int number, siginfo_t *info, void *context);
