/* What the backtracer knows about the CPU. Each one fills this table in its own folder. */
#pragma once

#include "backtracer/arch/effect.h"
#include "backtracer/arch/fault.h"
#include "backtracer/arch/registers.h"
#include "backtracer/base/page_cache.h"

struct register_name {
    const char *name;
    int number;
};

struct arch {
    const char *name;
    uint32_t elf_machine;
    int pc, sp, fp;
    uint64_t preserved; /* REGISTER_BITs that a callee gives back unchanged */
    uint64_t scratch;   /* and those that it need not, though assembly may rely on it */

    const struct register_name *shown_registers;
    size_t shown_register_count;

    const struct code_reader *code; /* NULL where frames are not measured from their code */

    /* A saved return address, without the bits that pointer authentication has put in it. */
    uint64_t (*strip_signature)(uint64_t address);

    /* Whether the instruction before `address` can be a call. */
    bool (*follows_call)(struct page_cache *memory, uint64_t address);

    /* Whether `address` is the trampoline that a signal handler returns to. */
    bool (*is_signal_return)(struct page_cache *memory, uint64_t address);

    /* From that trampoline's frame to the code that the signal interrupted. `signal` is stale
     * unless the handler has SA_SIGINFO. */
    bool (*leave_signal_frame)(struct page_cache *memory, struct registers *registers,
                               struct signal_info *signal);

    /* From the first instruction of a function to its caller. */
    bool (*leave_entry)(struct page_cache *memory, struct registers *registers);

    /*
     * Whether leave_entry() seems to hold still, in a function that has no frame record. NULL
     * without a link register: then nothing tells a leaf's return address from a stale one.
     */
    bool (*is_in_leaf)(struct page_cache *memory, const struct registers *registers);

    /* A frame record may lie anywhere in its frame, and so does not give the caller's sp. */
    bool guesses_lose_sp;

    /* From the thread pointer to the pointer to the table of its thread-local blocks. */
    uint64_t tls_table_offset;
    /* The type of relocation that gives a variable's distance from the thread pointer. */
    uint32_t tls_offset_relocation;

    int call_arguments[6]; /* the registers that a system call takes them in */

    /* The first four arguments of the futex call that a stopped thread seems to be sleeping in. */
    bool (*futex_arguments)(struct page_cache *memory, const struct registers *registers,
                            uint64_t arguments[4]);
};

extern const struct arch arch;

/* What a method would return, if all it does is load from its object or name a constant. */
bool getter_evaluate(struct page_cache *memory, uint64_t function, uint64_t object,
                     uint64_t *result);
