#include "backtracer/input/report_finder.h"

#include <string.h>
#include <yajl/yajl_parse.h>

#include "backtracer/input/json_tree.h"
#include "backtracer/util/alloc.h"

static const char spaces[] = " \t\r";
static const char report_key[] = "\"inquest\"";

static bool opens_with_key(const char *brace, const char *quoted_key)
{
    const char *key = brace + 1 + strspn(brace + 1, spaces);
    if (strncmp(key, quoted_key, strlen(quoted_key)) != 0)
        return false;
    const char *after = key + strlen(quoted_key);
    return after[strspn(after, spaces)] == ':';
}

static const char *find_sure_start(const char *text)
{
    const char *brace = strchr(text, '{');
    while (brace && !opens_with_key(brace, report_key))
        brace = strchr(brace + 1, '{');
    return brace;
}

/*
 * A pretty-printer leaves the brace alone at the end of a line, and one that sorts keys moves ours
 * from the front. Such an object shows only later whether it is a report.
 */
static const char *find_start(const char *text)
{
    const char *brace = find_sure_start(text);
    if (brace)
        return brace;
    brace = strrchr(text, '{');
    if (brace && !brace[1 + strspn(brace + 1, spaces)])
        return brace;
    return strstr(text, report_key) ? strchr(text, '{') : NULL;
}

static int on_object_start(void *argument)
{
    struct report_finder *finder = argument;
    finder->depth++;
    return true;
}

/* Cancels the parse at the end of the outermost object, which is how we learn where that is. */
static int on_object_end(void *argument)
{
    struct report_finder *finder = argument;
    return --finder->depth > 0;
}

static void begin(struct report_finder *finder, size_t line)
{
    static const yajl_callbacks callbacks = {.yajl_start_map = on_object_start,
                                             .yajl_end_map = on_object_end};
    finder->parser = alloc_check(yajl_alloc(&callbacks, NULL, finder));
    finder->start_line = line;
    finder->depth = 0;
    buffer_truncate(&finder->text, 0);
}

static void end(struct report_finder *finder)
{
    yajl_free(finder->parser);
    finder->parser = NULL;
}

/* Other programs' broken JSON is no concern of ours. */
static void give_up(struct report_finder *finder, const char *problem)
{
    const char *key = strstr(buffer_text(&finder->text), report_key);
    if (key && key[strlen(report_key) + strspn(key + strlen(report_key), spaces)] == ':')
        finder->listener->damaged(finder->listener->argument, finder->start_line, problem);
    end(finder);
}

static void deliver_within(const struct report_finder *finder, yajl_val value)
{
    if (json_string_of(value, "inquest") && json_member(value, "schema", yajl_t_any)) {
        finder->listener->found(finder->listener->argument, finder->start_line, value);
        return;
    }
    for (size_t i = 0; i < json_length(value); i++)
        deliver_within(finder, json_element(value, i));
}

static void deliver(struct report_finder *finder)
{
    AUTO_JSON yajl_val tree = yajl_tree_parse(finder->text.bytes, NULL, 0);
    if (!tree) {
        give_up(finder, "holds bytes that are not valid JSON");
        return;
    }
    deliver_within(finder, tree);
    end(finder);
}

/* Returns where to look for the next report, or NULL once the line is used up. */
static const char *feed(struct report_finder *finder, const char *text, bool is_start)
{
    size_t start = finder->text.length;
    size_t length = strlen(text);
    buffer_append(&finder->text, text, length);
    buffer_add(&finder->text, "\n");
    yajl_status status =
        yajl_parse(finder->parser, (const unsigned char *)finder->text.bytes + start, length + 1);
    size_t used = yajl_get_bytes_consumed(finder->parser);

    if (status == yajl_status_client_canceled) {
        buffer_truncate(&finder->text, start + used);
        deliver(finder);
        return text + used;
    }
    if (status == yajl_status_ok) {
        if (finder->text.length > REPORT_TEXT_MAX)
            give_up(finder, "is over 512 MiB long");
        return NULL;
    }
    bool is_cut = used > length || (!is_start && used <= 1 + strspn(text, spaces));
    AUTO_FREE char *problem = alloc_format(
        "is %s after %zu bytes", is_cut ? "cut short" : "damaged or cut short", start + used);
    give_up(finder, problem);
    return text + is_start;
}

void report_finder_add_line(struct report_finder *finder, const char *line, size_t number)
{
    /* A report that was cut after a colon would swallow the next one as a value. */
    if (finder->parser && find_sure_start(line))
        give_up(finder, "is cut short");
    const char *rest = finder->parser ? feed(finder, line, false) : line;
    for (const char *(*find)(const char *) = find_start; rest && (rest = find(rest));) {
        begin(finder, number);
        const char *start = rest;
        rest = feed(finder, start, true);
        /* After a failure, trying every brace of the line would take quadratic time. */
        find = rest == start + 1 ? find_sure_start : find_start;
    }
}

void report_finder_finish(struct report_finder *finder)
{
    if (finder->parser)
        give_up(finder, "is cut short by the end of the input");
    buffer_deinit(&finder->text);
}
