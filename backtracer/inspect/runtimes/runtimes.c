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
} runtimes[] = {
    {"_PyRuntime", SCRIPT_PYTHON, python_read, "python"},
    {"PyEval_EvalFrameEx", SCRIPT_PYTHON, python_note_if_old, "python"},
    {"gHotSpotVMStructs", SCRIPT_JAVA, hotspot_read, "jvm"},
    {"v8dbg_SmiTag", SCRIPT_JAVASCRIPT, v8_read, "node"},
    {"ruby_version", SCRIPT_RUBY, ruby_read, "ruby"},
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

void inspect_scripts(struct inspection *inspection)
{
    struct report *report = inspection->report;
    for (size_t i = 0; i < report->image_count && inspection->options->scripts; i++) {
        enum code_owner owner = code_owner_of_image(report->images[i]->path);
        struct image *image = process_image_at(inspection->process, report->images[i]->base);
        if (!image || (owner != OWNER_PROGRAM && owner != OWNER_MANAGED))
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
