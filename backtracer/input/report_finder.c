#include "backtracer/input/report_finder.h"

#include <string.h>
#include <yajl/yajl_parse.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/json/tree.h"

static const char spaces[] = " \t\r";
static const char report_key[] = "\"inquest\"";
static const char escaped_report_key[] = "\\\"inquest\\\"";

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

/* A pretty-printer leaves the brace alone at the end of a line. */
static const char *find_trailing_brace(const char *text)
{
    const char *brace = strrchr(text, '{');
    return brace && !brace[1 + strspn(brace + 1, spaces)] ? brace : NULL;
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

/* journalctl -o json and the like: a string in the record holds the program's line. */
static void search_string(const struct report_finder *finder, const char *text, size_t line)
{
    struct report_finder inner = {finder->listener, .is_in_string = true};
    report_finder_add_line(&inner, text, line);
    report_finder_finish(&inner);
}

static void deliver_within(const struct report_finder *finder, struct json *value)
{
    if (json_string_of(value, "inquest") && json_member(value, "schema", JSON_IS_ANY)) {
        finder->listener->found(finder->listener->argument, finder->start_line, value);
        return;
    }
    if (json_text(value) && !finder->is_in_string && strstr(json_text(value), report_key))
        search_string(finder, json_text(value), finder->start_line);
    for (size_t i = 0; i < json_length(value); i++)
        deliver_within(finder, json_element(value, i));
}

static void deliver(struct report_finder *finder)
{
    AUTO_JSON struct json *tree = json_tree_parse(finder->text.bytes);
    if (!tree) {
        give_up(finder, "holds bytes that are not valid JSON");
        return;
    }
    deliver_within(finder, tree);
    end(finder);
}

/* What is left of a line. */
struct rest {
    const char *at, *end;
};

static void fail(struct report_finder *finder, const char *text, size_t used, bool is_cut)
{
    AUTO_FREE char *problem =
        finder->depth > JSON_DEPTH_MAX
            ? alloc_format("nests more than %d deep", JSON_DEPTH_MAX)
            : alloc_format("is %s after %zu bytes", is_cut ? "cut short" : "damaged or cut short",
                           finder->text.length + used);
    /* With sorted keys, ours may come after the damage. */
    const char *next = *text ? find_sure_start(text + 1) : NULL;
    buffer_append(&finder->text, text, next ? (size_t)(next - text) : strlen(text));
    give_up(finder, problem);
}

/* Moves `rest` past the end of the object, or of the line. False, with no move, if it is broken. */
static bool feed(struct report_finder *finder, struct rest *rest)
{
    const char *text = rest->at;
    size_t length = (size_t)(rest->end - text);
    yajl_status status = yajl_parse(finder->parser, (const unsigned char *)text, length);
    size_t used = yajl_get_bytes_consumed(finder->parser);
    bool has_ended = status == yajl_status_client_canceled && finder->depth == 0;
    if (!has_ended && status != yajl_status_ok) {
        fail(finder, text, used, finder->text.length && used <= 1 + strspn(text, spaces));
        return false;
    }
    if (!has_ended &&
        yajl_parse(finder->parser, (const unsigned char *)"\n", 1) != yajl_status_ok) {
        fail(finder, text, length, true);
        return false;
    }

    rest->at += has_ended ? used : length;
    buffer_append(&finder->text, text, (size_t)(rest->at - text));
    buffer_add(&finder->text, "\n");
    if (finder->text.length > REPORT_TEXT_MAX)
        give_up(finder, "is over 512 MiB long");
    else if (has_ended)
        deliver(finder);
    return true;
}

static bool begin(struct report_finder *finder, struct rest *rest, const char *brace, size_t line)
{
    finder->parser = json_scanner_create(&finder->depth);
    finder->start_line = line;
    buffer_truncate(&finder->text, 0);
    rest->at = brace;
    bool is_sound = feed(finder, rest);
    rest->at += !is_sound;
    return is_sound;
}

/* The length of a quoted value up to its closing quote, or to the end if it was cut. */
static size_t quoted_length(const char *value)
{
    size_t length = 0;
    for (size_t step; value[length] && value[length] != '"'; length += step) {
        step = value[length] != '\\' ? 1 : 2;
        if (!value[length + step - 1])
            break;
    }
    return length;
}

/* logfmt quotes a value as JSON does: msg="{\"inquest\":...}". */
static void search_logfmt(const struct report_finder *finder, const char *text, size_t line)
{
    static const char opening[] = "=\"";
    while ((text = strstr(text, opening))) {
        text += strlen(opening);
        size_t length = quoted_length(text);
        AUTO_BUFFER struct buffer quoted = {0};
        buffer_add(&quoted, "[\"");
        buffer_append(&quoted, text, length);
        buffer_add(&quoted, "\"]");
        AUTO_JSON struct json *list = json_tree_parse(quoted.bytes);
        struct json *value = json_element(list, 0);
        if (json_text(value))
            search_string(finder, json_text(value), line);
        text += length;
    }
}

void report_finder_add_line(struct report_finder *finder, const char *line, size_t number)
{
    /* A report that was cut after a colon would swallow the next one as a value. */
    if (finder->parser && find_sure_start(line))
        give_up(finder, "is cut short");
    struct rest rest = {line, line + strlen(line)};
    if (finder->parser)
        feed(finder, &rest);

    bool is_sound = true;
    const char *brace;
    while ((brace = find_sure_start(rest.at)))
        is_sound = begin(finder, &rest, brace, number);

    /*
     * Other objects show only later whether they hold a report. After a failure, trying every
     * brace of the line would take quadratic time.
     */
    if (is_sound && (brace = find_trailing_brace(rest.at)))
        begin(finder, &rest, brace, number);
    if (strstr(rest.at, report_key) || strstr(rest.at, escaped_report_key)) {
        const char *unread = rest.at;
        while (is_sound && (brace = strchr(rest.at, '{'))) {
            unread = rest.at;
            is_sound = begin(finder, &rest, brace, number);
        }
        if (!is_sound && !finder->is_in_string)
            search_logfmt(finder, unread, number);
    }
}

void report_finder_finish(struct report_finder *finder)
{
    if (finder->parser)
        give_up(finder, "is cut short by the end of the input");
    buffer_deinit(&finder->text);
}
