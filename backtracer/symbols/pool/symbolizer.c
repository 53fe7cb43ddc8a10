#include "backtracer/symbols/pool/symbolizer.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/symbols/pool/task_pool.h"

enum {
    /* Frames for inlined calls: so many in any case, and more as the memory budget allows. */
    INLINED_FRAMES_MIN = 1 << 14,
    INLINED_FRAMES_MAX = 1 << 23,
    /* Of questions to workers. Each lets a chain of tail calls cross to another image. */
    FOLLOW_UPS_MAX = 4,
};

struct symbolizer {
    struct task_pool pool;
    struct stack_links links;
    size_t inlined_frames_left;
};

struct symbol_settings symbol_settings_for(const struct options *options, struct deadline deadline)
{
    return (struct symbol_settings){
        .depth = (enum option_symbolicate)options->symbolicate,
        .demangle = options->demangle,
        .debug_directories = options->debug_dir,
        .debuginfod = options->debuginfod,
        .cache = strcmp(options->cache, "no") == 0 ? NULL : options->cache,
        .memory_budget = UINT64_MAX,
        .deadline = deadline,
    };
}

struct symbolizer *symbolizer_create(struct report *report, const struct symbol_settings *settings)
{
    struct symbolizer *symbolizer = alloc_zeroed(1, sizeof *symbolizer);
    struct task_pool *pool = &symbolizer->pool;
    task_pool_init(pool, report, settings);
    symbolizer->links = (struct stack_links){pool->images, pool->task_count, &report->arena};
    symbolizer->inlined_frames_left =
        MIN(INLINED_FRAMES_MIN + settings->memory_budget / 2 / sizeof(struct frame),
            INLINED_FRAMES_MAX);
    return symbolizer;
}

void symbolizer_destroy(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    task_pool_deinit(&symbolizer->pool);
    stack_links_deinit(&symbolizer->links);
    free(symbolizer);
}

static void prepare_links(struct stack *stack, void *argument)
{
    stack_links_prepare(&((struct symbolizer *)argument)->links, stack);
}

/* For one stack, or for all if that is NULL. */
static void gather_links(struct symbolizer *symbolizer, struct stack *stack)
{
    /* These are only parts of stacks. */
    struct report *report = symbolizer->pool.report;
    report->cause.overflow.cycle.is_linked = true;
    for (size_t i = 0; i < report->thread_count; i++)
        report->threads[i]->origin.is_linked = true;

    int round = 0;
    do {
        if (stack)
            prepare_links(stack, symbolizer);
        else
            report_visit_stacks(report, prepare_links, symbolizer);
    } while (round++ < FOLLOW_UPS_MAX && task_pool_follow_up(&symbolizer->pool));
}

static void expand(struct stack *stack, void *argument)
{
    struct symbolizer *symbolizer = argument;
    stack_links_apply(&symbolizer->links, stack, &symbolizer->inlined_frames_left);
    if (stack_expand(stack, &symbolizer->inlined_frames_left))
        return;
    symbolizer->pool.report->notes.incomplete = true;
    notes_add(&symbolizer->pool.report->notes, NOTE_MEMORY,
              "the inlined calls of some frames are left out, for lack of memory");
}

void symbolizer_wait_for(struct symbolizer *symbolizer, struct stack *stack)
{
    task_pool_wait_for(&symbolizer->pool, stack);
    gather_links(symbolizer, stack);
    expand(stack, symbolizer);
    /* The first thread goes out early, with as much as is known by then of where it started. */
    if (symbolizer->pool.report->thread_count)
        expand(&symbolizer->pool.report->threads[0]->origin, symbolizer);
}

void symbolizer_wait_for_all(struct symbolizer *symbolizer)
{
    task_pool_wait_for_all(&symbolizer->pool);
    gather_links(symbolizer, NULL);
    report_visit_stacks(symbolizer->pool.report, expand, symbolizer);
}
