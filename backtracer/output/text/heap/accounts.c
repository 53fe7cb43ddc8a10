#include "backtracer/output/text/heap/accounts.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/output/text/heap/heap_words.h"
#include "backtracer/output/text/style.h"

enum {
    NAME_COLUMN = 23,
    NAME_ROOM_MIN = 32,
    ROWS_SHOWN = 6,
    TINY_SHARE = 100, /* one part in so many */
    WORTH_A_REMARK = 4 << 20,
};

static const char *const part_names[RESIDENCE_PART_COUNT] = {
    [RESIDENCE_HEAP] = "this heap",
    [RESIDENCE_ANONYMOUS] = "other private memory",
    [RESIDENCE_STACKS] = "stacks",
    [RESIDENCE_IMAGES] = "code and globals",
    [RESIDENCE_FILES] = "mapped files",
    [RESIDENCE_SHARED] = "shared memory",
    [RESIDENCE_RECORDS] = "allocation records",
};

static uint64_t magnitude(int64_t amount)
{
    return amount < 0 ? 0 - (uint64_t)amount : (uint64_t)amount;
}

static struct heap_phrase change_in_bytes(int64_t bytes)
{
    struct heap_phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%c%s", bytes < 0 ? '-' : '+',
             size_text(magnitude(bytes)).text);
    return phrase;
}

static void add_amount(struct buffer *into, int64_t bytes, bool is_change)
{
    buffer_add(into, is_change ? change_in_bytes(bytes).text : size_text((uint64_t)bytes).text);
}

/* The biggest part first. */
static void add_parts(struct buffer *into, const struct view *view,
                      const struct heap_residence *residence, bool is_change)
{
    add_amount(into, residence->resident, is_change);
    buffer_add(into, residence->is_of_core ? " in the core" : " resident");
    if (residence->swapped) {
        buffer_add(into, " (");
        add_amount(into, residence->swapped, is_change);
        buffer_add(into, " in swap besides)");
    }
    bool was_shown[RESIDENCE_PART_COUNT] = {false};
    for (size_t shown = 0;; shown++) {
        size_t next = RESIDENCE_PART_COUNT;
        uint64_t most = 0;
        for (size_t part = 0; part < RESIDENCE_PART_COUNT; part++) {
            if (!was_shown[part] && magnitude(residence->parts[part]) > most)
                most = magnitude(residence->parts[next = part]);
        }
        if (!most)
            break;
        was_shown[next] = true;
        buffer_add(into, shown ? "," : residence->is_estimated ? ", roughly:" : ":");
        AUTO_BUFFER struct buffer words = {0};
        add_amount(&words, residence->parts[next], is_change);
        buffer_format(&words, " %s", part_names[next]);
        text_add_wrapped(into, view, words.bytes);
    }
    buffer_add(into, "\n");
}

static void remark_on_other_memory(struct buffer *into, const struct view *view,
                                   const struct heap_residence *residence)
{
    int64_t other = residence->parts[RESIDENCE_ANONYMOUS];
    if (other > MAX(residence->parts[RESIDENCE_HEAP], WORTH_A_REMARK))
        text_print(
            into, view, STYLE_DOUBT,
            "Most of that private memory is not from malloc, so its objects are not listed.\n");
}

void text_residence_add(struct buffer *into, const struct view *view,
                        const struct heap_residence *residence)
{
    text_add_styled(into, view, STYLE_STRONG, "Process: ");
    add_parts(into, view, residence, false);
    remark_on_other_memory(into, view, residence);
}

static void add_name(struct buffer *into, const struct view *view, const char *name)
{
    size_t room = less_or_zero(text_room(view), text_column(into));
    text_set_style(into, view, STYLE_FUNCTION);
    heap_words_add_name(into, view, name, MAX(room, NAME_ROOM_MIN));
    text_set_style(into, view, STYLE_PLAIN);
}

/* A call in a site's key is "function position", or a position alone. */
static void add_call(struct buffer *into, const struct view *view, char *call)
{
    char *position = strrchr(call, ' ');
    if (position) {
        *position++ = '\0';
        size_t room =
            less_or_zero(text_room(view), text_column(into) + strlen(" at ") + strlen(position));
        text_set_style(into, view, STYLE_FUNCTION);
        heap_words_add_name(into, view, call, MAX(room, NAME_ROOM_MIN));
        text_set_style(into, view, STYLE_PLAIN);
        text_add_styled(into, view, STYLE_FAINT, strchr(position, ':') ? " at " : " in ");
    }
    text_add(into, view, position ? position : call);
}

/* Ends `calls` after the first. Returns the others, or NULL. */
static char *split_calls(char *calls)
{
    char *joint = strstr(calls, " < ");
    if (!joint)
        return NULL;
    *joint = '\0';
    return joint + strlen(" < ");
}

