/* Names for code that is in no image, from what its generator has published. */
#include "backtracer/inspect/inspection.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/symbols/elf/address_list.h"
#include "backtracer/symbols/elf/symbol_name.h"
#include "backtracer/target/jit/gdb_objects.h"
#include "backtracer/target/jit/perf_map.h"

enum {
    /* A live process is stopped meanwhile. */
    MAP_BYTES_MAX = 128 << 20,
    MAP_TIME_PERCENT = 25,
    MAP_PART_SIZE = 1 << 20,
};

/* In the order of their instructions. */
struct generated_sites {
    uint64_t *instructions;
    char **names;
    size_t count;
};

static uint64_t instruction_of(const struct site *site)
{
    return site->address - (site->kind == SITE_RETURN);
}

static int compare_sites(const void *a, const void *b)
{
    return COMPARE(instruction_of(*(struct site *const *)a),
                   instruction_of(*(struct site *const *)b));
}

static void set_name(char **slot, const char *name)
{
    char *copy = alloc_string(name);
    free(*slot);
    *slot = copy;
}

/* Takes the lines that start in that part. True once every site has a name. */
static bool name_from_part(FILE *map, off_t start, off_t end, const struct generated_sites *found)
{
    AUTO_FREE bool *is_settled = alloc_zeroed(found->count, sizeof *is_settled);
    for (size_t i = 0; i < found->count; i++)
        is_settled[i] = found->names[i];
    struct address_list list = {found->instructions, found->count};
    struct perf_map_entry entry;
    fseeko(map, start ? start - 1 : 0, SEEK_SET);
    if (start)
        perf_map_next(map, &entry);
    while (ftello(map) < end && perf_map_next(map, &entry)) {
        struct address_span span =
            address_list_within(&list, entry.code.address, entry.code.address + entry.code.size);
        for (size_t i = span.first; i < span.end; i++) {
            if (!is_settled[i])
                set_name(&found->names[i], entry.name);
        }
    }
    for (size_t i = 0; i < found->count; i++) {
        if (!found->names[i])
            return false;
    }
    return true;
}

/* From its end: a later line overrides an earlier one, so a name is right wherever this stops. */
static void name_from_perf_map(struct inspection *inspection, const struct generated_sites *found)
{
    FILE *map = perf_map_open(inspection->process->target);
    if (!map)
        return;
    struct deadline deadline = deadline_share(inspection->snapshot->deadline, MAP_TIME_PERCENT);
    off_t size = fseeko(map, 0, SEEK_END) == 0 ? ftello(map) : 0, left = size;
    while (left > 0 && size - left < MAP_BYTES_MAX && !deadline_passed(deadline)) {
        off_t start = MAX(0, left - MAP_PART_SIZE);
        left = name_from_part(map, start, left, found) ? 0 : start;
    }
    fclose(map);
    if (left <= 0)
        return;
    inspection->report->notes.incomplete = true;
    notes_add(&inspection->report->notes, size - left < MAP_BYTES_MAX ? NOTE_DEADLINE : NOTE_LIMIT,
              "only the last %jd MiB of the perf map were read", (intmax_t)(size - left) >> 20);
}

static void name_from_gdb_objects(struct inspection *inspection,
                                  const struct generated_sites *found)
{
    CLEANUP(gdb_objects_deinit) struct gdb_objects objects = {0};
    CLEANUP(gdb_file_close) struct gdb_file file = {0};
    const struct gdb_object *opened = NULL;
    gdb_objects_read(&objects, inspection->process);
    for (size_t i = 0; i < found->count && !deadline_passed(inspection->snapshot->deadline); i++) {
        const struct gdb_object *object = gdb_objects_find(&objects, found->instructions[i]);
        if (object && object != opened) {
            gdb_file_close(&file);
            file = gdb_file_open(inspection->process, opened = object);
        }
        const char *name = object ? gdb_file_function_at(&file, found->instructions[i]) : NULL;
        if (name)
            set_name(&found->names[i], name);
    }
}

static void give_name(struct inspection *inspection, struct site *site, const char *name)
{
    /* V8 names a compiled pattern by its text, which may be the program's data. */
    bool is_pattern = strncmp(name, "RegExp:", strlen("RegExp:")) == 0 ||
                      strncmp(name, "RegExp.", strlen("RegExp.")) == 0;
    AUTO_BUFFER struct buffer text = {0};
    if (symbol_name_is_mangled(name))
        symbol_name_format(&text, name, inspection->options->demangle);
    else
        buffer_add(&text, is_pattern && !inspection->options->memory ? "RegExp" : name);
    struct source_call *call = arena_alloc(&inspection->report->arena, sizeof *call);
    call->function = arena_string(&inspection->report->arena, buffer_text(&text));
    site->calls = call;
    site->call_count = 1;
}

void inspect_generated_code(struct inspection *inspection)
{
    const struct report *report = inspection->report;
    if (inspection->options->symbolicate == SYMBOLICATE_OFF)
        return;
    AUTO_FREE struct site **sites = NULL;
    size_t count = 0, capacity = 0;
    for (size_t i = 0; i < report->site_count; i++) {
        struct site *site = report->sites[i];
        if (site->image || !site->verdict.is_shown || site->is_signal_return ||
            !process_is_executable(inspection->process, instruction_of(site)))
            continue;
        sites = alloc_grow(sites, &capacity, count + 1, sizeof *sites);
        sites[count++] = site;
    }
    if (!count)
        return;
    qsort(sites, count, sizeof *sites, compare_sites);
    AUTO_FREE uint64_t *instructions = alloc_zeroed(count, sizeof *instructions);
    AUTO_FREE char **names = alloc_zeroed(count, sizeof *names);
    for (size_t i = 0; i < count; i++)
        instructions[i] = instruction_of(sites[i]);

    /* An object is withdrawn with its code, and so has the last word. */
    struct generated_sites found = {instructions, names, count};
    name_from_perf_map(inspection, &found);
    name_from_gdb_objects(inspection, &found);
    for (size_t i = 0; i < count; i++) {
        if (names[i] && *names[i])
            give_name(inspection, sites[i], names[i]);
        free(names[i]);
    }
}
