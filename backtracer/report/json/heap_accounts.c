/* Where the process's memory is, the census and what grew, in both directions. */
#include "backtracer/report/json/heap_fields.h"

static void describe_residence(const struct document *document, struct fields *fields, void *value)
{
    (void)document;
    static const char *const keys[RESIDENCE_PART_COUNT] = {
        [RESIDENCE_HEAP] = "heap",       [RESIDENCE_ANONYMOUS] = "anonymous",
        [RESIDENCE_STACKS] = "stacks",   [RESIDENCE_IMAGES] = "images",
        [RESIDENCE_FILES] = "files",     [RESIDENCE_SHARED] = "shared",
        [RESIDENCE_RECORDS] = "records",
    };
    struct heap_residence *residence = value;
    FIELD_INTEGER(fields, "resident", &residence->resident);
    for (size_t part = 0; part < RESIDENCE_PART_COUNT; part++)
        FIELD_INTEGER(fields, keys[part], &residence->parts[part]);
    FIELD_INTEGER(fields, "swapped", &residence->swapped);
    field_flag(fields, "of_core", &residence->is_of_core);
    field_flag(fields, "estimated", &residence->is_estimated);
}

static void describe_step(const struct document *document, struct fields *fields, void *value)
{
    (void)document;
    field_text(fields, "name", &((struct census_step *)value)->name);
}

static void describe_row(const struct document *document, struct fields *fields, void *value)
{
    struct census_row *row = value;
    field_text(fields, "name", &row->name);
    field_text(fields, "held_in", &row->held_in);
    FIELD_NONZERO(fields, "size", &row->size);
    FIELD_LIST(document, fields, "path", row->path, describe_step);
    FIELD_INTEGER(fields, "objects", &row->objects);
    FIELD_INTEGER(fields, "bytes", &row->bytes);
    field_flag(fields, "at_least", &row->is_least);
}

static void describe_table(const struct document *document, struct fields *outer, const char *key,
                           struct census_table *table)
{
    struct fields fields;
    if (!fields_open(&fields, outer, key, table->all))
        return;
    FIELD_LIST_UP_TO(document, &fields, "rows", *table, CENSUS_ROWS_MAX, describe_row);
    FIELD_NONZERO(&fields, "omitted_under", &table->omitted_under);
    fields_close(&fields);
}

static void describe_tables(const struct document *document, struct fields *outer,
                            struct census_table *tables)
{
    static const char *const keys[CENSUS_ASPECT_COUNT] = {
        [BY_TYPE] = "types", [BY_SITE] = "sites", [BY_RETAINER] = "retainers"};
    for (size_t aspect = 0; aspect < CENSUS_ASPECT_COUNT; aspect++)
        describe_table(document, outer, keys[aspect], &tables[aspect]);
}

static void describe_census(const struct document *document, struct fields *fields, void *value)
{
    struct heap_census *census = value;
    field_text(fields, "build_id", &census->build_id);
    field_flag(fields, "fields", &census->has_fields);
    describe_tables(document, fields, census->tables);
}

static void describe_growth(const struct document *document, struct fields *fields, void *value)
{
    struct heap_growth *growth = value;
    field_text(fields, "since", &growth->since);
    FIELD_NONZERO(fields, "earlier_pid", &growth->earlier_pid);
    FIELD_INTEGER(fields, "objects", &growth->objects);
    FIELD_INTEGER(fields, "bytes", &growth->bytes);
    growth->has_unreachable |=
        json_member(fields->stored, "unreachable_bytes", JSON_IS_NUMBER) != NULL;
    if (growth->has_unreachable) {
        FIELD_INTEGER(fields, "unreachable_objects", &growth->unreachable_objects);
        FIELD_INTEGER(fields, "unreachable_bytes", &growth->unreachable_bytes);
    }
    FIELD_OBJECT(document, fields, "process", growth->residence, describe_residence);
    describe_tables(document, fields, growth->tables);
}

void describe_heap_accounts(const struct document *document, struct fields *fields,
                            struct heap_summary *summary)
{
    FIELD_OBJECT(document, fields, "process", summary->residence, describe_residence);
    describe_table(document, fields, "shared", &summary->shared);
    FIELD_OBJECT(document, fields, "census", summary->census, describe_census);
    FIELD_OBJECT(document, fields, "growth", summary->growth, describe_growth);
}
