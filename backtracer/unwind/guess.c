#include "backtracer/unwind/guess.h"

#include "backtracer/unwind/arch.h"

/* What a frame pointer points at, on x86-64 and on arm64 alike. */
struct frame_record {
    uint64_t frame_pointer;
    uint64_t return_address;
};

bool guess_is_return_address(struct process *process, uint64_t address)
{
    return process_is_executable(process, address - 1) &&
           (arch.follows_call(process->memory, address) ||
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

enum step_result guess_by_frame_pointer(struct process *process, const struct registers *frame,
                                        struct registers *caller)
{
    uint64_t pointer = frame->values[arch.fp];
    struct frame_record record;
    if (!registers_has(frame, (uint64_t)arch.fp) || pointer % sizeof pointer ||
        !on_same_stack(process, frame->values[arch.sp], pointer) ||
        !page_cache_read(process->memory, pointer, &record, sizeof record) ||
        !process_is_executable(process, record.return_address - 1))
        return STEP_NOT_COVERED;

    caller->known = 0;
    registers_set(caller, arch.pc, record.return_address);
    registers_set(caller, arch.sp, pointer + sizeof record);
    registers_set(caller, arch.fp, record.frame_pointer);
    return STEP_FOUND_CALLER;
}

enum step_result guess_by_scan(struct process *process, const struct registers *frame,
                               struct registers *caller)
{
    uint64_t start = frame->values[arch.sp];
    uint64_t word;
    for (uint64_t at = start; at - start < SCAN_WORDS_MAX * sizeof word; at += sizeof word) {
        if (!on_same_stack(process, start, at) || !page_cache_read_word(process->memory, at, &word))
            break;
        if (!guess_is_return_address(process, word))
            continue;
        /* The frame pointer may have been left alone, and the caller's rules may need it. */
        *caller = *frame;
        caller->known &= REGISTER_BIT(arch.fp);
        registers_set(caller, arch.pc, word);
        registers_set(caller, arch.sp, at + sizeof word);
        return STEP_FOUND_CALLER;
    }
    return STEP_NOT_COVERED;
}
