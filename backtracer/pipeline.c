#include "backtracer/pipeline.h"

#include "backtracer/inspect/debug_frames.h"
#include "backtracer/inspect/heap/residence.h"
#include "backtracer/inspect/heap/sites/sites.h"
#include "backtracer/inspect/heap/types/types.h"
#include "backtracer/inspect/variables/passes.h"
#include "backtracer/report/fingerprint.h"
#include "backtracer/symbols/pool/symbolizer.h"
#include "protocol/option_parser.h"

enum {
    /* Each may use this much of the time that is left when it starts. */
    SNAPSHOT_PERCENT = 60,
    SYMBOLS_PERCENT = 80,
    VARIABLES_PERCENT = 50,
    TYPES_PERCENT = 40,
    CACHE_DIVISOR = 8, /* of the memory budget */
};

enum {
    CRASH = 1 << EVENT_CRASH,
    STALL = 1 << EVENT_STALL,
    HEAP = 1 << EVENT_HEAP,
    ADDRESSES = 1 << EVENT_ADDRESSES,
    JOURNAL = 1 << EVENT_JOURNAL,
    LIVE = STALL | 1 << EVENT_DUMP,
    /* A crash by SIGKILL. Others may be waiting for its memory, so it is let go as a live one is.
     */
    KILLED = 4 << EVENT_UNKNOWN,
    STOPPED = CRASH | KILLED | LIVE | HEAP,
    TARGET = STOPPED | ADDRESSES | JOURNAL,
    STORED = 2 << EVENT_UNKNOWN, /* a report that was read back, and has no target */
};

enum need {
    PROCESS = 1 << 0,
    MEMORY = PROCESS | 1 << 1, /* without the cache and the map, the pass is left out */
    NAMES_BEGUN = 1 << 2,      /* the workers that look them up run alongside */
    FIRST_NAMES = NAMES_BEGUN | 1 << 3,
    ALL_NAMES = NAMES_BEGUN | 1 << 4,
};

static void set_budgets(struct pipeline *pipeline)
{
    pipeline->memory = memory_budget_for(pipeline->options.max_memory);
    if (pipeline->report.kind != REPORT_CRASH)
        memory_budget_enforce(pipeline->memory);
    uint64_t left = memory_budget_left(pipeline->memory, 0);
    pipeline->target->cache_limit = MAX(1, left / CACHE_DIVISOR);
    pipeline->snapshot.memory_left = left / 2; /* the rest is for symbols */
}

static void compute_fingerprint(struct pipeline *pipeline)
{
    fingerprint_compute(&pipeline->report);
}

static void read_variables(struct pipeline *pipeline)
{
    if (pipeline->needs.variables == VARIABLES_NO)
        return;
    /* After a crash, names come first, and their workers have the memory until they end. */
    if (pipeline->symbolizer)
        symbolizer_wait_for_all(pipeline->symbolizer);
    variables_inspect(&pipeline->inspection, deadline_share(pipeline->deadline, VARIABLES_PERCENT),
                      memory_budget_left(pipeline->memory, pipeline->snapshot.rendered_size));
}

static void offer_opening(struct pipeline *pipeline)
{
    if (pipeline->take_opening)
        pipeline->take_opening(pipeline->owner);
}

static void read_heap(struct pipeline *pipeline)
{
    if (pipeline->report.kind != REPORT_CRASH || pipeline->options.heap)
        heap_inspection_read(&pipeline->heap, pipeline->deadline, pipeline->memory);
}

static void account_for_memory(struct pipeline *pipeline)
{
    if (pipeline->heap.was_read)
        pipeline->heap.residence = residence_find(&pipeline->heap);
}

