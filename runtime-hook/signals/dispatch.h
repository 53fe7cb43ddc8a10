/*
 * The hook as the default disposition. For each watched signal the kernel has one of:
 *
 *   entry_default   where the program believes it has SIG_DFL
 *   entry_handled   where the program has a handler, which it calls
 *   SIG_IGN         as it is, so that it is inherited across exec
 *
 * So a runtime that handles its own faults never meets us, and we report once it gives up.
 *
 * The handler of any other signal is wrapped too if it could land on our alternate stack, or if its
 * mask would make a fault silent. A wrapped handler starts with every signal blocked, and gets the
 * stack and the mask that it would have had from program_handler.h.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "protocol/signal_names.h"
#include "runtime-hook/signals/arch.h"

enum {
    SIGNAL_MAX = 64
};

/* What the program asked for. The kernel says which half applies. */
struct program_action {
    _Atomic(signal_handler *) handler;
    uint64_t handler_mask;
    uint64_t default_mask;
    _Atomic uint32_t handler_flags;
    uint32_t default_flags;
};

struct dispatch {
    _Atomic uint64_t watched;
    _Atomic uint64_t handled; /* those for which the program has, or has had, a handler */
    bool may_wrap;
    bool has_program_stack; /* some thread has set an alternate stack of its own */
    bool has_go;
};

extern struct dispatch dispatch;
extern struct program_action dispatch_actions[SIGNAL_MAX + 1];

bool dispatch_is_entry(signal_handler *handler);

/* Starts to watch `signals`, and takes those whose disposition is the default. */
void dispatch_install(uint64_t signals);

/* For a process that cannot take the first request signal. */
void dispatch_watch_spare_signal(void);

/* Gives back to the kernel all signals but these, and every handler unless `may_wrap`. */
void dispatch_narrow(uint64_t signals, bool may_wrap);

/* Call it before the program's alternate stack is in place. */
void dispatch_note_program_stack(void);

/* Notes what the program asks for, unless it is a vfork child, and makes it what the kernel gets.
 */
void dispatch_disguise(int number, struct sys_action *action);

/* Turns what the kernel had into what the program had asked for. */
void dispatch_reveal(const struct program_action *asked, struct sys_action *action);

/* Does what the kernel does for SA_RESETHAND. */
void dispatch_reset(int number);
