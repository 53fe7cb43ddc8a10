#include "backtracer/symbols/pool/symbolizer.h"

#include <poll.h>
#include <sched.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/symbols/calls/stack_links.h"
#include "backtracer/symbols/pool/worker.h"

enum {
    WORKERS_MAX = 16,
    /* When this much of the time has gone, images that are still queued get their names. */
    HURRY_PERCENT = 50,
    /* Frames for inlined calls: so many in any case, and more as the memory budget allows. */
    INLINED_FRAMES_MIN = 1 << 14,
    INLINED_FRAMES_MAX = 1 << 23,
    /* Of questions to workers. Each lets a chain of tail calls cross to another image. */
    FOLLOW_UPS_MAX = 4,
};

enum task_state {
    TASK_QUEUED,
    TASK_RUNNING,
    TASK_DONE
};

/* The sites of one image. */
struct task {
    struct report_image *image;
    struct results_recipient recipient; /* its sites are in the order of `addresses` */
    uint64_t *addresses;
    enum task_state state;
    struct worker worker;
    bool is_hurried;       /* this run is for names only, and the task then queues again */
    bool needs_all_memory; /* a share was too little, so it runs again, alone */
    bool is_follow_up;     /* its sites are done, and it runs again for the nodes that are wanted */
};

struct symbolizer {
    struct report *report;
    struct symbol_settings settings;
    struct deadline hurry;
    struct task *tasks; /* by image index */
    size_t task_count;
    struct task **queue; /* the tasks that have sites, the most urgent first */
    size_t queue_length;
    size_t running;
    size_t slots;          /* how many may run at once; a hurried task may take one more */
    uint64_t memory_share; /* of each */
    size_t inlined_frames_left;
    struct stack_links links;
    struct arena arena;
};

static struct task *task_of(const struct symbolizer *symbolizer, const struct site *site)
{
    bool has_task = site->image && site->image->index < symbolizer->task_count;
    return has_task ? &symbolizer->tasks[site->image->index] : NULL;
}

static void enqueue(struct symbolizer *symbolizer, const struct site *site)
{
    struct task *task = task_of(symbolizer, site);
    if (task && !task->image) {
        task->image = site->image;
        symbolizer->queue[symbolizer->queue_length++] = task;
    }
}

static int compare_sites(const void *a, const void *b)
{
    const struct site *const *first = a, *const *second = b;
    int order = COMPARE((*first)->image->index, (*second)->image->index);
    return order ? order : COMPARE(site_lookup_offset(*first), site_lookup_offset(*second));
}

/* Each task gets a run of one sorted array. */
static void distribute_sites(struct symbolizer *symbolizer)
{
    struct report *report = symbolizer->report;
    struct site **sites = arena_alloc(&symbolizer->arena, report->site_count * sizeof *sites);
    size_t count = 0;
    for (size_t i = 0; i < report->site_count; i++) {
        if (report->sites[i]->image)
            sites[count++] = report->sites[i];
    }
    qsort(sites, count, sizeof *sites, compare_sites);

    uint64_t *addresses = arena_alloc(&symbolizer->arena, count * sizeof *addresses);
    for (size_t i = 0; i < count; i++) {
        struct task *task = &symbolizer->tasks[sites[i]->image->index];
        if (!task->addresses) {
            task->addresses = &addresses[i];
            task->recipient = (struct results_recipient){
                .report = report, .sites = &sites[i], .image_path = sites[i]->image->path};
            symbolizer->links.images[sites[i]->image->index] = (struct image_calls){
                sites[i]->image, sites[i]->address - sites[i]->offset, &task->recipient.nodes};
        }
        addresses[i] = site_lookup_offset(sites[i]);
        task->recipient.site_count++;
        enqueue(symbolizer, sites[i]);
    }
}

static size_t usable_cpus(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (size_t)CPU_COUNT(&cpus) : WORKERS_MAX;
}

