/* What the fuzz targets share. Each fuzz_NAME.c is one program, seeded from seeds/NAME. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/symbols/elf/address_list.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) fuzz_require(condition, #condition)

static inline void fuzz_require(int holds, const char *condition)
{
    if (!holds) {
        fprintf(stderr, "does not hold: %s\n", condition);
        abort();
    }
}

/* With no slack, so that the sanitizer sees a read of one byte too many. To be freed. */
static inline void *fuzz_copy(const uint8_t *data, size_t size)
{
    return memcpy(alloc_zeroed(size, 1), data, size);
}

static inline char *fuzz_text(const uint8_t *data, size_t size)
{
    return alloc_check(strndup((const char *)data, size));
}

/* Has the sanitizer check that a result is a whole string. */
static inline void fuzz_touch(const char *text)
{
    volatile size_t length = text ? strlen(text) : 0;
    (void)length;
}

enum {
    FUZZ_ADDRESS_COUNT = 64
};

/* Spread over the code of the seed library, and then to the ends of the address space. */
static inline struct address_list fuzz_addresses(void)
{
    static uint64_t addresses[FUZZ_ADDRESS_COUNT];
    for (size_t i = 0; i < FUZZ_ADDRESS_COUNT; i++)
        addresses[i] = i * 24;
    addresses[FUZZ_ADDRESS_COUNT - 1] = UINT64_MAX;
    return (struct address_list){addresses, FUZZ_ADDRESS_COUNT};
}
