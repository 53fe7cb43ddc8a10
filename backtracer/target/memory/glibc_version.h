/* Which release of glibc a process runs, as the library's own code would say. */
#pragma once

#include "backtracer/target/memory/image.h"

struct glibc_version {
    char text[16]; /* such as "2.36", or "" */
    long minor;    /* 0 if it is unknown, or the library is not glibc */
};

struct glibc_version glibc_version_of(const struct image *libc, struct page_cache *memory);