static void plan(struct symbolizer *symbolizer)
{
    struct report *report = symbolizer->report;
    size_t count = report->image_count;
    symbolizer->tasks = arena_alloc(&symbolizer->arena, count * sizeof *symbolizer->tasks);
    symbolizer->queue = arena_alloc(&symbolizer->arena, count * sizeof *symbolizer->queue);
    symbolizer->task_count = count;
    symbolizer->links = (struct stack_links){
        arena_alloc(&symbolizer->arena, count * sizeof(struct image_calls)), count, &report->arena};
    for (size_t i = 0; report->thread_count && i < report->threads[0]->stack.count; i++)
        enqueue(symbolizer, report->threads[0]->stack.frames[i].site);
    distribute_sites(symbolizer);

    size_t cpus = usable_cpus();
    symbolizer->slots = MIN(cpus, WORKERS_MAX);
    size_t sharers = MAX(1, MIN(symbolizer->queue_length, symbolizer->slots + 1));
    uint64_t budget = symbolizer->settings.memory_budget;
    symbolizer->memory_share = budget == UINT64_MAX ? budget : budget / sharers;
}

static void set_state(struct symbolizer *symbolizer, struct task *task, enum task_state state)
{
    symbolizer->running -= task->state == TASK_RUNNING;
    symbolizer->running += state == TASK_RUNNING;
    task->state = state;
}

static void give_up(struct symbolizer *symbolizer, struct task *task, enum note_code code,
                    const char *why)
{
    worker_stop(&task->worker);
    set_state(symbolizer, task, TASK_DONE);
    if (task->is_follow_up)
        return;
    symbolizer->report->notes.incomplete = true;
    notes_add_about(&symbolizer->report->notes, code, task->image->path, "%s may lack %s: %s",
                    task->image->path ? task->image->path : "an image",
                    task->recipient.has_names ? "lines" : "names and lines", why);
}

/* Acts on how far the task's results have got. */
static void follow_progress(struct symbolizer *symbolizer, struct task *task)
{
    enum results_progress progress = task->recipient.progress;
    if (progress <= PROGRESS_NAMED)
        return;

    bool could_have_more = task->worker.pid && !task->needs_all_memory &&
                           symbolizer->memory_share < symbolizer->settings.memory_budget;
    if (progress == PROGRESS_FINISHED) {
        /* The process is reaped later, so that nobody waits for its memory to be torn down. */
        bool wants_more = task->is_hurried && symbolizer->settings.depth == SYMBOLICATE_FULL;
        set_state(symbolizer, task, wants_more ? TASK_QUEUED : TASK_DONE);
    } else if (progress == PROGRESS_CRASHED) {
        give_up(symbolizer, task, NOTE_SYMBOLS_CRASHED, "the reader of its symbols crashed");
    } else if (could_have_more) {
        task->needs_all_memory = true;
        set_state(symbolizer, task, TASK_QUEUED);
    } else {
        give_up(symbolizer, task, NOTE_SYMBOLS_MEMORY, "reading them would pass the memory limit");
    }
}

static struct image_lookup lookup_for(const struct symbolizer *symbolizer, const struct task *task)
{
    return (struct image_lookup){
        .image = *task->image,
        .addresses = {task->addresses, task->is_follow_up ? 0 : task->recipient.site_count},
        .asked = task->recipient.nodes,
        .settings = &symbolizer->settings,
        .download_deadline = symbolizer->hurry,
        .results.fd = -1,
    };
}

/* Symbol tables are simple enough to risk reading here. DWARF is not. */
static void run_in_process(struct symbolizer *symbolizer, struct task *task, int error)
{
    set_state(symbolizer, task, TASK_DONE);
    struct image_lookup lookup = lookup_for(symbolizer, task);
    image_lookup_run(&lookup);
    results_apply(&lookup.results, &task->recipient);
    buffer_deinit(&lookup.results.bytes);
    follow_progress(symbolizer, task);
    if (task->recipient.progress == PROGRESS_FINISHED &&
        symbolizer->settings.depth == SYMBOLICATE_FULL) {
        AUTO_FREE char *why = alloc_format("no process could be started (%s)", strerror(error));
        give_up(symbolizer, task, NOTE_SYMBOLS_NO_WORKER, why);
    }
}

