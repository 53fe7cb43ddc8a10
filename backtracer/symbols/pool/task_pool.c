#include "backtracer/symbols/pool/task_pool.h"

#include <poll.h>
#include <sched.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/symbols/pool/lookup_memo.h"

enum {
    WORKERS_MAX = 16,
    /* When this much of the time has gone, images that are still queued get their names. */
    HURRY_PERCENT = 50,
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

static struct task *task_of(const struct task_pool *pool, const struct site *site)
{
    bool has_task = site->image && site->image->index < pool->task_count;
    return has_task ? &pool->tasks[site->image->index] : NULL;
}

static void enqueue(struct task_pool *pool, const struct site *site)
{
    struct task *task = task_of(pool, site);
    if (task && !task->image) {
        task->image = site->image;
        task->recipient.report = pool->report;
        struct question *question = pool->settings.first_site ? NULL : pool->report->cause.question;
        task->recipient.question = question && question->image == site->image ? question : NULL;
        task->recipient.image_path = site->image->path;
        task->recipient.keeps_transcript = pool->settings.memo;
        pool->queue[pool->queue_length++] = task;
    }
}

static int compare_sites(const void *a, const void *b)
{
    const struct site *const *first = a, *const *second = b;
    int order = COMPARE((*first)->image->index, (*second)->image->index);
    return order ? order : COMPARE(site_lookup_offset(*first), site_lookup_offset(*second));
}

/* Each task gets a run of one sorted array. */
static void distribute_sites(struct task_pool *pool)
{
    struct report *report = pool->report;
    struct site **sites = arena_alloc(&pool->arena, report->site_count * sizeof *sites);
    size_t count = 0;
    for (size_t i = pool->settings.first_site; i < report->site_count; i++) {
        if (report->sites[i]->image)
            sites[count++] = report->sites[i];
    }
    qsort(sites, count, sizeof *sites, compare_sites);

    uint64_t *addresses = arena_alloc(&pool->arena, count * sizeof *addresses);
    for (size_t i = 0; i < count; i++) {
        struct task *task = &pool->tasks[sites[i]->image->index];
        if (!task->addresses) {
            task->addresses = &addresses[i];
            task->recipient.sites = &sites[i];
            pool->images[sites[i]->image->index] = (struct image_calls){
                sites[i]->image, sites[i]->address - sites[i]->offset, &task->recipient.nodes};
        }
        addresses[i] = site_lookup_offset(sites[i]);
        task->recipient.site_count++;
        enqueue(pool, sites[i]);
    }
}

static size_t usable_cpus(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (size_t)CPU_COUNT(&cpus) : WORKERS_MAX;
}

static int compare_by_falling_size(const void *a, const void *b)
{
    const struct task *const *first = a, *const *second = b;
    return COMPARE((*second)->image->size, (*first)->image->size);
}

static void plan(struct task_pool *pool)
{
    struct report *report = pool->report;
    size_t count = report->image_count;
    pool->tasks = arena_alloc(&pool->arena, count * sizeof *pool->tasks);
    pool->queue = arena_alloc(&pool->arena, count * sizeof *pool->queue);
    pool->task_count = count;
    pool->images = arena_alloc(&pool->arena, count * sizeof *pool->images);
    bool has_urgent_stack = report->thread_count && !pool->settings.first_site;
    for (size_t i = 0; has_urgent_stack && i < report->threads[0]->stack.count; i++)
        enqueue(pool, report->threads[0]->stack.frames[i].site);
    distribute_sites(pool);

    size_t cpus = usable_cpus();
    pool->slots = MIN(cpus, WORKERS_MAX);
    /* Of those that start together, the last shares our CPU. That should be the quickest. */
    qsort(pool->queue, MIN(pool->queue_length, pool->slots), sizeof *pool->queue,
          compare_by_falling_size);
    size_t sharers = MAX(1, MIN(pool->queue_length, pool->slots + 1));
    uint64_t budget = pool->settings.memory_budget;
    pool->memory_share = budget == UINT64_MAX ? budget : budget / sharers;
}

static void set_state(struct task_pool *pool, struct task *task, enum task_state state)
{
    pool->running -= task->state == TASK_RUNNING;
    pool->running += state == TASK_RUNNING;
    task->state = state;
}

static void give_up(struct task_pool *pool, struct task *task, enum note_code code, const char *why)
{
    worker_stop(&task->worker);
    set_state(pool, task, TASK_DONE);
    if (task->is_follow_up)
        return;
    pool->report->notes.incomplete = true;
    notes_add_about(&pool->report->notes, code, task->image->path, "%s may lack %s: %s",
                    task->image->path ? task->image->path : "an image",
                    task->recipient.has_names ? "lines" : "names and lines", why);
}

/* Acts on how far the task's results have got. */
static void follow_progress(struct task_pool *pool, struct task *task)
{
    enum results_progress progress = task->recipient.progress;
    if (progress <= PROGRESS_NAMED)
        return;

    bool could_have_more = task->worker.pid && !task->needs_all_memory &&
                           pool->memory_share < pool->settings.memory_budget;
    if (progress == PROGRESS_FINISHED) {
        /* The process is reaped later, so that nobody waits for its memory to be torn down. */
        bool wants_more = task->is_hurried && pool->settings.depth == SYMBOLICATE_FULL;
        set_state(pool, task, wants_more ? TASK_QUEUED : TASK_DONE);
    } else if (progress == PROGRESS_CRASHED) {
        give_up(pool, task, NOTE_SYMBOLS_CRASHED, "the reader of its symbols crashed");
    } else if (could_have_more) {
        task->needs_all_memory = true;
        set_state(pool, task, TASK_QUEUED);
    } else {
        give_up(pool, task, NOTE_SYMBOLS_MEMORY, "reading them would pass the memory limit");
    }
}

/* Leaves the task only what the memo does not know. */
static void recall(struct task_pool *pool, struct task *task)
{
    if (lookup_memo_recall(pool->settings.memo, task->image, &task->recipient))
        follow_progress(pool, task);
    for (size_t i = 0; i < task->recipient.site_count; i++)
        task->addresses[i] = site_lookup_offset(task->recipient.sites[i]);
}

static struct image_lookup lookup_for(const struct task_pool *pool, const struct task *task)
{
    return (struct image_lookup){
        .image = *task->image,
        .addresses = {task->addresses, task->is_follow_up ? 0 : task->recipient.site_count},
        .asked = task->recipient.nodes,
        .question = task->is_follow_up ? NULL : task->recipient.question,
        .settings = &pool->settings,
        .download_deadline = pool->hurry,
        .results.fd = -1,
    };
}

/* Symbol tables are simple enough to risk reading here. DWARF is not. */
static void run_in_process(struct task_pool *pool, struct task *task, int error)
{
    set_state(pool, task, TASK_DONE);
    struct image_lookup lookup = lookup_for(pool, task);
    image_lookup_run(&lookup);
    results_apply(&lookup.results, &task->recipient);
    buffer_deinit(&lookup.results.bytes);
    follow_progress(pool, task);
    if (task->recipient.progress == PROGRESS_FINISHED && pool->settings.depth == SYMBOLICATE_FULL) {
        AUTO_FREE char *why = alloc_format("no process could be started (%s)", strerror(error));
        give_up(pool, task, NOTE_SYMBOLS_NO_WORKER, why);
    }
}

static void await_leaving(struct task_pool *pool)
{
    worker_stop(&pool->leaving[0]);
    worker_stop(&pool->leaving[1]);
}

/* What the finished ones used is free only once they are gone. With no limit, that can wait. */
static void dismiss_finished(struct task_pool *pool)
{
    for (size_t i = 0; i < pool->queue_length; i++) {
        struct task *task = pool->queue[i];
        if (task->state == TASK_RUNNING || !task->worker.pid)
            continue;
        worker_stop(&pool->leaving[1]);
        pool->leaving[1] = pool->leaving[0];
        pool->leaving[0] = task->worker;
        task->worker = (struct worker){0};
    }
    if (pool->settings.memory_budget != UINT64_MAX)
        await_leaving(pool);
}

static void start(struct task_pool *pool, struct task *task, bool is_hurried)
{
    dismiss_finished(pool);
    task->is_hurried = is_hurried;
    task->recipient.progress = PROGRESS_NONE;
    buffer_truncate(&task->recipient.transcript, 0);
    struct image_lookup lookup = lookup_for(pool, task);
    lookup.wants_lines = pool->settings.depth == SYMBOLICATE_FULL && !is_hurried;
    uint64_t memory = task->needs_all_memory ? pool->settings.memory_budget : pool->memory_share;

    int error = worker_start(&task->worker, &lookup, memory);
    if (error && pool->leaving[0].pid) {
        await_leaving(pool);
        error = worker_start(&task->worker, &lookup, memory);
    }
    if (!error)
        set_state(pool, task, TASK_RUNNING);
    else if (pool->running == 0) /* or else there may be room when one has ended */
        run_in_process(pool, task, error);
}

static void start_what_fits(struct task_pool *pool)
{
    bool hurry = deadline_passed(pool->hurry);
    for (size_t i = 0; i < pool->queue_length; i++) {
        struct task *task = pool->queue[i];
        if (task->state == TASK_RUNNING && task->needs_all_memory)
            return;
    }
    for (size_t i = 0; i < pool->queue_length; i++) {
        struct task *task = pool->queue[i];
        if (task->state != TASK_QUEUED || task->needs_all_memory)
            continue;
        if (pool->running < pool->slots)
            start(pool, task, false);
        else if (hurry && !task->recipient.has_names && pool->running == pool->slots)
            start(pool, task, true);
    }
    for (size_t i = 0; i < pool->queue_length && pool->running == 0; i++) {
        if (pool->queue[i]->state == TASK_QUEUED)
            start(pool, pool->queue[i], false);
    }
}

static void receive(struct task_pool *pool, struct deadline until)
{
    struct pollfd watches[WORKERS_MAX + 1];
    struct task *watched[WORKERS_MAX + 1];
    size_t count = 0;
    for (size_t i = 0; i < pool->queue_length; i++) {
        struct task *task = pool->queue[i];
        if (task->state == TASK_RUNNING) {
            watched[count] = task;
            watches[count++] = (struct pollfd){.fd = task->worker.results.fd, .events = POLLIN};
        }
    }
    if (count == 0 || poll(watches, count, deadline_poll_timeout(until)) <= 0)
        return;
    for (size_t i = 0; i < count; i++) {
        struct task *task = watched[i];
        if (!watches[i].revents)
            continue;
        worker_receive(&task->worker, &task->recipient);
        follow_progress(pool, task);
        if (pool->settings.memo && task->state == TASK_DONE && !task->is_hurried)
            lookup_memo_keep(pool->settings.memo, task->image, &task->recipient,
                             task->is_follow_up);
    }
}

static void wait_for_task(struct task_pool *pool, const struct task *awaited)
{
    struct deadline deadline = pool->settings.deadline;
    while (awaited->state != TASK_DONE) {
        receive(pool, deadline_passed(pool->hurry) ? deadline : pool->hurry);
        if (!deadline_passed(deadline)) {
            start_what_fits(pool);
            continue;
        }
        for (size_t i = 0; i < pool->queue_length; i++) {
            if (pool->queue[i]->state != TASK_DONE)
                give_up(pool, pool->queue[i], NOTE_SYMBOLS_DEADLINE, "time ran out");
        }
    }
}

static bool has_wanted_nodes(const struct task *task)
{
    const struct call_node *node = task->recipient.nodes;
    while (node && !node->is_wanted)
        node = node->next;
    return node;
}

bool task_pool_follow_up(struct task_pool *pool)
{
    bool has_asked = false;
    for (size_t i = 0; i < pool->queue_length; i++) {
        struct task *task = pool->queue[i];
        if (!has_wanted_nodes(task))
            continue;
        has_asked = true;
        wait_for_task(pool, task);
        if (pool->settings.memo && task->recipient.progress == PROGRESS_FINISHED)
            lookup_memo_recall_nodes(pool->settings.memo, task->image, &task->recipient);
        if (!has_wanted_nodes(task) || task->recipient.progress != PROGRESS_FINISHED ||
            deadline_passed(pool->hurry))
            continue;
        task->is_follow_up = task->recipient.ignores_notes = true;
        set_state(pool, task, TASK_QUEUED);
        start_what_fits(pool);
    }
    for (size_t i = 0; i < pool->queue_length; i++) {
        struct task *task = pool->queue[i];
        if (task->is_follow_up)
            wait_for_task(pool, task);
        for (struct call_node *node = task->recipient.nodes; node; node = node->next)
            node->is_wanted = false;
    }
    return has_asked;
}

void task_pool_init(struct task_pool *pool, struct report *report,
                    const struct symbol_settings *settings)
{
    *pool =
        (struct task_pool){report, *settings, deadline_share(settings->deadline, HURRY_PERCENT)};
    if (settings->depth != SYMBOLICATE_OFF)
        plan(pool);
    for (size_t i = 0; settings->memo && i < pool->queue_length; i++)
        recall(pool, pool->queue[i]);
    if (!deadline_passed(settings->deadline))
        start_what_fits(pool);
}

void task_pool_deinit(struct task_pool *pool)
{
    await_leaving(pool);
    for (size_t i = 0; i < pool->queue_length; i++) {
        worker_stop(&pool->queue[i]->worker);
        buffer_deinit(&pool->queue[i]->recipient.transcript);
    }
    arena_deinit(&pool->arena);
}

void task_pool_wait_for(struct task_pool *pool, const struct stack *stack)
{
    for (size_t i = 0; i < stack->count; i++) {
        const struct task *task = task_of(pool, stack->frames[i].site);
        if (task && task->image)
            wait_for_task(pool, task);
    }
}

void task_pool_wait_for_all(struct task_pool *pool)
{
    for (size_t i = 0; i < pool->queue_length; i++)
        wait_for_task(pool, pool->queue[i]);
}