/* As the summary does. A key goes on past a call that has a name only if that is a wrapper. */
static void add_site(struct buffer *into, const struct view *view, const char *key)
{
    AUTO_FREE char *first = alloc_format("%s", key);
    char *call = first, *callers = split_calls(first);
    char *wrapper_end = callers ? strrchr(first, ' ') : NULL;
    if (wrapper_end) {
        *wrapper_end = '\0';
        call = callers;
        callers = split_calls(call);
    }
    if (*call)
        add_call(into, view, call);
    else
        text_add_styled(into, view, STYLE_FAINT, "a call that was not recorded");
    const char *labels[] = {"through ", "called by "};
    const char *details[] = {wrapper_end ? first : NULL, callers};
    for (size_t i = 0; i < COUNT_OF(details); i++) {
        if (!details[i])
            continue;
        buffer_add(into, "\n");
        buffer_pad(into, NAME_COLUMN + 2);
        text_add_styled(into, view, STYLE_FAINT, labels[i]);
        add_name(into, view, details[i]);
    }
}

static const struct census_step *outer_step(const struct census_row *row, size_t from_last)
{
    return &row->path.all[row->path.count - 1 - from_last];
}

static void add_row_name(struct buffer *into, const struct view *view, const struct census_row *row,
                         bool is_site)
{
    const char *name = row->path.count ? outer_step(row, 0)->name : row->name;
    if (name && is_site)
        add_site(into, view, name);
    else if (name)
        add_name(into, view, name);
    if (row->held_in) {
        buffer_add(into, name ? " in " : "in ");
        add_name(into, view, row->held_in);
    } else if (!name) {
        buffer_format(into, "of %" PRId64 " bytes", row->size);
    }
    buffer_add(into, "\n");
    for (size_t i = 1; i < row->path.count; i++) {
        buffer_pad(into, NAME_COLUMN + 2);
        text_add_styled(into, view, STYLE_FAINT, "held by ");
        add_name(into, view, outer_step(row, i)->name ? outer_step(row, i)->name : "");
        buffer_add(into, "\n");
    }
}

static void add_row(struct buffer *into, const struct view *view, const struct census_row *row,
                    bool is_site)
{
    buffer_format(into, "  %9s ", change_in_bytes(row->bytes).text);
    if (row->is_least)
        buffer_format(into, "%9s  ", "or more");
    else
        buffer_format(into, "%+9" PRId64 "  ", row->objects);
    add_row_name(into, view, row, is_site);
}

static void add_table(struct buffer *into, const struct view *view, const char *title,
                      const struct census_table *table, bool has_sites)
{
    if (table->count)
        text_print(into, view, STYLE_STRONG, "\n      Bytes   Objects  %s\n", title);
    for (size_t i = 0; i < MIN(table->count, ROWS_SHOWN) &&
                       table->all[i].bytes >= table->all[0].bytes / TINY_SHARE;
         i++)
        add_row(into, view, &table->all[i], has_sites);
}

static void add_change(struct buffer *into, const char *title, int64_t objects, int64_t bytes)
{
    buffer_format(into, "  %s: %+" PRId64 " object%s, %s\n", title, objects,
                  magnitude(objects) == 1 ? "" : "s", change_in_bytes(bytes).text);
}

void text_growth_add(struct buffer *into, const struct view *view, const struct heap_growth *growth)
{
    text_print(into, view, STYLE_STRONG, "\nGrowth since %s",
               growth->since ? growth->since : "the earlier report");
    if (growth->earlier_pid)
        buffer_format(into, ", in process %d", growth->earlier_pid);
    buffer_add(into, "\n");
    add_change(into, "Heap", growth->objects, growth->bytes);
    if (growth->has_unreachable)
        add_change(into, "Unreachable", growth->unreachable_objects, growth->unreachable_bytes);
    if (growth->residence) {
        buffer_add(into, "  Process: ");
        add_parts(into, view, growth->residence, true);
    }
    add_table(into, view, "Allocated by", &growth->tables[BY_SITE], true);
    add_table(into, view, "Type, or else field or size", &growth->tables[BY_TYPE], false);
    add_table(into, view, "Retainer, with all that is reached through it",
              &growth->tables[BY_RETAINER], false);
}

void text_shared_add(struct buffer *into, const struct view *view,
                     const struct census_table *shared)
{
    if (!shared->count)
        return;
    text_print(into, view, STYLE_STRONG, "\nBigger than any retainer");
    buffer_add(into, ", with all that is reached through it\n");
    for (size_t i = 0; i < MIN(shared->count, ROWS_SHOWN); i++) {
        const struct census_row *row = &shared->all[i];
        buffer_format(into, "  %8s %8" PRId64 "  ", size_text((uint64_t)row->bytes).text,
                      row->objects);
        add_row_name(into, view, row, false);
    }
}
