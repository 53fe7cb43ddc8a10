/*
 * Layouts: what a walk along typed pointers needs to know of a program's types, with no DWARF left
 * in it. They are numbered from 1, and one type has one number, whichever units describe it.
 *
 * They arrive as a stream of records from a worker or a requester, and neither is trusted. Once it
 * is read, every number is in range, but a layout may still claim to contain itself.
 */
#pragma once

#include <stdbool.h>

#include "backtracer/base/arena.h"
#include "backtracer/base/buffer.h"
#include "backtracer/symbols/bytes/reader.h"

enum {
    LAYOUTS_MAX = 500000,
    LAYOUT_NESTING_MAX = 32,
    LAYOUT_NAME_MAX = 1024,
    LAYOUT_STREAM_MAX = 256 << 20,
};

enum layout_kind {
    LAYOUT_SCALAR, /* also what is only declared, whose size is 0 */
    LAYOUT_POINTER,
    LAYOUT_UNION,
    LAYOUT_RECORD,
    LAYOUT_ARRAY, /* of size 0 if it runs on to the end of its object */
};

enum layout_flag {
    /* Of a record. */
    LAYOUT_IS_LIBRARY = 1 << 0, /* the language's own: its name starts no field's */
    LAYOUT_IS_FLEXIBLE = 1 << 1,
    /* Of a pointer. */
    LAYOUT_LEADS_TO_ITEMS = 1 << 2,   /* it is a container's, so its target's type is certain */
    LAYOUT_END_FOLLOWS = 1 << 3,      /* the next word points to the end of the items in use */
    LAYOUT_ITERATORS_FOLLOW = 1 << 4, /* it leads to a deque's map: see enum deque_word */
};

/* A deque of libstdc++, from the pointer to its map. Two iterators bound what is in use. */
enum deque_word {
    DEQUE_FIRST_ITEM = 2,
    DEQUE_FIRST_BLOCK = 5,
    DEQUE_END_ITEM = 6,
    DEQUE_LAST_BLOCK = 9,
};

/* As it is in the stream. */
struct layout_facts {
    uint32_t kind, flags, size;
    uint32_t target; /* an array's element, or what a pointer may lead to one of */
    uint32_t array;  /* what a pointer leads to if that is several */
    uint32_t link;   /* what a pointer to a container's node is declared to lead to */
    uint32_t member_count, extension_count;
};

struct layout_member {
    uint32_t offset, layout;
    const char *name; /* "" for one that a path passes over */
};

/* A record that starts with some type, so that a pointer to that type may lead to it. */
struct layout_extension {
    uint32_t size, is_flexible;
};

struct layout {
    struct layout_facts is;
    const char *name;
    struct layout_member *members; /* in order of offset */
    struct layout_extension *extensions;
};

enum layout_record {
    LAYOUT_RECORD_LAYOUT = 1,
    LAYOUT_RECORD_GLOBAL,
    LAYOUT_RECORD_THREAD_LOCAL,
    LAYOUT_RECORD_CLASS,
    LAYOUT_RECORD_IMAGE, /* whose DWARF was read */
    LAYOUT_RECORD_CAP,   /* there were more than LAYOUTS_MAX */
    LAYOUT_RECORD_END,
};

/* What has a layout, in terms of the query. */
struct layout_subject {
    enum layout_record kind;
    uint32_t image;
    uint32_t layout;
    uint64_t place; /* a variable's address in its file or its TLS block; the index of a class */
    const char *name;
};

/* A zeroed one is empty. */
struct layouts {
    struct layout *all; /* 0 stands for none, and is a scalar of no size */
    size_t count, capacity;
    struct layout_subject *subjects;
    size_t subject_count, subject_capacity;
    struct arena arena;
};

void layouts_deinit(struct layouts *layouts);

/* Adds what a stream holds. False, with nothing added, unless it is whole and sound. */
bool layouts_read(struct layouts *layouts, struct reader stream);

void layouts_write_layout(struct buffer *stream, const struct layout *layout);
void layouts_write_subject(struct buffer *stream, struct layout_subject subject);

/* The member that a byte of a record lies in, or NULL. */
const struct layout_member *layouts_member_at(const struct layouts *layouts,
                                              const struct layout *record, uint64_t offset);

/* Whether `whole` is `part`, or has one at its very start. */
bool layouts_starts_with(const struct layouts *layouts, uint32_t whole, uint32_t part);
