#include "backtracer/base/json/parser.h"

#include <ctype.h>
#include <json-c/json.h>
#include <limits.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/guard.h"

enum {
    LONG_INTEGER_DIGITS = 19,
    FIRST_PIECE_SIZE = 16,
    PIECE_SIZE = 4 << 10,
    SPARE_MEMORY = 32 << 10
};

struct json_parser *json_parser_create(void)
{
    /*
     * json-c counts the innermost value as a level. Its strict mode is of no use: that of 0.18
     * refuses every string that is not ASCII.
     */
    return alloc_check(json_tokener_new_ex(JSON_DEPTH_MAX + 1));
}

void json_parser_destroy(struct json_parser *parser)
{
    json_tokener_free((struct json_tokener *)parser);
}

static bool ends_in_long_integer(const char *text, size_t length)
{
    size_t start = length;
    while (start && isdigit((unsigned char)text[start - 1]))
        start--;
    return length - start >= LONG_INTEGER_DIGITS && !(start && text[start - 1] == '.');
}

/*
 * Where json-c must stop. It takes comments, single quotes and strings of several lines, any of
 * which would swallow the log that follows. Pieces are short since the value may end early in a
 * long line. `*then` is the status if the value is still unfinished there.
 */
static size_t piece_length(const char *text, size_t length, size_t wanted, enum json_status *then)
{
    bool is_in_string = false;
    *then = JSON_UNFINISHED;
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '"') {
            is_in_string = !is_in_string;
        } else if (is_in_string) {
            i += text[i] == '\\';
        } else if (text[i] == '/' || text[i] == '\'' || text[i] == '\\') {
            *then = JSON_BROKEN;
            return i;
        } else if ((i >= wanted && (text[i] == '{' || text[i] == ',')) ||
                   (!isdigit((unsigned char)text[i]) && ends_in_long_integer(text, i) &&
                    strchr(" \t\r,]}", text[i]))) {
            return i;
        }
    }
    *then = is_in_string ? JSON_CUT : JSON_UNFINISHED;
    return length;
}

static enum json_status feed(struct json_tokener *tokener, const char *text, size_t length,
                             struct json **tree)
{
    *tree = (struct json *)json_tokener_parse_ex(tokener, text, (int)MIN(length, INT_MAX));
    enum json_tokener_error error = json_tokener_get_error(tokener);
    if (error == json_tokener_success && !*tree)
        guard_abandon(GUARD_OUT_OF_MEMORY);
    return *tree                               ? JSON_WHOLE
           : error == json_tokener_continue    ? JSON_UNFINISHED
           : error == json_tokener_error_depth ? JSON_TOO_DEEP
                                               : JSON_BROKEN;
}

struct json_step json_parser_feed(struct json_parser *parser, const char *line, size_t length)
{
    struct json_tokener *tokener = (struct json_tokener *)parser;
    struct json_step step = {JSON_UNFINISHED};
    while (step.status == JSON_UNFINISHED && step.used < length) {
        enum json_status then;
        size_t size = piece_length(line + step.used, length - step.used,
                                   MIN(step.used + FIRST_PIECE_SIZE, PIECE_SIZE), &then);
        step.status = feed(tokener, line + step.used, size, &step.tree);
        step.used += json_tokener_get_parse_end(tokener);
        /* json-c would clamp it. It keeps the text of a float, and drops an empty exponent. */
        if (step.status == JSON_UNFINISHED && then == JSON_UNFINISHED &&
            ends_in_long_integer(line, step.used))
            step.status = feed(tokener, "e", 1, &step.tree);
        if (step.status == JSON_UNFINISHED)
            step.status = then;
    }
    /* A number or a word would run on too, unless the parser sees the line's end. */
    if (step.status == JSON_UNFINISHED && length && !strchr("{}[],\"", line[length - 1]) &&
        feed(tokener, "\n", 1, &step.tree) != JSON_UNFINISHED)
        step.status = JSON_CUT;
    /*
     * Out of memory, json-c 0.16 drops a member or a string's end, and claims success. A tree only
     * grows, so what it was refused would still be refused now.
     */
    free(alloc_check(malloc(SPARE_MEMORY + 2 * step.used)));
    return step;
}

const char *json_parse(const char *text, struct json **tree)
{
    struct json_step step = {JSON_BROKEN};
    text += strspn(text, " \t\r\n");
    if (*text == '{' || *text == '[') {
        struct json_parser *parser = json_parser_create();
        step = json_parser_feed(parser, text, strlen(text));
        json_parser_destroy(parser);
    }
    *tree = text[step.used] ? NULL : step.tree;
    if (*tree)
        return NULL;
    json_object_put((struct json_object *)step.tree);
    return step.status == JSON_TOO_DEEP ? JSON_TOO_DEEP_TEXT : "is not JSON";
}

struct json *json_tree_parse(const char *text)
{
    struct json *tree;
    json_parse(text, &tree);
    return tree;
}
