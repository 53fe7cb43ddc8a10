#include "backtracer/report/heap/growth.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/byte_table.h"
#include "backtracer/report/heap_summary.h"

enum {
    NOTABLE_SHARE = 16, /* one part in so many */
};

/* A stored figure may be anything. */
static int64_t difference(int64_t later, int64_t earlier)
{
    return MAX(later, 0) - MAX(earlier, 0);
}

/* Where `table` keeps the row that goes by the same name, with only so many steps of its path. */
static struct census_row **place_of(struct byte_table *table, const struct census_row *row,
                                    size_t steps)
{
    AUTO_BUFFER struct buffer key = {0};
    buffer_append(&key, &row->size, sizeof row->size);
    buffer_add(&key, row->name ? row->name : "");
    if (row->held_in)
        buffer_format(&key, "\n%s", row->held_in);
    for (size_t i = 0; i < steps; i++) {
        buffer_append(&key, "", 1);
        buffer_add(&key, row->path.all[i].name ? row->path.all[i].name : "");
    }
    struct census_row **place = byte_table_get(table, key.bytes, key.length);
    return place ? place : byte_table_put(table, key.bytes, key.length, sizeof(void *));
}

static void index_rows(struct byte_table *table, struct census_row *rows, size_t count)
{
    for (size_t i = 0; i < count; i++)
        *place_of(table, &rows[i], rows[i].path.count) = &rows[i];
}

/* A retainer says nothing new if a few of those within it make up nearly all of its growth. */
static void drop_explained(struct census_row *grown, size_t count)
{
    CLEANUP(byte_table_deinit) struct byte_table by_name = {0};
    index_rows(&by_name, grown, count);
    AUTO_FREE uint64_t *explained = alloc_zeroed(count + 1, sizeof *explained);
    AUTO_FREE bool *is_minor = alloc_zeroed(count + 1, sizeof *is_minor);
    for (size_t i = 0; i < count; i++) {
        const struct census_row *outer =
            grown[i].path.count > 1 ? *place_of(&by_name, &grown[i], grown[i].path.count - 1)
                                    : NULL;
        is_minor[i] = outer && grown[i].bytes < outer->bytes / NOTABLE_SHARE;
        if (outer && !is_minor[i])
            explained[outer - grown] += (uint64_t)grown[i].bytes;
    }
    for (size_t i = 0; i < count; i++) {
        if (is_minor[i] ||
            explained[i] >= (uint64_t)(grown[i].bytes - grown[i].bytes / NOTABLE_SHARE))
            grown[i].bytes = 0;
    }
}

/* Among equals the census's order holds, which qsort alone would not keep. */
static int compare_rows(const void *left, const void *right)
{
    const struct census_row *const *one = left, *const *other = right;
    return (*one)->bytes != (*other)->bytes ? COMPARE((*other)->bytes, (*one)->bytes)
                                            : COMPARE(*one, *other);
}

static struct census_table biggest_of(const struct census_row *grown, size_t count,
                                      struct arena *arena)
{
    AUTO_FREE const struct census_row **order = alloc_zeroed(count + 1, sizeof(void *));
    for (size_t i = 0; i < count; i++)
        order[i] = &grown[i];
    qsort(order, count, sizeof(void *), compare_rows);
    struct census_table table = {arena_alloc(arena, GROWTH_ROWS_MAX * sizeof *table.all)};
    for (; table.count < MIN(count, GROWTH_ROWS_MAX) && order[table.count]->bytes; table.count++)
        table.all[table.count] = *order[table.count];
    return table;
}

static struct census_table rows_that_grew(const struct census_table *later,
                                          const struct census_table *earlier, struct arena *arena)
{
    CLEANUP(byte_table_deinit) struct byte_table before = {0};
    index_rows(&before, earlier->all, earlier->count);
    AUTO_FREE struct census_row *grown = alloc_zeroed(later->count + 1, sizeof *grown);
    size_t count = 0;
    for (size_t i = 0; i < later->count; i++) {
        struct census_row row = later->all[i];
        const struct census_row *old = *place_of(&before, &row, row.path.count);
        row.is_least = !old && earlier->omitted_under > 0;
        row.bytes = difference(row.bytes, old ? old->bytes : earlier->omitted_under);
        row.objects = row.is_least ? 0 : difference(row.objects, old ? old->objects : 0);
        if (row.bytes > 0)
            grown[count++] = row;
    }
    drop_explained(grown, count);
    return biggest_of(grown, count, arena);
}

struct census_table heap_growth_from_nothing(const struct census_table *table, struct arena *arena)
{
    return rows_that_grew(table, &(struct census_table){0}, arena);
}