static void start(struct symbolizer *symbolizer, struct task *task, bool is_hurried)
{
    /* What the finished ones used is free only once they are gone. */
    for (size_t i = 0; i < symbolizer->queue_length; i++) {
        if (symbolizer->queue[i]->state != TASK_RUNNING)
            worker_stop(&symbolizer->queue[i]->worker);
    }
    task->is_hurried = is_hurried;
    task->recipient.progress = PROGRESS_NONE;
    struct image_lookup lookup = lookup_for(symbolizer, task);
    lookup.wants_lines = symbolizer->settings.depth == SYMBOLICATE_FULL && !is_hurried;
    uint64_t memory =
        task->needs_all_memory ? symbolizer->settings.memory_budget : symbolizer->memory_share;

    int error = worker_start(&task->worker, &lookup, memory);
    if (!error)
        set_state(symbolizer, task, TASK_RUNNING);
    else if (symbolizer->running == 0) /* or else there may be room when one has ended */
        run_in_process(symbolizer, task, error);
}

static void start_what_fits(struct symbolizer *symbolizer)
{
    bool hurry = deadline_passed(symbolizer->hurry);
    for (size_t i = 0; i < symbolizer->queue_length; i++) {
        struct task *task = symbolizer->queue[i];
        if (task->state == TASK_RUNNING && task->needs_all_memory)
            return;
    }
    for (size_t i = 0; i < symbolizer->queue_length; i++) {
        struct task *task = symbolizer->queue[i];
        if (task->state != TASK_QUEUED || task->needs_all_memory)
            continue;
        if (symbolizer->running < symbolizer->slots)
            start(symbolizer, task, false);
        else if (hurry && !task->recipient.has_names && symbolizer->running == symbolizer->slots)
            start(symbolizer, task, true);
    }
    for (size_t i = 0; i < symbolizer->queue_length && symbolizer->running == 0; i++) {
        if (symbolizer->queue[i]->state == TASK_QUEUED)
            start(symbolizer, symbolizer->queue[i], false);
    }
}

static void receive(struct symbolizer *symbolizer, struct deadline until)
{
    struct pollfd watches[WORKERS_MAX + 1];
    struct task *watched[WORKERS_MAX + 1];
    size_t count = 0;
    for (size_t i = 0; i < symbolizer->queue_length; i++) {
        struct task *task = symbolizer->queue[i];
        if (task->state == TASK_RUNNING) {
            watched[count] = task;
            watches[count++] = (struct pollfd){.fd = task->worker.results.fd, .events = POLLIN};
        }
    }
    if (count == 0 || poll(watches, count, deadline_poll_timeout(until)) <= 0)
        return;
    for (size_t i = 0; i < count; i++) {
        if (watches[i].revents) {
            worker_receive(&watched[i]->worker, &watched[i]->recipient);
            follow_progress(symbolizer, watched[i]);
        }
    }
}

static void wait_for_task(struct symbolizer *symbolizer, const struct task *awaited)
{
    struct deadline deadline = symbolizer->settings.deadline;
    while (awaited->state != TASK_DONE) {
        receive(symbolizer, deadline_passed(symbolizer->hurry) ? deadline : symbolizer->hurry);
        if (!deadline_passed(deadline)) {
            start_what_fits(symbolizer);
            continue;
        }
        for (size_t i = 0; i < symbolizer->queue_length; i++) {
            if (symbolizer->queue[i]->state != TASK_DONE)
                give_up(symbolizer, symbolizer->queue[i], NOTE_SYMBOLS_DEADLINE, "time ran out");
        }
    }
}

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
    symbolizer->report = report;
    symbolizer->settings = *settings;
    symbolizer->hurry = deadline_share(settings->deadline, HURRY_PERCENT);
    symbolizer->inlined_frames_left =
        MIN(INLINED_FRAMES_MIN + settings->memory_budget / 2 / sizeof(struct frame),
            INLINED_FRAMES_MAX);
    if (settings->depth != SYMBOLICATE_OFF)
        plan(symbolizer);
    if (!deadline_passed(settings->deadline))
        start_what_fits(symbolizer);
    return symbolizer;
}

