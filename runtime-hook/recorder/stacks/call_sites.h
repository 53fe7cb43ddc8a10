/* What a walk knows of each return address. It is worked out once, and found with no lock. */
#pragma once

#include <stdatomic.h>

#include "runtime-hook/recorder/stacks/eh_frame.h"

struct call_site {
    struct call_site *next;
    _Atomic uintptr_t return_address; /* 0 while it is spare, or being written */
    struct frame_rule rule;
    atomic_bool is_spare; /* its library was unloaded */
    bool is_in_image;
    bool is_signal_return;
    bool is_operator; /* in operator new or delete, which only passes its caller's request on */
};

/* NULL if there is no room. */
const struct call_site *call_sites_find(uintptr_t return_address);

void call_sites_forget(struct range unloaded);
