/* Finds the runtimes that have frames on a stack, and runs their readers. */
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/inspect/runtimes/hotspot/hotspot.h"
#include "backtracer/inspect/runtimes/php/php.h"
#include "backtracer/inspect/runtimes/python/python.h"
#include "backtracer/inspect/runtimes/ruby/ruby.h"
#include "backtracer/inspect/runtimes/v8/v8.h"

static const struct runtime {
    const char *export; /* by which its image is known, whatever that is called */
    enum script_language language;
    void (*read)(struct script_reading *reading);
    const char *word; /* in the name of a file that holds nothing else */
    bool names_threads;
} runtimes[] = {
    {"_PyRuntime", SCRIPT_PYTHON, python_read, "python", true},
    {"PyEval_EvalFrameEx", SCRIPT_PYTHON, python_note_if_old, "python"},
    {"gHotSpotVMStructs", SCRIPT_JAVA, hotspot_read, "jvm", true},
    {"v8dbg_SmiTag", SCRIPT_JAVASCRIPT, v8_read, "node"},
    {"ruby_version", SCRIPT_RUBY, ruby_read, "ruby", true},
    {"execute_ex", SCRIPT_PHP, php_read, "php"},
};

struct attempt {
    const struct runtime *runtime;
    struct script_reading reading;
};

static void read_runtime(void *argument)
{
    struct attempt *attempt = argument;
    attempt->runtime->read(&attempt->reading);
}

/* Such as "ruby3.1", which has only main(). */
static bool is_launcher(const char *path, const struct runtime *runtime)
{
    const char *name = basename(path);
    size_t length = strlen(runtime->word);
    return strncmp(name, runtime->word, length) == 0 &&
           !name[length + strspn(name + length, "0123456789.")];
}

/* A program that links a runtime in is still the program. Node maps its file twice. */
static void mark_images(struct report *report, const char *path, const struct runtime *runtime)
{
    for (size_t i = 0; strstr(basename(path), runtime->word) && i < report->image_count; i++) {
        const char *other = report->images[i]->path;
        if (strcmp(other, path) == 0 || is_launcher(other, runtime))
            report->images[i]->runtime = runtime->language;
    }
}

static bool may_be_runtime(const char *path)
{
    enum code_owner owner = code_owner_of_image(path);
    return owner == OWNER_PROGRAM || owner == OWNER_MANAGED;
}

/* The readers get a snapshot and a report of their own, with every thread and no stack. */
static void read_names(void *argument)
{
    struct attempt *attempt = argument;
    struct inspection *inspection = attempt->reading.inspection;
    struct snapshot *snapshot = inspection->snapshot;
    struct arena *arena = &inspection->report->arena;
    size_t count = snapshot->threads.count;
    CLEANUP(report_deinit) struct report report = {0};
    AUTO_FREE struct snapshot_thread *all = alloc_zeroed(count, sizeof *all);
    for (size_t i = 0; i < count; i++) {
        all[i].thread = &snapshot->threads.all[i];
        report_add_thread(&report, all[i].thread->tid, NULL);
    }
    struct snapshot bare = {&report.notes, .deadline = snapshot->deadline,
                            .threads = snapshot->threads, .selected = all, .selected_count = count};
    struct inspection naming = {&bare, inspection->process, inspection->options, &report};
    attempt->runtime->read(
        &(struct script_reading){&naming, attempt->reading.image, .wants_only_names = true});
    if (!snapshot->script_names)
        snapshot->script_names = arena_alloc(arena, count * sizeof *snapshot->script_names);
    for (size_t i = 0; i < count; i++) {
        if (report.threads[i]->script_name)
            snapshot->script_names[i] = arena_string(arena, report.threads[i]->script_name);
    }
}

void inspect_script_names(struct inspection *inspection)
{
    struct snapshot *snapshot = inspection->snapshot;
    struct process *process = inspection->process;
    if (!inspection->options->scripts || !snapshot_selects_by_name(snapshot))
        return;
    for (size_t i = 0; i < process->map.count && !deadline_passed(snapshot->deadline); i++) {
        const struct mapping *mapping = &process->map.mappings[i];
        struct image *image = mapping->executable && mapping->inode && may_be_runtime(mapping->path)
                                  ? process_image_at(process, mapping->start)
                                  : NULL;
        for (size_t r = 0; image && r < COUNT_OF(runtimes); r++) {
            struct attempt attempt = {&runtimes[r], {inspection, image}};
            if (runtimes[r].names_threads && script_export(&attempt.reading, runtimes[r].export))
                snapshot_attempt(snapshot, "reading the threads' names", read_names, &attempt);
        }
    }
}

void inspect_scripts(struct inspection *inspection)
{
    struct report *report = inspection->report;
    for (size_t i = 0; i < report->image_count && inspection->options->scripts; i++) {
        struct image *image = process_image_at(inspection->process, report->images[i]->base);
        if (!image || !may_be_runtime(report->images[i]->path))
            continue;
        for (const struct runtime *runtime = runtimes; runtime < runtimes + COUNT_OF(runtimes);
             runtime++) {
            struct attempt attempt = {runtime, {inspection, image, runtime->language}};
            if (!script_export(&attempt.reading, runtime->export))
                continue;
            mark_images(report, report->images[i]->path, runtime);
            if (!inspection->scripts)
                inspection->scripts =
                    arena_alloc(&report->arena, report->thread_count * sizeof *inspection->scripts);
            snapshot_attempt(inspection->snapshot, "reading script frames", read_runtime, &attempt);
        }
    }
}
