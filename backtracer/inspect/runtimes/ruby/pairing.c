#include "backtracer/inspect/runtimes/ruby/pairing.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/base/alloc.h"
#include "backtracer/unwind/memory_cfi.h"

enum {
    BUILTIN_JUMP_BUFFER_SIZE = 5 * RUBY_WORD,
    TAGS_MAX = 1024, /* no more machine frames than this keep their registers */
};

void ruby_pairing_deinit(struct ruby_pairing *pairing)
{
    if (pairing->cfi)
        memory_cfi_destroy(pairing->cfi);
    address_table_deinit(&pairing->functions);
}

void ruby_runs_deinit(struct ruby_runs *runs)
{
    free(runs->all);
}

static const struct machine_stack *machine_stack_of(const struct ruby *ruby, size_t thread)
{
    return &ruby->reading->inspection->snapshot->selected[thread].stack;
}

bool ruby_runs_on(const struct ruby *ruby, size_t thread, uint64_t ec)
{
    const struct machine_stack *stack = machine_stack_of(ruby, thread);
    uint64_t tag = ruby_word(ruby, ec + RUBY_EC_TAG);
    if (script_frame_holding(ruby->reading, thread, tag) != SCRIPT_UNPAIRED)
        return true;
    const struct mapping *mapping = memory_map_find(&ruby->reading->inspection->process->map, tag);
    const struct thread *own = ruby->reading->inspection->snapshot->selected[thread].thread;
    if (ruby->reading->wants_only_names)
        return mapping && own->registers.values[arch.sp] - mapping->start <= tag - mapping->start;
    for (size_t i = 0; mapping && i < stack->count; i++) {
        uint64_t sp = machine_stack_registers(stack, i).values[arch.sp];
        if (sp >= mapping->start && sp <= tag)
            return true;
    }
    return false;
}

static size_t chain_length(const struct ruby *ruby, uint64_t tag, uint64_t link)
{
    size_t length = 0;
    /* All but those of catch() start with this. */
    for (size_t i = 0; i < TAGS_MAX && ruby_word(ruby, tag + link) > tag; i++) {
        tag = ruby_word(ruby, tag + link);
        length += ruby_word(ruby, tag) == ruby->layout->undefined;
    }
    return length;
}

/* A build uses the compiler's setjmp() or libc's. */
static uint64_t link_offset(const struct ruby *ruby, uint64_t tag)
{
    uint64_t builtin = RUBY_TAG_JUMP_BUFFER + BUILTIN_JUMP_BUFFER_SIZE;
    uint64_t libc = RUBY_TAG_JUMP_BUFFER + sizeof(sigjmp_buf);
    return chain_length(ruby, tag, libc) > chain_length(ruby, tag, builtin) ? libc : builtin;
}

/* Where the function of Ruby's own that has this instruction starts, or 0. */
static uint64_t function_at(struct ruby_pairing *pairing, const struct ruby *ruby, uint64_t address)
{
    if (!image_segment_at(ruby->reading->image, address))
        return 0;
    uint64_t *start = address_table_get(&pairing->functions, address);
    if (start)
        return *start;
    if (!pairing->cfi)
        pairing->cfi = memory_cfi_create(ruby->reading->inspection->process);
    start = arena_alloc(ruby->arena, sizeof *start);
    *start = memory_cfi_function_start(pairing->cfi, address);
    address_table_put(&pairing->functions, address, start);
    return *start;
}

static uint64_t instruction_of(const struct machine_stack *stack, size_t index)
{
    const struct machine_frame *frame = machine_stack_at(stack, index);
    return frame->pc - (frame->kind == SITE_RETURN);
}

/* Looks at the frames from `first` up to the one that holds the tag. */
static struct ruby_run run_under(struct ruby_pairing *pairing, const struct ruby *ruby,
                                 const struct machine_stack *stack, size_t first, size_t holder)
{
    uint64_t interpreter = function_at(pairing, ruby, ruby->instruction);
    struct process *process = ruby->reading->inspection->process;
    for (size_t i = first; i < holder; i++) {
        uint64_t address = instruction_of(stack, i);
        if (interpreter && function_at(pairing, ruby, address) == interpreter)
            return (struct ruby_run){i, holder, true};
        if (!process_image_at(process, address) && process_is_executable(process, address))
            return (struct ruby_run){i, holder, false};
    }
    return (struct ruby_run){holder, holder, false};
}

