/* The stubs of a procedure linkage table, as the linkers of each CPU lay them out. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* One section of stubs. */
struct plt_section {
    const uint8_t *bytes;
    size_t size;
    uint64_t address;
};

/* How a stub tells which function it is for. */
struct plt_stub {
    enum {
        PLT_NO_STUB,
        PLT_BY_SLOT,  /* `key` is the address of the pointer that it jumps through */
        PLT_BY_INDEX, /* `key` is the number of its relocation in .rela.plt */
    } kind;
    uint64_t key;
    uint64_t start;
};

/* The stub around `offset`, which is inside the section. */
struct plt_stub plt_stub_at(const struct plt_section *section, size_t offset);