static struct heap_residence *residence_growth(const struct heap_residence *later,
                                               const struct heap_residence *earlier,
                                               struct arena *arena)
{
    if (!later || !earlier || later->is_of_core != earlier->is_of_core)
        return NULL;
    struct heap_residence *grown = arena_alloc(arena, sizeof *grown);
    *grown = (struct heap_residence){
        .resident = difference(later->resident, earlier->resident),
        .swapped = difference(later->swapped, earlier->swapped),
        .is_of_core = later->is_of_core,
        .is_estimated = later->is_estimated || earlier->is_estimated,
    };
    for (size_t part = 0; part < RESIDENCE_PART_COUNT; part++)
        grown->parts[part] = difference(later->parts[part], earlier->parts[part]);
    return grown;
}

static void compare_censuses(struct report *report, struct heap_growth *growth,
                             const struct heap_census *later, const struct heap_census *earlier)
{
    if (!later || !earlier) {
        notes_add(&report->notes, NOTE_HEAP_INCOMPARABLE,
                  "only the totals are compared, since the %s report has no census",
                  later ? "earlier" : "later");
        return;
    }
    bool is_named_alike = later->has_fields == earlier->has_fields;
    if (!is_named_alike)
        notes_add(&report->notes, NOTE_HEAP_INCOMPARABLE,
                  "types and retainers are not compared, since only the %s report had debug "
                  "information for them",
                  later->has_fields ? "later" : "earlier");
    if (later->tables[BY_SITE].all && later->build_id && earlier->build_id &&
        strcmp(later->build_id, earlier->build_id) != 0)
        notes_add(&report->notes, NOTE_HEAP_INCOMPARABLE,
                  "the earlier report is of another build, so a site that has moved counts as new");
    for (size_t aspect = 0; aspect < CENSUS_ASPECT_COUNT; aspect++) {
        if (later->tables[aspect].all && earlier->tables[aspect].all &&
            (is_named_alike || aspect == BY_SITE))
            growth->tables[aspect] =
                rows_that_grew(&later->tables[aspect], &earlier->tables[aspect], &report->arena);
    }
}

/* A partial one has a census only if all of it was read, though not at one moment. */
static bool has_whole_totals(const struct heap_summary *summary)
{
    return !summary->is_partial || summary->census;
}

const char *heap_growth_check(const struct report *earlier)
{
    if (!earlier->heap_summary)
        return "says nothing of a heap; save one with 'inquest heap --format=json'";
    return !has_whole_totals(earlier->heap_summary)
               ? "has only a part of the heap, so all the rest would seem to have grown"
               : NULL;
}

static bool is_tracked(const struct heap_summary *summary)
{
    return summary->census && summary->census->tables[BY_SITE].all;
}

/* By the file's name alone, since a release may be installed in a directory of its own. */
static bool are_different_programs(const struct report *one, const struct report *other)
{
    return one->executable && other->executable &&
           strcmp(basename(one->executable), basename(other->executable)) != 0;
}

const char *heap_growth_find(struct report *later, const struct report *earlier)
{
    struct heap_summary *now = later->heap_summary;
    const struct heap_summary *then = earlier->heap_summary;
    if (are_different_programs(later, earlier))
        return arena_format(&later->arena, "the earlier report is of another program, %s",
                            basename(earlier->executable));
    if (!has_whole_totals(now)) {
        notes_add(&later->notes, NOTE_HEAP_INCOMPARABLE,
                  "growth is unknown, as the heap was read only in part");
        return NULL;
    }
    if (now->census && then->census && is_tracked(now) != is_tracked(then))
        return "allocations were tracked for only one of the two reports, so their sizes differ";

    struct heap_growth *growth = arena_alloc(&later->arena, sizeof *growth);
    *growth = (struct heap_growth){
        .since = arena_string(&later->arena, earlier->timestamp),
        .earlier_pid = earlier->pid == later->pid ? 0 : earlier->pid,
        .objects = difference(now->totals.objects, then->totals.objects),
        .bytes = difference(now->totals.bytes, then->totals.bytes),
        .residence = residence_growth(now->residence, then->residence, &later->arena),
    };
    growth->has_unreachable = now->unreachable && then->unreachable;
    if (growth->has_unreachable) {
        const struct heap_totals *lost = &now->unreachable->totals,
                                 *before = &then->unreachable->totals;
        growth->unreachable_objects = difference(lost->objects, before->objects);
        growth->unreachable_bytes = difference(lost->bytes, before->bytes);
    } else {
        notes_add(&later->notes, NOTE_HEAP_INCOMPARABLE,
                  "the heap did not hold still for both reports, so small figures may be off, and "
                  "leaks are not compared");
    }
    compare_censuses(later, growth, now->census, then->census);
    now->growth = growth;
    return NULL;
}
