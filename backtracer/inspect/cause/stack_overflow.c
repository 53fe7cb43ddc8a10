/* A fault beside the stack pointer, just below the stack that the thread's callers are on. */
#include <string.h>
#include <unistd.h>

#include "backtracer/arch/arch.h"
#include "backtracer/base/units.h"
#include "backtracer/inspect/cause/evidence.h"
#include "backtracer/inspect/disclosure.h"
#include "backtracer/report/recursion.h"
#include "backtracer/target/memory/tls.h"

enum {
    PROBE_REACH = 128 * 1024, /* how far below its stack pointer a function may touch */
    CALLERS_TRIED = 4,
    LEAF_FRAMES_MAX = 64, /* between the fault and the recursion, a signal handler's included */
    TURNS_MIN = 3,
};

/* The stack pointer of the first frame that is above the fault, in memory that exists. Or 0. */
static uint64_t find_sound_frame(const struct evidence *evidence)
{
    const struct machine_stack *stack = &evidence->inspection->snapshot->selected[0].stack;
    for (size_t i = 0, tried = 0; i < stack->count && tried < CALLERS_TRIED; i++) {
        uint64_t sp = machine_stack_registers(stack, i).values[arch.sp];
        /* The frames of a handler that went on to abort come before the one that faulted. */
        tried += tried || sp == evidence->registers->values[arch.sp];
        uint64_t word;
        if (tried && sp > evidence->signal->address &&
            page_cache_read_word(evidence->process->memory, sp, &word))
            return sp;
    }
    /* With no way to unwind, a stack pointer in the page below a stack still shows whose it is. */
    uint64_t above = roundup(evidence->signal->address + 1, (uint64_t)getpagesize());
    const struct mapping *mapping = memory_map_find(&evidence->process->map, above);
    return mapping && mapping->writable ? above : 0;
}

/* The recursion that fills at least half of the stack, if there is one. */
static void find_cycle(struct stack_overflow *overflow, const struct stack *stack)
{
    for (size_t first = 0; first < stack->count && stack->frames[first].index < LEAF_FRAMES_MAX;
         first++) {
        struct recursion recursion = recursion_at(stack, first);
        const struct frame *turn = &stack->frames[first];
        if (recursion.repeats < TURNS_MIN ||
            (turn[recursion.period].index - turn->index) * recursion.repeats <
                stack_machine_count(stack) / 2)
            continue;
        overflow->turns = (int64_t)recursion.repeats;
        for (size_t i = 0; i < recursion.period; i++)
            *stack_push(&overflow->cycle, turn[i].site, turn[i].trust) = turn[i];
        return;
    }
}

/* A fiber's stack, or one that the program gave a thread, may be a small part of its mapping. */
static bool is_all_stack(const struct evidence *evidence, const struct mapping *mapping)
{
    const struct thread *thread = evidence->inspection->snapshot->selected[0].thread;
    uint64_t pointer = thread->thread_pointer;
    /* Any other thread has its own variables at the top of its stack. */
    if (thread->tid == evidence->report->pid || pointer < mapping->start || pointer >= mapping->end)
        return strcmp(mapping->path, "[stack]") == 0;
    struct span storage = tls_static_span(evidence->process->memory, pointer);
    return storage.address + storage.size + 2 * (uint64_t)getpagesize() > mapping->end;
}

void conclude_stack_overflow(const struct evidence *evidence, uint64_t stack_size)
{
    struct stack_overflow *overflow = &evidence->report->cause.overflow;
    overflow->tid = evidence->inspection->snapshot->crashed_tid;
    overflow->stack_size = (int64_t)stack_size;
    overflow->is_cut = evidence->frames->is_cut;
    find_cycle(overflow, evidence->stack);
    const char *summary = cause_describe_overflow(overflow, &evidence->report->arena);
    if (overflow->turns)
        evidence_conclude(evidence, CAUSE_STACK_OVERFLOW, "%s", summary);
    else
        evidence_conclude(evidence, CAUSE_STACK_OVERFLOW, "%s in %s%zu frames", summary,
                          overflow->is_cut ? "at least " : "",
                          stack_machine_count(evidence->stack));
}

bool diagnose_stack_overflow(const struct evidence *evidence)
{
    uint64_t address = evidence->signal->address;
    uint64_t sp = evidence->registers->values[arch.sp];
    if (address < PROBE_REACH || address + PROBE_REACH < sp)
        return false;
    uint64_t sound = find_sound_frame(evidence);
    const struct mapping *stack = memory_map_find(&evidence->process->map, sound);
    uint64_t bottom = stack ? stack->start : sound;
    /* A stray pointer can hit the guard of a stack that has room to spare. */
    if (!sound || sp > bottom + PROBE_REACH ||
        (sp > bottom + CACHE_PAGE_SIZE && stack_machine_count(evidence->stack) < LEAF_FRAMES_MAX))
        return false;

    struct stack_overflow *overflow = &evidence->report->cause.overflow;
    overflow->tid = evidence->inspection->snapshot->crashed_tid;
    if (sp + PROBE_REACH < bottom) {
        bool is_told = disclosure_allows_size(evidence->inspection, sound - sp);
        evidence_conclude(evidence, CAUSE_STACK_OVERFLOW,
                          "stack overflow: thread %d needs %s more for one frame", overflow->tid,
                          is_told ? size_text(sound - sp).text : "far");
        return true;
    }
    bool is_measured = stack && !stack->may_hide_guards && is_all_stack(evidence, stack);
    conclude_stack_overflow(evidence, is_measured ? stack->end - stack->start : 0);
    return true;
}