static void begin_names(struct pipeline *pipeline)
{
    pipeline->met |= NAMES_BEGUN;
    if (pipeline->target)
        snapshot_shrink(&pipeline->snapshot); /* or each worker would inherit its caches */
    struct symbol_settings settings = symbol_settings_for(
        &pipeline->options,
        deadline_share(pipeline->deadline, pipeline->target ? SYMBOLS_PERCENT : 100));
    if (pipeline->shows_no_threads && !pipeline->heap.sites)
        settings.depth = SYMBOLICATE_OFF;
    settings.memory_budget = memory_budget_left(pipeline->memory, pipeline->snapshot.rendered_size);
    settings.memo = pipeline->memo;
    settings.first_site = pipeline->sought_sites;
    pipeline->sought_sites = pipeline->report.site_count;
    symbolizer_destroy(pipeline->symbolizer);
    pipeline->symbolizer = NULL;
    pipeline->symbolizer = symbolizer_create(&pipeline->report, &settings);
}

static void list_allocation_sites(struct pipeline *pipeline)
{
    heap_sites_list(&pipeline->heap);
}

/* After a crash, this is a second round. */
static void seek_allocation_sites(struct pipeline *pipeline)
{
    if (pipeline->heap.sites)
        begin_names(pipeline);
}

static void infer_heap_types(struct pipeline *pipeline)
{
    heap_types_infer(&pipeline->heap, deadline_share(pipeline->deadline, TYPES_PERCENT),
                     memory_budget_left(pipeline->memory, pipeline->snapshot.rendered_size));
}

static void group_allocation_sites(struct pipeline *pipeline)
{
    if (pipeline->heap.sites && pipeline->symbolizer)
        symbolizer_wait_for_all(pipeline->symbolizer);
    heap_sites_group(&pipeline->heap);
}

static void analyse_heap(struct pipeline *pipeline)
{
    heap_inspection_analyse(&pipeline->heap);
}

static void remember_stored(struct pipeline *pipeline)
{
    if (!pipeline->memo)
        pipeline->memory = memory_budget_for(pipeline->options.max_memory);
    pipeline->revision = revision_begin(&pipeline->report);
}

static void revise_stored(struct pipeline *pipeline)
{
    revision_finish(&pipeline->revision, &pipeline->report);
}

