#include "backtracer/unwind/go/frame_layout.h"

#include "backtracer/arch/aarch64/decode.h"

enum {
    WORD = sizeof(uint64_t),
    SAVED_FOR_C = 4 * WORD,         /* where crosscall2 and sigtramp keep x19 to x28 */
    ENTRY_FRAME_RECORD = 22 * WORD, /* and crosscall2 its fp and lr, as C would */
};

const uint64_t go_layout_first_argument = WORD;

static void restore(struct page_cache *memory, struct registers *registers, int number, uint64_t at)
{
    uint64_t value;
    if (page_cache_read_word(memory, at, &value))
        registers_set(registers, number, value);
}

/* A frame has its return address at sp, and the caller's frame pointer just below. */
bool go_layout_leave(const struct go_code *code, const struct registers *frame, uint64_t sp,
                     struct registers *caller)
{
    struct page_cache *memory = code->module->process->memory;
    uint64_t size = (uint64_t)code->frame_size;
    *caller = *frame;
    caller->known &= size ? 0 : REGISTER_BIT(FP);
    registers_set(caller, SP, sp + size);
    if (!size) {
        registers_set(caller, PC, frame->values[LR]);
        return registers_has(frame, LR);
    }
    bool is_entry = code->role == GO_ENTRY_FROM_C;
    uint64_t record = is_entry ? sp + ENTRY_FRAME_RECORD : sp - WORD;
    restore(memory, caller, FP, record);
    restore(memory, caller, PC, record + WORD);
    for (int number = X19; (is_entry || code->role == GO_SIGNAL_ENTRY) && number < FP; number++)
        restore(memory, caller, number, sp + SAVED_FOR_C + (uint64_t)(number - X19) * WORD);
    return registers_has(caller, PC);
}

uint64_t go_layout_sp_by_frame_pointer(const struct go_code *code, const struct registers *frame)
{
    (void)code;
    return registers_has(frame, FP) ? frame->values[FP] + WORD : 0;
}

void go_layout_undo_injection(struct page_cache *memory, struct registers *interrupted)
{
    restore(memory, interrupted, LR, interrupted->values[SP]);
    interrupted->values[SP] += STACK_ALIGNMENT;
}

void go_layout_set_link(struct registers *registers, uint64_t link)
{
    registers_set(registers, LR, link);
}

bool go_layout_read_c_call(const struct go_code *code, uint64_t sp, struct go_c_call *call)
{
    struct page_cache *memory = code->module->process->memory;
    return page_cache_read_word(memory, sp, &call->goroutine) &&
           page_cache_read_word(memory, sp + WORD, &call->place);
}
