/* The heap's totals by type, site and retainer, as many as are worth comparing. */
#include "backtracer/inspect/heap/analysis.h"

#include <inttypes.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/byte_table.h"
#include "backtracer/inspect/heap/holdings.h"
#include "backtracer/inspect/heap/sites/sites.h"
#include "backtracer/inspect/heap/types/typing.h"
#include "backtracer/report/heap/growth.h"

static int compare_rows(const void *left, const void *right)
{
    const struct census_row *one = left, *other = right;
    if (one->bytes != other->bytes)
        return COMPARE(other->bytes, one->bytes);
    return COMPARE(one->path.count, other->path.count);
}

static void copy_path(struct census_row *row, struct arena *arena)
{
    const struct census_step *steps = row->path.all;
    row->path.all = steps ? arena_alloc(arena, row->path.count * sizeof *steps) : NULL;
    for (size_t i = 0; steps && i < row->path.count; i++)
        row->path.all[i].name = arena_string(arena, steps[i].name);
}

/* Frees the rows of `all`. */
static struct census_table keep_biggest(struct census_table all, struct arena *arena)
{
    AUTO_FREE struct census_row *rows = all.all;
    qsort(rows, all.count, sizeof *rows, compare_rows);
    size_t count = MIN(all.count, CENSUS_ROWS_MAX);
    struct census_table table = {arena_alloc(arena, (count + 1) * sizeof *rows), 0,
                                 count < all.count ? rows[count].bytes : 0};
    for (; table.count < count && rows[table.count].bytes; table.count++) {
        table.all[table.count] = rows[table.count];
        copy_path(&table.all[table.count], arena);
    }
    return table;
}

/* Several vtables or units may each give a type of one name. */
static struct census_table count_classes(const struct analysis *analysis)
{
    size_t count;
    AUTO_FREE struct heap_class *classes = totals_list_classes(analysis, &count);
    struct census_table table = {alloc_zeroed(count + 1, sizeof *table.all)};
    CLEANUP(byte_table_deinit) struct byte_table by_name = {0};
    for (const struct heap_class *at = classes; at < classes + count; at++) {
        AUTO_BUFFER struct buffer key = {0};
        int64_t size = at->held_in ? 0 : at->size;
        buffer_format(&key, "%s\n%s\n%" PRId64, at->type ? at->type : "",
                      at->held_in ? at->held_in : "", size);
        struct census_row **known = byte_table_get(&by_name, key.bytes, key.length);
        if (!known) {
            known = byte_table_put(&by_name, key.bytes, key.length, sizeof(void *));
            *known = &table.all[table.count++];
        }
        struct census_row *row = *known;
        *row =
            (struct census_row){at->type, at->held_in, size, .objects = row->objects + at->objects,
                                .bytes = row->bytes + at->bytes};
    }
    return table;
}

static struct census_table count_sites(const struct heap_sites *sites)
{
    struct census_row *rows = alloc_zeroed(sites->count + 1, sizeof *rows);
    for (size_t i = 0; i < sites->count; i++) {
        const struct heap_site *site = &sites->all[i];
        rows[i] = (struct census_row){site->key, .objects = site->objects, .bytes = site->bytes};
    }
    return (struct census_table){rows, sites->count};
}

static const char *build_id_of_program(struct inspection *inspection)
{
    const struct report *report = inspection->report;
    for (size_t i = 0; report->executable && i < report->image_count; i++) {
        if (strcmp(report->images[i]->path, report->executable) == 0)
            return report->images[i]->build_id;
    }
    return NULL;
}

static bool has_types_of_program(const struct heap *heap)
{
    const struct process *process = heap->inspection->process;
    for (size_t i = 0; heap->typing && i < heap->typing->layouts.subject_count; i++) {
        const struct layout_subject *subject = &heap->typing->layouts.subjects[i];
        if (subject->kind == LAYOUT_RECORD_IMAGE && subject->image < process->image_count &&
            process->images[subject->image]->is_program)
            return true;
    }
    return false;
}

static struct census_table count_retainers(const struct analysis *analysis)
{
    CLEANUP(arena_deinit) struct arena names = {0};
    return keep_biggest(holdings_find(analysis->heap, &analysis->reach, &names), analysis->arena);
}

struct census_table census_find_shared(const struct analysis *analysis,
                                       const struct heap_census *census, int64_t least)
{
    struct census_table all = census ? census->tables[BY_RETAINER] : count_retainers(analysis);
    struct census_table shared = heap_growth_from_nothing(&all, analysis->arena);
    while (shared.count && shared.all[shared.count - 1].bytes <= least)
        shared.count--;
    return shared.count ? shared : (struct census_table){0};
}

struct heap_census *census_take(const struct analysis *analysis)
{
    const struct heap *heap = analysis->heap;
    struct arena *arena = analysis->arena;
    struct heap_census *census = arena_alloc(arena, sizeof *census);
    census->build_id = build_id_of_program(heap->inspection);
    census->has_fields = has_types_of_program(heap);
    census->tables[BY_TYPE] = keep_biggest(count_classes(analysis), arena);
    if (heap_has_sites(heap))
        census->tables[BY_SITE] = keep_biggest(count_sites(heap->sites), arena);
    census->tables[BY_RETAINER] = count_retainers(analysis);
    return census;
}
