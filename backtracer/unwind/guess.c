#include "backtracer/unwind/guess.h"

#include "backtracer/arch/arch.h"
#include "backtracer/unwind/code_walk.h"

enum {
    CANDIDATES_MAX = 64,
    FRAME_SIZE_MAX = 1 << 20,
    ADAPTER_SIZE_MAX = 1 << 19, /* a Java method's 65,535 local variables */
};

/* What a frame pointer points at, on x86-64 and on arm64 alike. */
struct frame_record {
    uint64_t frame_pointer;
    uint64_t return_address;
};

/* A signal trampoline follows no call, and may open its mapping. */
static bool can_return_to(struct process *process, uint64_t address)
{
    return process_is_executable(process, address - 1) ||
           (process_is_executable(process, address) &&
            arch.is_signal_return(process->memory, address));
}

bool guess_is_return_address(struct process *process, uint64_t address)
{
    return can_return_to(process, address) && (arch.follows_call(process->memory, address) ||
                                               arch.is_signal_return(process->memory, address));
}

static bool on_same_stack(const struct process *process, uint64_t low, uint64_t high)
{
    /* After an overflow, the stack pointer is in the guard below its stack. */
    size_t first = memory_map_search(&process->map, low);
    size_t last = memory_map_search(&process->map, high);
    return low <= high &&
           (first == last || (first + 1 == last && !process->map.mappings[first].readable));
}

bool guess_by_frame_pointer(struct process *process, const struct registers *frame,
                            struct registers *caller)
{
    uint64_t pointer = frame->values[arch.fp];
    struct frame_record record;
    if (!registers_has(frame, (uint64_t)arch.fp) || pointer % sizeof pointer ||
        !on_same_stack(process, frame->values[arch.sp], pointer) ||
        !page_cache_read(process->memory, pointer, &record, sizeof record) ||
        !can_return_to(process, arch.strip_signature(record.return_address)))
        return false;

    caller->known = caller->assumed = 0;
    registers_set(caller, arch.pc, record.return_address);
    registers_set(caller, arch.sp, pointer + sizeof record);
    registers_set(caller, arch.fp, record.frame_pointer);
    return true;
}

static bool leave_by(struct process *process, struct frame_exit exit, struct registers *caller)
{
    uint64_t address;
    if (!page_cache_read_word(process->memory, exit.return_slot, &address))
        return false;
    caller->known = caller->assumed = 0;
    for (int number = 0; number < EFFECT_REGISTERS; number++) {
        if (exit.values[number] && number != arch.sp && number != arch.fp)
            registers_assume(caller, number, exit.values[number]);
    }
    registers_set(caller, arch.pc, address);
    registers_set(caller, arch.sp, exit.return_slot + sizeof address);
    if (exit.frame_pointer)
        registers_set(caller, arch.fp, exit.frame_pointer);
    return true;
}

/* Finds the nearest return address on the stack of which the code says `wanted`. */
static bool scan(struct process *process, const struct registers *frame, enum code_verdict wanted,
                 struct registers *caller)
{
    uint64_t start = frame->values[arch.sp];
    uint64_t word;
    int candidates = 0;
    for (uint64_t at = start; at - start < SCAN_WORDS_MAX * sizeof word; at += sizeof word) {
        if (!on_same_stack(process, start, at) || candidates == CANDIDATES_MAX)
            break;
        /* After an overflow, the first words are in the guard. */
        if (!page_cache_read_word(process->memory, at, &word) ||
            !guess_is_return_address(process, arch.strip_signature(word)))
            continue;
        candidates++;
        struct frame_exit exit = {at};
        if (code_walk_from_call(process, frame, word, &exit) == wanted)
            return leave_by(process, exit, caller);
    }
    return false;
}

bool guess_by_code(struct process *process, const struct registers *frame, bool is_in_call,
                   struct registers *caller)
{
    struct frame_exit exit;
    if (code_walk_to_return(process, frame, is_in_call, &exit) == CODE_CONFIRMS)
        return leave_by(process, exit, caller);
    /* The frames of generated code are full of stale return addresses. */
    return process_image_at(process, frame->values[arch.pc] - is_in_call) &&
           scan(process, frame, CODE_CONFIRMS, caller);
}

void guess_sp_before_adapter(struct process *process, struct registers *frame)
{
    uint64_t sp = frame->values[arch.sp], own_sp;
    uint64_t slot = sp - sizeof(struct frame_record) - sizeof own_sp;
    if (!page_cache_read_word(process->memory, slot, &own_sp) || own_sp <= sp ||
        own_sp - sp > ADAPTER_SIZE_MAX)
        return;
    frame->values[arch.sp] = own_sp;
    if (code_walk_to_return(process, frame, true, &(struct frame_exit){0}) != CODE_CONFIRMS)
        frame->values[arch.sp] = sp;
}

bool guess_by_scan(struct process *process, const struct registers *frame, struct registers *caller)
{
    return scan(process, frame, CODE_CANNOT_TELL, caller);
}

/* Whether the frame's pointer leads to a record that could be its own. */
static enum recovery judge_record(struct process *process, const struct registers *frame,
                                  uint64_t entry)
{
    struct registers caller;
    if (!guess_by_frame_pointer(process, frame, &caller))
        return RECOVERY_FAILED;
    uint64_t address = arch.strip_signature(caller.values[arch.pc]);
    if (!guess_is_return_address(process, address))
        return RECOVERY_FAILED;
    if (!arch.code) {
        uint64_t next = caller.values[arch.fp];
        bool is_chained = !next || on_same_stack(process, caller.values[arch.sp], next);
        return is_chained ? RECOVERY_DOUBTFUL : RECOVERY_FAILED;
    }
    uint64_t callee = arch.code->callee(process->memory, address);
    struct frame_exit exit = {caller.values[arch.sp] - sizeof address};
    if (callee &&
        (callee == entry || code_walk_from_call(process, frame, address, &exit) == CODE_CONFIRMS))
        return RECOVERY_LIKELY;
    return callee ? RECOVERY_FAILED : RECOVERY_DOUBTFUL;
}

enum recovery guess_frame_pointer(struct process *process, struct registers *frame, uint64_t entry)
{
    struct registers tried = *frame;
    struct registers caller;
    registers_set(&tried, arch.fp, code_walk_frame_pointer(process, frame, entry));
    if (guess_by_frame_pointer(process, &tried, &caller)) {
        *frame = tried;
        return RECOVERY_CERTAIN;
    }
    /* A frame of varying size. Its unused parts may hold the records of earlier calls. */
    enum recovery best = RECOVERY_FAILED;
    uint64_t sp = frame->values[arch.sp];
    for (uint64_t *at = &tried.values[arch.fp], offset = 0;
         offset < FRAME_SIZE_MAX && best != RECOVERY_LIKELY &&
         on_same_stack(process, sp, sp + offset);
         offset += sizeof *at) {
        *at = roundup(sp, sizeof *at) + offset;
        enum recovery recovery = judge_record(process, &tried, entry);
        if (recovery > best) {
            best = recovery;
            *frame = tried;
        }
    }
    return best;
}
