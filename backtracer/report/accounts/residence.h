/* Where a process's memory is, in bytes: `heap.summary.process` in docs/heap/json.md. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum residence_part {
    RESIDENCE_HEAP,      /* the pages that hold objects, and the free space among them */
    RESIDENCE_ANONYMOUS, /* other private memory, such as an interpreter's or a collector's */
    RESIDENCE_STACKS,
    RESIDENCE_IMAGES, /* the code and variables of the executable and its libraries */
    RESIDENCE_FILES,
    RESIDENCE_SHARED,
    RESIDENCE_RECORDS, /* of allocations, which are ours */
    RESIDENCE_PART_COUNT
};

struct heap_residence {
    int64_t resident; /* the sum of the parts */
    int64_t parts[RESIDENCE_PART_COUNT];
    int64_t swapped;
    bool is_of_core;   /* the figures are of what a core holds */
    bool is_estimated; /* a mapping had several uses, and its pages could not be told apart */
};
