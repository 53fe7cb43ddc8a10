/* C++ run-time type information in the target's memory, as the Itanium ABI lays it out. */
#pragma once

#include "backtracer/base/arena.h"
#include "backtracer/base/page_cache.h"

/* The demangled name of the std::type_info at `type`, or NULL if that is none. */
const char *rtti_type_name(struct page_cache *memory, uint64_t type, struct arena *arena);

/* The same for the class of an object that starts with `vtable`, if it is a whole object. */
const char *rtti_class_name(struct page_cache *memory, uint64_t vtable, struct arena *arena);

/* Finds in an object of `type` the part that is the class with the mangled name `wanted`. */
bool rtti_find_base(struct page_cache *memory, uint64_t type, uint64_t object, const char *wanted,
                    uint64_t *base);