/* A pass has one of the three functions, by how much it must see, or only waits for its needs. */
static const struct pass {
    const char *activity;
    unsigned events;
    unsigned needs;
    void (*take)(struct snapshot *snapshot);
    void (*inspect)(struct inspection *inspection);
    void (*run)(struct pipeline *pipeline);
    unsigned vital_to; /* the events whose report is nothing without it */
} passes[] = {
    {"reading the memory limit", TARGET, .run = set_budgets},
    {"reading the threads", STOPPED, PROCESS, snapshot_list_stopped},
    {"reading the memory map", TARGET, PROCESS, snapshot_open},
    {"describing the process", TARGET, PROCESS, .inspect = inspect_event},
    {"looking for an earlier signal", CRASH, MEMORY, snapshot_find_first_signal},
    {"looking for a goroutine's crash", CRASH, MEMORY, snapshot_find_go_crash},
    {"examining the signal", CRASH | KILLED, PROCESS, .inspect = inspect_signal},
    {"finding the threads that did not stop", STOPPED, PROCESS, snapshot_list_sleepers},
    {"reading the threads' names", LIVE, MEMORY, .inspect = inspect_script_names},
    {"choosing the threads", STOPPED, PROCESS, snapshot_select},
    {"reading the annotations", STOPPED | JOURNAL, PROCESS, .inspect = inspect_annotations},
    {"unwinding the stacks", STOPPED, MEMORY, snapshot_unwind},
    {"listing the threads", STOPPED, PROCESS, .inspect = inspect_threads},
    {"reading the addresses", ADDRESSES, MEMORY, .inspect = inspect_addresses,
     .vital_to = ADDRESSES},
    {"reading the journals", STOPPED | JOURNAL, MEMORY, .inspect = inspect_journals,
     .vital_to = JOURNAL},
    {"naming generated code", TARGET, MEMORY, .inspect = inspect_generated_code},
    {"reading script frames", STOPPED, MEMORY, .inspect = inspect_scripts},
    {"listing the images", STOPPED, MEMORY, .inspect = inspect_images},
    {"looking for deadlocks", STOPPED, MEMORY, .inspect = inspect_waits},
    {"reading the instruction", CRASH, MEMORY, .inspect = inspect_operand},
    /* A live process is let go before any names are sought. A dead one may as well wait. */
    {.events = CRASH, NAMES_BEGUN},
    {"describing the registers", STOPPED, MEMORY, .inspect = inspect_registers},
    {"finding the cause", CRASH, PROCESS | FIRST_NAMES, .inspect = inspect_cause},
    {"describing the first signal", CRASH, PROCESS, .inspect = inspect_first_signal},
    {"reading the variables", STOPPED & ~HEAP, MEMORY, .run = read_variables},
    {"explaining the kill", KILLED, .inspect = inspect_kill},
    {"reading the memory limit", KILLED, .run = set_budgets},
    {"finding the holders of file locks", LIVE, .inspect = inspect_waits_released},
    {"adding script frames", CRASH | KILLED | STALL, FIRST_NAMES,
     .inspect = inspect_merge_first_scripts},
    {"computing the fingerprint", CRASH | KILLED | STALL, FIRST_NAMES, .run = compute_fingerprint},
    {"writing the report", CRASH, FIRST_NAMES, .run = offer_opening},
    /* The heap needs the memory that the workers have. */
    {.events = CRASH, ALL_NAMES},
    {"reading the heap", CRASH | HEAP, MEMORY, .run = read_heap},
    {"accounting for its memory", CRASH | HEAP, MEMORY, .run = account_for_memory},
    {"listing the allocation sites", CRASH | HEAP, MEMORY, .run = list_allocation_sites},
    {"looking up symbols", CRASH | HEAP, .run = seek_allocation_sites},
    {"inferring the heap's types", CRASH | HEAP, .run = infer_heap_types},
    {"grouping the allocation sites", CRASH | HEAP, .run = group_allocation_sites},
    {"analysing the heap", CRASH | HEAP, .run = analyse_heap, .vital_to = HEAP},
    {"reading the notes", STORED, .run = remember_stored},
    {.events = TARGET | STORED, ALL_NAMES},
    {"describing the waits", LIVE, ALL_NAMES, .inspect = inspect_waits_named},
    {"adding script frames", STOPPED, ALL_NAMES, .inspect = inspect_merge_scripts},
    {"bringing the report up to date", STORED, .run = revise_stored},
};

struct step {
    struct pipeline *pipeline;
    const struct pass *pass;
};

static void run_pass(void *argument)
{
    struct pipeline *pipeline = ((struct step *)argument)->pipeline;
    const struct pass *pass = ((struct step *)argument)->pass;
    if (pass->take)
        pass->take(&pipeline->snapshot);
    else if (pass->inspect)
        pass->inspect(&pipeline->inspection);
    else if (pass->run)
        pass->run(pipeline);
}

static void get_names(void *argument)
{
    struct pipeline *pipeline = ((struct step *)argument)->pipeline;
    const struct pass *pass = ((struct step *)argument)->pass;
    if ((pipeline->met & NAMES_BEGUN) == 0)
        begin_names(pipeline);
    unsigned wanted = pass->needs & ~pipeline->met;
    pipeline->met |= wanted;
    /* No part of a core's report goes out early, so one round of follow-ups serves every stack. */
    if ((wanted & FIRST_NAMES) && pipeline->target && pipeline->target->is_core)
        wanted |= ALL_NAMES;
    /* The opening says where the block was freed and allocated. */
    if ((wanted & FIRST_NAMES) && pipeline->report.cause.misuse.kind)
        wanted |= ALL_NAMES;
    if (pipeline->symbolizer && (wanted & ALL_NAMES))
        symbolizer_wait_for_all(pipeline->symbolizer);
    else if (pipeline->symbolizer && (wanted & FIRST_NAMES) && pipeline->report.thread_count)
        symbolizer_wait_for(pipeline->symbolizer, &pipeline->report.threads[0]->stack);
}

