#include "backtracer/unwind/go/frame_layout.h"

#include <string.h>

#include "backtracer/arch/x86_64/decode.h"

enum {
    WORD = sizeof(uint64_t),
    C_CALL_CODE_MAX = 512,
    C_CALL_SCRATCH = 40, /* below the record, in releases whose frame is larger than it */
};

const uint64_t go_layout_first_argument = 0;

static void restore(struct page_cache *memory, struct registers *registers, int number, uint64_t at)
{
    uint64_t value;
    if (page_cache_read_word(memory, at, &value))
        registers_set(registers, number, value);
}

bool go_layout_leave(const struct go_code *code, const struct registers *frame, uint64_t sp,
                     struct registers *caller)
{
    /* Go preserves only the frame pointer. Where C calls it, it saves the others below that. */
    static const int saved_for_c[] = {R15, R14, R13, R12, RBX};
    struct page_cache *memory = code->module->process->memory;
    uint64_t size = (uint64_t)code->frame_size;
    uint64_t top = sp + size;
    *caller = *frame;
    caller->known &= size ? 0 : REGISTER_BIT(RBP);
    restore(memory, caller, RIP, top);
    registers_set(caller, RSP, top + WORD);
    if (size)
        restore(memory, caller, RBP, top - WORD);
    if ((code->role == GO_ENTRY_FROM_C || code->role == GO_SIGNAL_ENTRY) &&
        size > COUNT_OF(saved_for_c) * WORD) {
        for (size_t i = 0; i < COUNT_OF(saved_for_c); i++)
            restore(memory, caller, saved_for_c[i], top - (i + 2) * WORD);
    }
    return registers_has(caller, RIP);
}

uint64_t go_layout_sp_by_frame_pointer(const struct go_code *code, const struct registers *frame)
{
    return registers_has(frame, RBP) ? frame->values[RBP] + WORD - (uint64_t)code->frame_size : 0;
}

/* It pushed the pc alone, as a call does. */
void go_layout_undo_injection(struct page_cache *memory, struct registers *interrupted)
{
    (void)memory, (void)interrupted;
}

void go_layout_set_link(struct registers *registers, uint64_t link)
{
    (void)registers, (void)link;
}

/* The size of the frame tells where the record is, and only the code tells the size. */
bool go_layout_read_c_call(const struct go_code *code, uint64_t sp, struct go_c_call *call)
{
    static const uint8_t small[] = {0x48, 0x83, 0xec, 16}; /* sub $16, %rsp */
    static const uint8_t large[] = {0x48, 0x83, 0xec, 64};
    struct page_cache *memory = code->module->process->memory;
    uint8_t bytes[C_CALL_CODE_MAX];
    size_t size = MIN(sizeof bytes, code->function.end - code->function.entry);
    if (!page_cache_read(memory, code->function.entry, bytes, size))
        return false;
    if (memmem(bytes, size, large, sizeof large))
        sp += C_CALL_SCRATCH;
    else if (!memmem(bytes, size, small, sizeof small))
        return false;
    return page_cache_read_word(memory, sp, &call->place) &&
           page_cache_read_word(memory, sp + WORD, &call->goroutine);
}
