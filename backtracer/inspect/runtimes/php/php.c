#include "backtracer/inspect/runtimes/php/php.h"

#include <stdio.h>
#include <string.h>

#include "backtracer/inspect/runtimes/php/evaluators.h"

static bool read_text(struct page_cache *memory, uint64_t pointer, char *into, size_t capacity)
{
    return page_cache_read_word(memory, pointer, &pointer) &&
           page_cache_read_string(memory, pointer, into, capacity);
}

/* The first module is the engine itself. Before it is registered, no script can run. */
static const struct php_layout *find_layout(struct script_reading *reading)
{
    struct page_cache *memory = reading->inspection->process->memory;
    uint64_t registry = script_export(reading, "module_registry"), buckets, module;
    char build_id[64], version[16], words[64];
    if (!registry || !page_cache_read_word(memory, registry + PHP_TABLE_BUCKETS, &buckets) ||
        !page_cache_read_word(memory, buckets, &module) ||
        !read_text(memory, module + PHP_MODULE_BUILD_ID, build_id, sizeof build_id) ||
        !read_text(memory, module + PHP_MODULE_VERSION, version, sizeof version) ||
        strncmp(build_id, "API", strlen("API")) != 0)
        return NULL;
    const struct php_layout *layout = php_layout_for(build_id);
    if (!layout) {
        snprintf(words, sizeof words, "%sPHP %.*s%s", strstr(build_id, ",TS") ? "thread-safe " : "",
                 (int)strspn(version, "0123456789."), version,
                 strstr(build_id, ",debug") ? " (a debug build)" : "");
        script_note_unknown(reading, words);
    }
    return layout;
}

/* There is one engine, so only one thread has calls. SIZE_MAX if it is not among the selected. */
static size_t find_thread(const struct script_reading *reading, struct php_evaluators *evaluators,
                          struct php_calls *calls)
{
    const struct snapshot *snapshot = reading->inspection->snapshot;
    size_t main_thread = SIZE_MAX;
    for (size_t i = 0; i < snapshot->selected_count && !deadline_passed(snapshot->deadline); i++) {
        evaluators->stack = &snapshot->selected[i].stack;
        if (php_evaluators_pair(evaluators, calls))
            return i;
        if (snapshot->selected[i].thread->tid == snapshot->process.target->pid)
            main_thread = i;
    }
    for (size_t i = 0; i < calls->count; i++)
        calls->all[i].frame.machine = SCRIPT_UNPAIRED;
    /* A program that embeds PHP may run it on any thread. */
    return reading->image->is_program ? main_thread : SIZE_MAX;
}

void php_read(struct script_reading *reading)
{
    struct inspection *inspection = reading->inspection;
    struct page_cache *memory = inspection->process->memory;
    CLEANUP(php_engine_deinit)
    struct php_engine engine = {memory, &inspection->report->arena, find_layout(reading),
                                script_export(reading, "executor_globals"),
                                .pass_function = script_export(reading, "zend_pass_function")};
    if (!engine.layout || !engine.globals ||
        !page_cache_read_word(memory, script_export(reading, "zend_ce_generator"),
                              &engine.generator_class))
        return;
    CLEANUP(php_calls_deinit) struct php_calls calls = {0};
    php_calls_read(&calls, &engine, inspection->snapshot->deadline);

    CLEANUP(php_evaluators_deinit)
    struct php_evaluators evaluators = {inspection->process, NULL,
                                        memory_cfi_create(inspection->process),
                                        script_export(reading, "execute_ex")};
    size_t thread = find_thread(reading, &evaluators, &calls);
    if (thread == SIZE_MAX)
        return;
    struct php_call *top = calls.all;
    if (calls.count && top->frame.machine != SCRIPT_UNPAIRED && top->function->file &&
        !top->frame.line)
        top->frame.line = php_evaluators_line(&evaluators, &engine, top);
    for (size_t i = 0; i < calls.count; i++) {
        if (!script_add_frame(reading, thread, calls.all[i].frame))
            return;
    }
    if (calls.why_cut)
        script_note_partial(reading, thread, calls.why_cut);
}
