#include "backtracer/input/report_finder.h"

#include <ctype.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/input/csv_service.h"
#include "backtracer/input/line_prefix.h"
#include "backtracer/input/record_service.h"

enum {
    NESTING_MAX = 4,
    MARGIN_MAX = 512,
    EXPORT_SIZE_MIN = 256 << 10
};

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
 * The closing quote of our key, behind however many backslashes. NULL if there is none. .NET
 * writes a quote in a string as \u0022.
 */
static const char *find_key_end(const char *text)
{
    static const char name[] = "inquest", coded_quote[] = "u0022";
    for (const char *at = text; (at = strstr(at, name));) {
        bool follows_quote = at > text && at[-1] == '"';
        at += strlen(name);
        at += strspn(at, "\\");
        if (*at == '"' ? follows_quote
                       : at[-1] == '\\' && strncmp(at, coded_quote, strlen(coded_quote)) == 0)
            return at;
    }
    return NULL;
}

/* A pretty-printer leaves the brace alone at the end of a line. */
static const char *find_trailing_brace(const char *text)
{
    const char *brace = strrchr(text, '{');
    return brace && !brace[1 + strspn(brace + 1, spaces)] ? brace : NULL;
}

static void end(struct report_finder *finder)
{
    json_parser_destroy(finder->parser);
    finder->parser = NULL;
    finder->length = 0;
    finder->has_our_key = finder->has_margin = finder->is_in_csv = false;
    free(finder->margin);
    finder->margin = NULL;
    finder->has_member = finder->lists_objects = false;
    buffer_deinit(&finder->list_lines);
}

static void look_for_key(struct report_finder *finder, const char *text, size_t length)
{
    const char *key = memmem(text, length, report_key, strlen(report_key));
    if (key && key[strlen(report_key) + strspn(key + strlen(report_key), spaces)] == ':')
        finder->has_our_key = true;
}

/* Other programs' broken JSON is no concern of ours. */
static void give_up(struct report_finder *finder, const char *problem)
{
    finder->reports += finder->has_our_key;
    if (finder->has_our_key)
        finder->listener->damaged(finder->listener->argument, &finder->origin, problem);
    end(finder);
}

/* journalctl -o json and the like: a string in the record holds the program's line. */
static void search_string(struct report_finder *finder, const char *text, size_t line)
{
    if (finder->nesting == NESTING_MAX || !find_key_end(text))
        return;
    struct report_finder inner = {finder->listener, finder->origin, .nesting = finder->nesting + 1};
    report_finder_add_text(&inner, text, line);
    report_finder_finish(&inner);
    finder->reports += inner.reports;
}

static void deliver_within(struct report_finder *finder, struct json *value)
{
    if (json_string_of(value, "inquest") && json_member(value, "schema", JSON_IS_ANY)) {
        finder->reports++;
        finder->listener->found(finder->listener->argument, &finder->origin, value);
        return;
    }
    if (json_text(value))
        search_string(finder, json_text(value), finder->origin.line);
    const char *outer_service = finder->origin.service;
    if (json_length(value) && json_kind_of(value) == JSON_IS_OBJECT) {
        if (finder->take_record &&
            finder->take_record(finder->argument, value, finder->origin.line))
            return;
        const char *service = record_service_in(value);
        finder->origin.service = service ? service : outer_service;
    }
    for (size_t i = 0; i < json_length(value); i++)
        deliver_within(finder, json_element(value, i));
    finder->origin.service = outer_service;
}

/* What is left of a line. */
struct rest {
    const char *at, *end;
};

