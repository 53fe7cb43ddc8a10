/*
 * What a program has told the API, as the backtracer finds it in memory. A thread may be stopped
 * at any instruction, so each record is written out of sight and then published by one store.
 * A reader also checks that two reads agree, in case the writer is still running.
 *
 * Each string ends in a NUL, if it is not corrupt. The rules of crash_context.h for change apply.
 */
#pragma once

#include <stdint.h>

enum {
    WIRE_LABEL_SIZE = 48,
    WIRE_KEY_SIZE = 64,
    WIRE_VALUE_SIZE = 256,
    WIRE_ANNOTATIONS = 64,
    WIRE_ENTRY_FRAMES = 24,
    WIRE_JOURNAL_ENTRIES = 8,
    WIRE_SLAB_JOURNALS = 1024,
    WIRE_SLABS = 1024,
    WIRE_HOLDER_TID_BITS = 22, /* the kernel's PID_MAX_LIMIT */
};

#define WIRE_ENTRY_BUSY UINT64_MAX

struct wire_stall {
    char name[WIRE_LABEL_SIZE];
    int64_t ms;
    uint8_t reserved[8];
};

struct wire_annotation {
    _Atomic uint32_t is_set;
    _Atomic uint32_t revision; /* the value is values[revision % 2] */
    char key[WIRE_KEY_SIZE];
    char values[2][WIRE_VALUE_SIZE];
};

struct wire_mark {
    int32_t tid;
    uint32_t frame_count; /* over WIRE_ENTRY_FRAMES if the stack went on */
    char label[WIRE_LABEL_SIZE];
    uint64_t frames[WIRE_ENTRY_FRAMES]; /* as inquest_capture() gives them */
};

struct wire_entry {
    _Atomic uint64_t number; /* from 1. It is 0 if unused, and WIRE_ENTRY_BUSY while written */
    struct wire_mark mark;
};

struct wire_journal {
    char name[WIRE_LABEL_SIZE];
    _Atomic uint64_t marks;                          /* all that were begun */
    uint64_t slab;                                   /* the address of the one that it is in */
    struct wire_entry entries[WIRE_JOURNAL_ENTRIES]; /* the first, and a ring of the latest */
};

/* The holders stand apart, so that a search of them reads 8 bytes for each journal. */
struct wire_slab {
    /* 0 if free. The low bits are a tid, and the rest grow with each mark in the process. */
    _Atomic uint64_t holders[WIRE_SLAB_JOURNALS];
    _Atomic uint32_t used;
    uint8_t reserved[60];
    struct wire_journal journals[WIRE_SLAB_JOURNALS];
};

_Static_assert(sizeof(struct wire_stall) == 64, "the wire layout is fixed");
_Static_assert(sizeof(struct wire_annotation) == 584, "the wire layout is fixed");
_Static_assert(sizeof(struct wire_entry) == 256, "the wire layout is fixed");
_Static_assert(sizeof(struct wire_journal) == 2112, "the wire layout is fixed");
_Static_assert(sizeof(struct wire_slab) == 2170944, "the wire layout is fixed");
