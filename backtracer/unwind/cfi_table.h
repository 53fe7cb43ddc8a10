/* Unwinds one frame with libdw, from a table that we have a copy of or that it has opened. */
#pragma once

#include <elfutils/libdw.h>

#include "backtracer/arch/registers.h"
#include "backtracer/base/page_cache.h"

enum cfi_format {
    CFI_EH_FRAME,
    CFI_DEBUG_FRAME
};

/* A zeroed one covers nothing. */
struct cfi_table {
    Dwarf_CFI *rules;
    Dwarf *dwarf; /* which owns the rules of a .debug_frame */
    Elf *elf;
    void *file;
};

/* Copies the section. `address` is where an .eh_frame lay, since it counts from there. */
struct cfi_table cfi_table_open(enum cfi_format format, const void *bytes, size_t size,
                                uint64_t address);
void cfi_table_close(struct cfi_table *table);

/* `offset` is the frame's instruction as the table numbers it. */
enum step_result cfi_table_step(const struct cfi_table *table, struct page_cache *memory,
                                uint64_t offset, const struct registers *frame,
                                struct registers *caller);