static void fail(struct report_finder *finder, const char *text, struct json_step step)
{
    bool is_cut = step.status == JSON_CUT || (finder->length && step.used <= strspn(text, spaces));
    AUTO_FREE char *problem =
        alloc_format("is %s after %zu bytes", is_cut ? "cut short" : "damaged or cut short",
                     finder->length + step.used + (step.status == JSON_BROKEN));
    /* With sorted keys, ours may come after the damage. */
    const char *next = *text ? find_sure_start(text + 1) : NULL;
    look_for_key(finder, text, next ? (size_t)(next - text) : strlen(text));
    give_up(finder, step.status == JSON_TOO_DEEP ? JSON_TOO_DEEP_TEXT : problem);
}

/* Moves `rest` past the end of the object, or of the line. False, with no move, if it is broken. */
static bool feed(struct report_finder *finder, struct rest *rest)
{
    size_t length = MIN((size_t)(rest->end - rest->at), REPORT_TEXT_MAX + 1 - finder->length);
    struct json_step step = json_parser_feed(finder->parser, rest->at, length);
    AUTO_JSON struct json *tree = step.tree;
    bool is_too_long = finder->length + step.used >= REPORT_TEXT_MAX;
    if (!tree && step.status != JSON_UNFINISHED && !is_too_long) {
        fail(finder, rest->at, step);
        return false;
    }
    look_for_key(finder, rest->at, step.used);
    rest->at += step.used;
    finder->length += step.used + strlen("\n");
    if (is_too_long) {
        give_up(finder, "is over 512 MiB long");
    } else if (tree) {
        deliver_within(finder, tree);
        end(finder);
    }
    return true;
}

static bool begin(struct report_finder *finder, struct rest *rest, const char *brace, size_t line)
{
    finder->parser = json_parser_create();
    finder->origin.line = line;
    rest->at = brace;
    bool is_sound = feed(finder, rest);
    rest->at += !is_sound;
    return is_sound;
}

