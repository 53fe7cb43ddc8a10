#include "backtracer/unwind/resume.h"

#include "backtracer/arch/arch.h"
#include "backtracer/unwind/code_walk.h"
#include "backtracer/unwind/guess.h"

enum {
    SCAN_BYTES_MAX = 16 << 20,
    CANDIDATES_MAX = 1024,
    STEPS_MAX = 1 << 16, /* for all of them together */
    /* Hundreds of threads may fail alike. Once failures have cost a whole search, each gets less.
     */
    SHORT_SCAN_BYTES = 64 << 10,
    SHORT_SEARCH_DIVISOR = 32,
    /* Stale frames are the innermost of their chain. */
    LINKS_CHECKED = 8,
};

static uint64_t pc_of(const struct unwind_cursor *cursor)
{
    return cursor->registers.values[arch.pc];
}

static uint64_t return_slot_of(const struct unwind_cursor *caller)
{
    return caller->registers.values[arch.sp] - sizeof(uint64_t);
}

static uint64_t callee_of(const struct resume *resume, const struct unwind_cursor *caller)
{
    return arch.code ? arch.code->callee(resume->process->memory, pc_of(caller)) : 0;
}

bool resume_can_enter(const struct resume *resume, const struct unwind_cursor *frame,
                      const struct unwind_cursor *caller)
{
    uint64_t callee = callee_of(resume, caller);
    return !callee || !memory_cfi_function_start(resume->memory_cfi, callee) ||
           code_walk_jumps_away(resume->process, &frame->registers, pc_of(caller),
                                return_slot_of(caller));
}

/* A stale frame can end at the slot of a live one, whose call then went somewhere else. */
static bool is_refuted(const struct resume *resume, const struct unwind_cursor *frame,
                       const struct unwind_cursor *caller)
{
    if (caller->kind != SITE_RETURN || caller->is_signal_return)
        return false;
    uint64_t callee = callee_of(resume, caller);
    struct frame_exit exit = {return_slot_of(caller)};
    return callee && callee != memory_cfi_function_start(resume->memory_cfi, pc_of(frame) - 1) &&
           code_walk_from_call(resume->process, &frame->registers, pc_of(caller), &exit) ==
               CODE_REFUTES;
}

static bool reaches_end(const struct resume *resume, struct unwind_cursor cursor,
                        size_t *steps_left)
{
    /* Without its thread, nothing passes for the end of a fiber, which may be a neighbour's. */
    cursor.thread = NULL;
    for (size_t link = 0; *steps_left; link++) {
        --*steps_left;
        struct unwind_cursor frame = cursor;
        enum step_result result = resume->step_soundly(resume->unwinder, &cursor);
        if (result != STEP_FOUND_CALLER)
            return result == STEP_OUTERMOST && link;
        if (cursor.may_be_stale || (link < LINKS_CHECKED && is_refuted(resume, &frame, &cursor)))
            return false;
    }
    return false;
}

static size_t allowance(size_t most, size_t wasted)
{
    return wasted < most ? most : most / SHORT_SEARCH_DIVISOR;
}

bool resume_beyond(struct resume *resume, const struct unwind_cursor *frame, uint64_t limit,
                   struct unwind_cursor *caller)
{
    struct process *process = resume->process;
    uint64_t sp = frame->registers.values[arch.sp], word;
    const struct mapping *stack = memory_map_find(&process->map, sp);
    if (stack && !stack->readable) /* after an overflow */
        stack = memory_map_find(&process->map, sp = stack->end);
    /* With a link register, where a return address lies does not tell its caller's sp. */
    if (!stack || arch.guesses_lose_sp)
        return false;
    size_t bytes = resume->wasted_bytes < SCAN_BYTES_MAX ? SCAN_BYTES_MAX : SHORT_SCAN_BYTES;
    size_t steps = allowance(STEPS_MAX, resume->wasted_steps), steps_left = steps;
    size_t candidates = allowance(CANDIDATES_MAX, resume->wasted_candidates);
    size_t candidates_left = candidates;
    uint64_t at = roundup(sp, sizeof word);
    uint64_t end = MIN(MIN(stack->end, limit - sizeof word), sp + bytes);
    for (; at < end && steps_left && candidates_left &&
           page_cache_read_word(process->memory, at, &word);
         at += sizeof word) {
        word = arch.strip_signature(word);
        if (!process_is_executable(process, word - 1) || !process_image_at(process, word - 1) ||
            !arch.follows_call(process->memory, word))
            continue;
        candidates_left--;
        struct unwind_cursor candidate = *frame;
        candidate.registers = (struct registers){0};
        registers_set(&candidate.registers, arch.pc, word);
        registers_set(&candidate.registers, arch.sp, at + sizeof word);
        candidate.kind = SITE_RETURN;
        candidate.trust = TRUST_SCAN;
        candidate.follows_gap = candidate.lacks_frame_pointer = true;
        candidate.may_be_stale = false;
        if (resume_can_enter(resume, frame, &candidate) &&
            reaches_end(resume, candidate, &steps_left)) {
            *caller = candidate;
            return true;
        }
    }
    resume->wasted_bytes += at - sp;
    resume->wasted_candidates += candidates - candidates_left;
    resume->wasted_steps += steps - steps_left;
    return false;
}
