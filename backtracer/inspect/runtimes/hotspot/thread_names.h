/* The names of Java threads, which are strings in the Java heap. No other object is read. */
#pragma once

#include "backtracer/base/arena.h"
#include "backtracer/target/hotspot/vm.h"

struct java_heap {
    const struct hotspot_vm *vm;
    bool has_narrow_oops, has_narrow_classes, has_compact_headers, has_coloured_pointers;
    uint64_t thread_name, string_value, string_coder; /* the offsets of those fields */
};

struct java_heap java_heap_describe(const struct hotspot_vm *vm);

/* `thread` is a JavaThread. NULL if unknown. */
const char *java_thread_name(const struct java_heap *heap, uint64_t thread, struct arena *arena);