/* Adds a run for every tag, as far as they have a place. True if all do. */
static bool place_tags(struct ruby_pairing *pairing, const struct ruby *ruby, size_t thread,
                       uint64_t tag, struct ruby_runs *runs)
{
    const struct machine_stack *stack = machine_stack_of(ruby, thread);
    uint64_t link = link_offset(ruby, tag);
    for (size_t first = 0; tag; tag = ruby_word(ruby, tag + link)) {
        size_t holder = script_frame_holding(ruby->reading, thread, tag);
        if (holder == SCRIPT_UNPAIRED || holder + 1 < first || runs->count == TAGS_MAX)
            return false;
        struct ruby_run run = run_under(pairing, ruby, stack, first, holder);
        /* Code in no image may be another JIT's. rb_vm_exec() starts its tag with a result of nil.
         */
        if (ruby_word(ruby, tag + RUBY_TAG_RESULT) != ruby->layout->nil)
            run = (struct ruby_run){holder, holder, false};
        if (run.is_interpreted && !pairing->vm_exec)
            pairing->vm_exec = function_at(pairing, ruby, instruction_of(stack, holder));
        runs->all = alloc_grow(runs->all, &runs->capacity, runs->count + 1, sizeof run);
        runs->all[runs->count++] = run;
        first = holder + 1;
    }
    return true;
}

static void drop_other_tags(struct ruby_pairing *pairing, const struct ruby *ruby,
                            const struct machine_stack *stack, struct ruby_runs *runs)
{
    size_t kept = 0;
    for (size_t i = 0; i < runs->count; i++) {
        const struct ruby_run *run = &runs->all[i];
        uint64_t holder = function_at(pairing, ruby, instruction_of(stack, run->holder));
        if (run->is_interpreted ||
            (pairing->vm_exec ? holder == pairing->vm_exec : run->machine != run->holder))
            runs->all[kept++] = *run;
    }
    runs->count = kept;
}

/* Then its frames cannot have been popped. */
static bool is_in_call(const struct machine_stack *stack, const struct ruby_run *run)
{
    return run->machine != run->holder &&
           machine_stack_at(stack, run->machine)->kind == SITE_RETURN;
}

static void insert_run(struct ruby_runs *runs, size_t index, size_t machine)
{
    runs->all = alloc_grow(runs->all, &runs->capacity, runs->count + 1, sizeof *runs->all);
    memmove(runs->all + index + 1, runs->all + index, (runs->count++ - index) * sizeof *runs->all);
    runs->all[index] = (struct ruby_run){machine, machine, false};
}

/*
 * A run's first control frame is pushed before its tag, and popped before it too. So either list
 * may have one more at its inner end. False for any other difference, or if we cannot tell.
 */
static bool align(const struct machine_stack *machine, const struct ruby_stack *stack,
                  bool is_whole, struct ruby_runs *runs)
{
    bool may_be_entering = stack->count && stack->frames[0].is_running && stack->frames[0].ends_run;
    bool may_be_leaving = runs->count && !is_in_call(machine, &runs->all[0]);
    if (!is_whole)
        return !may_be_entering && !may_be_leaving;
    if (may_be_leaving && runs->count == stack->run_count + 1)
        memmove(runs->all, runs->all + 1, --runs->count * sizeof *runs->all);
    else if (may_be_entering && runs->count + 1 == stack->run_count)
        insert_run(runs, 0, RUBY_NOT_STARTED);
    return runs->count == stack->run_count;
}

void ruby_pair(struct ruby_pairing *pairing, const struct ruby *ruby, size_t thread, uint64_t ec,
               const struct ruby_stack *stack, struct ruby_runs *runs)
{
    const struct machine_stack *machine = machine_stack_of(ruby, thread);
    bool are_all_placed =
        place_tags(pairing, ruby, thread, ruby_word(ruby, ec + RUBY_EC_TAG), runs);
    bool is_whole = are_all_placed && !stack->is_cut;
    size_t outermost = runs->count ? runs->all[runs->count - 1].holder : SCRIPT_UNPAIRED;
    drop_other_tags(pairing, ruby, machine, runs);
    if (!align(machine, stack, is_whole, runs))
        runs->count = 0;
    else if (is_whole) /* for a C method that a thread or an Enumerator's fiber starts with */
        insert_run(runs, runs->count, outermost);
}