void symbolizer_destroy(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    for (size_t i = 0; i < symbolizer->queue_length; i++)
        worker_stop(&symbolizer->queue[i]->worker);
    stack_links_deinit(&symbolizer->links);
    arena_deinit(&symbolizer->arena);
    free(symbolizer);
}

static bool has_wanted_nodes(const struct task *task)
{
    const struct call_node *node = task->recipient.nodes;
    while (node && !node->is_wanted)
        node = node->next;
    return node;
}

/* False if there was nothing to ask. What gets no answer stays unknown. */
static bool follow_up(struct symbolizer *symbolizer)
{
    bool has_asked = false;
    for (size_t i = 0; i < symbolizer->queue_length; i++) {
        struct task *task = symbolizer->queue[i];
        if (!has_wanted_nodes(task))
            continue;
        has_asked = true;
        wait_for_task(symbolizer, task);
        if (!has_wanted_nodes(task) || task->recipient.progress != PROGRESS_FINISHED ||
            deadline_passed(symbolizer->hurry))
            continue;
        task->is_follow_up = task->recipient.ignores_notes = true;
        set_state(symbolizer, task, TASK_QUEUED);
        start_what_fits(symbolizer);
    }
    for (size_t i = 0; i < symbolizer->queue_length; i++) {
        struct task *task = symbolizer->queue[i];
        if (task->is_follow_up)
            wait_for_task(symbolizer, task);
        for (struct call_node *node = task->recipient.nodes; node; node = node->next)
            node->is_wanted = false;
    }
    return has_asked;
}

static void prepare_links(struct stack *stack, void *argument)
{
    stack_links_prepare(&((struct symbolizer *)argument)->links, stack);
}

/* For one stack, or for all if that is NULL. */
static void gather_links(struct symbolizer *symbolizer, struct stack *stack)
{
    /* These are only parts of stacks. */
    struct report *report = symbolizer->report;
    report->cause.overflow.cycle.is_linked = true;
    for (size_t i = 0; i < report->thread_count; i++)
        report->threads[i]->origin.is_linked = true;

    int round = 0;
    do {
        if (stack)
            prepare_links(stack, symbolizer);
        else
            report_visit_stacks(report, prepare_links, symbolizer);
    } while (round++ < FOLLOW_UPS_MAX && follow_up(symbolizer));
}

static void expand(struct stack *stack, void *argument)
{
    struct symbolizer *symbolizer = argument;
    stack_links_apply(&symbolizer->links, stack, &symbolizer->inlined_frames_left);
    if (stack_expand(stack, &symbolizer->inlined_frames_left))
        return;
    symbolizer->report->notes.incomplete = true;
    notes_add(&symbolizer->report->notes, NOTE_MEMORY,
              "the inlined calls of some frames are left out, for lack of memory");
}

void symbolizer_wait_for(struct symbolizer *symbolizer, struct stack *stack)
{
    for (size_t i = 0; i < stack->count; i++) {
        const struct task *task = task_of(symbolizer, stack->frames[i].site);
        if (task && task->image)
            wait_for_task(symbolizer, task);
    }
    gather_links(symbolizer, stack);
    expand(stack, symbolizer);
    /* The first thread goes out early, with as much as is known by then of where it started. */
    if (symbolizer->report->thread_count)
        expand(&symbolizer->report->threads[0]->origin, symbolizer);
}

void symbolizer_wait_for_all(struct symbolizer *symbolizer)
{
    for (size_t i = 0; i < symbolizer->queue_length; i++)
        wait_for_task(symbolizer, symbolizer->queue[i]);
    gather_links(symbolizer, NULL);
    report_visit_stacks(symbolizer->report, expand, symbolizer);
}
