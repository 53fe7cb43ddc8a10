#include "backtracer/base/json/parser.h"

#include <json-c/json.h>
#include <limits.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/guard.h"

enum {
    SPARE_MEMORY = 32 << 10
};

struct json_parser *json_parser_create(void)
{
    /* json-c counts the innermost value as a level. */
    struct json_tokener *tokener = alloc_check(json_tokener_new_ex(JSON_DEPTH_MAX + 1));
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT | JSON_TOKENER_ALLOW_TRAILING_CHARS);
    return (struct json_parser *)tokener;
}

void json_parser_destroy(struct json_parser *parser)
{
    json_tokener_free((struct json_tokener *)parser);
}

/* json-c would let the string run on, and swallow the lines that follow. */
static bool ends_in_string(const char *line, size_t length)
{
    bool is_inside = false;
    for (size_t i = 0; i < length; i += line[i] == '\\' ? 2 : 1)
        is_inside ^= line[i] == '"';
    return is_inside;
}

static struct json_step feed(struct json_tokener *tokener, const char *text, size_t length)
{
    struct json_object *tree = json_tokener_parse_ex(tokener, text, (int)MIN(length, INT_MAX));
    enum json_tokener_error error = json_tokener_get_error(tokener);
    size_t used = json_tokener_get_parse_end(tokener);
    /*
     * Out of memory, json-c 0.16 drops a member or a string's end, or stops, and claims success.
     * A tree only grows, so what it was refused would still be refused now.
     */
    free(alloc_check(malloc(SPARE_MEMORY + 2 * used)));
    if (error == json_tokener_success && !tree)
        guard_abandon(GUARD_OUT_OF_MEMORY);
    enum json_status status = tree                                ? JSON_WHOLE
                              : error == json_tokener_continue    ? JSON_UNFINISHED
                              : error == json_tokener_error_depth ? JSON_TOO_DEEP
                                                                  : JSON_BROKEN;
    return (struct json_step){status, used, (struct json *)tree};
}

struct json_step json_parser_feed(struct json_parser *parser, const char *line, size_t length)
{
    struct json_tokener *tokener = (struct json_tokener *)parser;
    struct json_step step = feed(tokener, line, length);
    /* A number or a word would run on too, unless the parser sees the line's end. */
    if (step.status == JSON_UNFINISHED && length &&
        (ends_in_string(line, length) || (!strchr("{}[],\"", line[length - 1]) &&
                                          feed(tokener, "\n", 1).status != JSON_UNFINISHED)))
        step.status = JSON_CUT;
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