static bool offer(struct report_finder *finder, struct rest *rest, const char *brace, size_t line)
{
    const struct report_listener *listener = finder->listener;
    finder->origin.line = line;
    size_t taken = listener->offered ? listener->offered(listener->argument, &finder->origin, brace,
                                                         (size_t)(rest->end - brace))
                                     : 0;
    if (taken) {
        finder->reports++;
        rest->at = brace + taken;
    }
    return taken;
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

/* What follows the last quote before `inside` that is not escaped, or NULL. */
static const char *find_opening(const char *text, const char *inside)
{
    while (inside > text && (inside[-1] != '"' || (inside - 1 > text && inside[-2] == '\\')))
        inside--;
    return inside > text ? inside : NULL;
}

/* logfmt, among others, quotes a value as JSON does: msg="{\"inquest\":...}". */
static void search_quoted(struct report_finder *finder, const char *text, size_t line)
{
    for (const char *key_end; (key_end = find_key_end(text));) {
        const char *value = key_end[-1] == '\\' ? find_opening(text, key_end) : NULL;
        text = value ? value : key_end;
        if (!value)
            continue;
        size_t length = quoted_length(text);
        AUTO_FREE char *quoted =
            alloc_format("[\"%.*s\"]", (int)MIN(length, REPORT_TEXT_MAX), text);
        AUTO_JSON struct json *list = json_tree_parse(quoted);
        const char *unquoted = json_text(json_element(list, 0));
        if (unquoted)
            search_string(finder, unquoted, line);
        text = MAX(text + length, key_end);
    }
}

static bool opens_with_doubled_quote(const char *text)
{
    text += strspn(text, spaces);
    return text[0] == '"' && text[1] == '"' && (isalpha((unsigned char)text[2]) || text[2] == '_');
}

static void begin_many_lines(struct report_finder *finder, struct rest *rest, const char *line,
                             const char *brace, size_t number)
{
    size_t length = (size_t)(brace - line);
    if (begin(finder, rest, brace, number) && length > strspn(line, spaces) && length <= MARGIN_MAX)
        finder->margin = alloc_check(strndup(line, length));
}

static void search_line(struct report_finder *finder, const char *line, size_t number)
{
    /* A report that was cut after a colon would swallow the next one as a value. */
    if (finder->parser && find_sure_start(line))
        give_up(finder, "is cut short");
    const char *text = finder->margin ? line_prefix_skip(finder->margin, line) : NULL;
    if (finder->has_margin && !text && !find_trailing_brace(line) && !find_key_end(line))
        return; /* another writer's */
    finder->has_margin |= text != NULL;
    text = text ? text : line;
    finder->is_in_csv |= finder->parser && !finder->has_our_key && opens_with_doubled_quote(text);
    AUTO_FREE char *undoubled = finder->is_in_csv ? csv_undouble_quotes(text) : NULL;
    const char *fed = undoubled ? undoubled : text;
    struct rest rest = {fed, fed + strlen(fed)};
    if (finder->parser)
        feed(finder, &rest);
    if (!undoubled && rest.at == text)
        rest.at = line;

    bool is_sound = true;
    const char *brace;
    while ((brace = find_sure_start(rest.at)))
        is_sound = offer(finder, &rest, brace, number) || begin(finder, &rest, brace, number);

    /*
     * Other objects show only later whether they hold a report. After a failure, trying every
     * brace of the line would take quadratic time.
     */
    if (is_sound && (brace = find_trailing_brace(rest.at)))
        begin_many_lines(finder, &rest, undoubled ? undoubled : line, brace, number);
    const char *key_end = find_key_end(rest.at);
    if (!key_end)
        return;
    if (key_end[1] == '"') {
        AUTO_FREE char *field = csv_undouble_quotes(rest.at);
        search_string(finder, field, number);
        return;
    }
    const char *unread = rest.at;
    while (is_sound && (brace = strchr(rest.at, '{'))) {
        unread = rest.at;
        is_sound = begin(finder, &rest, brace, number);
    }
    if (!is_sound)
        search_quoted(finder, unread, number);
}

/* A report that is long before its own key has its threads there. */
static bool opens_list(const char *line)
{
    const char *bracket = strrchr(line, '[');
    return bracket && !bracket[1 + strspn(bracket + 1, spaces)] && !strstr(line, "\"threads\"");
}

/*
 * A cloud's export is one object, {"events": [...]}, whose tree would be many times the log's size.
 * So the lines of an object that opens with a list are kept, each after its number. If it grows
 * long, they are searched again without the outer brace, which leaves an object for each element.
 */
static void add_line(struct report_finder *finder, const char *line, size_t number)
{
    if (finder->list_lines.length || (finder->parser && !finder->has_member && opens_list(line))) {
        finder->lists_objects |= strchr(line, '{') != NULL;
        buffer_append(&finder->list_lines, &number, sizeof number);
        buffer_append(&finder->list_lines, line, strlen(line) + 1);
    }
    finder->has_member = finder->parser;
    if (finder->list_lines.length < EXPORT_SIZE_MIN) {
        search_line(finder, line, number);
        return;
    }
    AUTO_BUFFER struct buffer lines = finder->list_lines;
    finder->list_lines = (struct buffer){0};
    /* A journal's entry may open with its message, as a list of bytes. */
    if (finder->has_our_key || !finder->lists_objects) {
        search_line(finder, line, number);
        return;
    }
    end(finder);
    for (const char *at = lines.bytes; at < lines.bytes + lines.length; at += strlen(at) + 1) {
        memcpy(&number, at, sizeof number);
        at += sizeof number;
        search_line(finder, at, number);
    }
    finder->has_member = finder->parser;
}

void report_finder_add_text(struct report_finder *finder, const char *text, size_t number)
{
    for (const char *newline; (newline = strchr(text, '\n')); text = newline + 1) {
        AUTO_FREE char *line = alloc_check(strndup(text, (size_t)(newline - text)));
        add_line(finder, line, number);
    }
    add_line(finder, text, number);
}

void report_finder_finish(struct report_finder *finder)
{
    if (finder->parser)
        give_up(finder, "is cut short by the end of the input");
}
