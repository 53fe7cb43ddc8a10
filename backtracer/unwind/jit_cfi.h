/*
 * Unwinds one frame of generated code, from the call frame information that the program has given
 * to __register_frame() or to debuggers. Nothing is read before the first such frame.
 */
#pragma once

#include "backtracer/arch/registers.h"
#include "backtracer/target/jit/gdb_objects.h"
#include "backtracer/target/jit/registered_frames.h"
#include "backtracer/unwind/cfi_table.h"

/* A zeroed one is ready. */
struct jit_cfi {
    bool was_read;
    struct registered_frames registered;
    struct gdb_objects objects;
    struct jit_table {
        const void *origin; /* one of those */
        struct cfi_table table;
    } opened[16];
    size_t opened_count; /* ever: the oldest gives way */
};

void jit_cfi_deinit(struct jit_cfi *cfi);

/*
 * `instruction` is an address inside the instruction that the frame is at. Rules that lead nowhere
 * count as none: LuaJIT registers such, only to name its personality routine.
 */
bool jit_cfi_step(struct jit_cfi *cfi, struct process *process, uint64_t instruction,
                  const struct registers *frame, struct registers *caller);