static bool attempt(struct pipeline *pipeline, const struct pass *pass)
{
    struct step step = {pipeline, pass};
    if (pass->needs & NAMES_BEGUN)
        notes_attempt(&pipeline->report.notes, "looking up symbols", get_names, &step);
    return ((pass->needs & MEMORY) != MEMORY || pipeline->snapshot.process.memory) &&
           snapshot_attempt(&pipeline->snapshot, pass->activity, run_pass, &step);
}

const char *pipeline_run(struct pipeline *pipeline)
{
    unsigned event = pipeline->target ? 1U << pipeline->target->event.kind : STORED;
    if (event == CRASH && pipeline->target->event.signal.number == SIGKILL)
        event = KILLED;
    const struct pass *last_with_process = NULL;
    for (const struct pass *pass = passes; pass < passes + COUNT_OF(passes); pass++) {
        if ((pass->events & event) && (pass->needs & PROCESS))
            last_with_process = pass;
    }
    if (!(event & (TARGET | STORED)))
        return "this release does not know that kind of report";

    pipeline->snapshot.deadline = deadline_share(pipeline->deadline, SNAPSHOT_PERCENT);
    for (const struct pass *pass = passes; pass < passes + COUNT_OF(passes); pass++) {
        if ((pass->events & event) && !attempt(pipeline, pass) && (pass->vital_to & event))
            return "there is too little memory to spare for the analysis";
        if (pipeline->inspection.failure)
            return pipeline->inspection.failure;
        if (pass == last_with_process && pipeline->release)
            pipeline->release(pipeline->owner);
    }
    return NULL;
}

void pipeline_init(struct pipeline *pipeline, struct target *target)
{
    struct snapshot *snapshot = &pipeline->snapshot;
    *pipeline = (struct pipeline){
        .target = target,
        .deadline = DEADLINE_NEVER,
        .snapshot = {&pipeline->report.notes, &pipeline->needs, .process.target = target},
        .inspection = {snapshot, &snapshot->process, &pipeline->needs, &pipeline->report},
        .heap.inspection = &pipeline->inspection,
    };
    snapshot->load_debug_frame = debug_frames_load;
    options_init(&pipeline->options);
    if (target && target->event.kind != EVENT_CRASH)
        pipeline->report.kind = target->event.kind == EVENT_STALL ? REPORT_STALL : REPORT_DUMP;
}

void pipeline_ask(struct pipeline *pipeline, const struct dump_request *request,
                  struct heap_listener listener)
{
    pipeline->target->event.kind = request->is_about_heap ? EVENT_HEAP : EVENT_DUMP;
    pipeline->snapshot.selector = *request->thread ? request->thread : NULL;
    pipeline->release = request->holds_process ? NULL : pipeline->release;
    pipeline->shows_no_threads = request->is_about_heap && !request->wants_census;
    pipeline->heap.wants_census = request->wants_census;
    pipeline->heap.listener = listener;
    pipeline->heap.holders_of = request->holders_of;
    pipeline->heap.may_try_again = !request->is_last_try;
}

void pipeline_add_symbols(struct pipeline *pipeline, const struct options *options)
{
    pipeline->options = *options;
    pipeline->deadline = deadline_after(monotonic_ns(), options->deadline_ms);
    if (options->symbolicate != SYMBOLICATE_OFF)
        pipeline_run(pipeline);
}

void pipeline_deinit(struct pipeline *pipeline)
{
    symbolizer_destroy(pipeline->symbolizer);
    heap_typing_destroy(pipeline->heap.typing);
    heap_deinit(&pipeline->heap);
    address_table_deinit(&pipeline->inspection.reported_images);
    snapshot_deinit(&pipeline->snapshot);
    report_deinit(&pipeline->report);
}
