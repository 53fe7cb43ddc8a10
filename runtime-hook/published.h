/* Where the API keeps what a report shows. Each is NULL until its first use, and then stays. */
#pragma once

struct published {
    _Atomic(void *) annotations;   /* WIRE_ANNOTATIONS of struct wire_annotation */
    _Atomic(void *) journal_slabs; /* WIRE_SLABS pointers to struct wire_slab, filled in order */
};

extern struct published published;
