/* A target with no files and no /proc, whose only memory is the fuzzer's input. */
#pragma once

#include <errno.h>

#include "backtracer/target/process.h"
#include "tests/fuzz/fuzz.h"

enum {
    FAKE_BASE = 0x10000
};

struct fake_target {
    struct target target;
    const uint8_t *bytes; /* at FAKE_BASE, and followed by zeros to the end of their page */
    size_t size;
};

static inline void fake_read(void *target, struct memory_read *reads, size_t count)
{
    const struct fake_target *fake = (struct fake_target *)target;
    size_t mapped = roundup(fake->size, CACHE_PAGE_SIZE);
    for (struct memory_read *read = reads; read < reads + count; read++) {
        uint64_t offset = read->address - FAKE_BASE;
        read->succeeded = offset < mapped && read->size <= mapped - offset;
        if (read->succeeded)
            memset(read->into, 0, read->size);
        if (read->succeeded && offset < fake->size)
            memcpy(read->into, fake->bytes + offset, MIN(read->size, fake->size - offset));
    }
}

static inline int fake_read_map(struct target *target, struct memory_map *map)
{
    (void)target;
    (void)map;
    return ENOENT;
}

static inline int fake_open(struct target *target, const char *path)
{
    (void)target;
    fuzz_touch(path);
    return -ENOENT;
}

static inline struct fake_target fake_target_over(const uint8_t *bytes, size_t size)
{
    static const struct target_ops ops = {
        .read = fake_read, .read_map = fake_read_map, .open = fake_open};
    struct fake_target fake = {{.ops = &ops}, bytes, size};
    fake.target.program_headers = FAKE_BASE + sizeof(Elf64_Ehdr);
    return fake;
}
