/*
 * The one way from text to a tree: an object or an array of at most JSON_DEPTH_MAX levels, given
 * whole or a line at a time. Fails as alloc.h describes.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Trees are walked and freed by recursion. */
#define JSON_DEPTH_MAX 256
#define JSON_TOO_DEEP_TEXT "nests more than 256 deep"

enum json_status {
    JSON_WHOLE,
    JSON_UNFINISHED, /* the only status after which more may be fed */
    JSON_CUT,        /* the line ended inside a string, a number or a word */
    JSON_BROKEN,
    JSON_TOO_DEEP,
};

struct json_step {
    enum json_status status;
    size_t used;       /* bytes of the line, up to the damage or past the end of the value */
    struct json *tree; /* the caller's, if it is whole */
};

struct json_parser *json_parser_create(void);
void json_parser_destroy(struct json_parser *parser);

/* The first line starts with a brace or a bracket. */
struct json_step json_parser_feed(struct json_parser *parser, const char *line, size_t length);

/* Sets `*tree` and returns NULL, or else says what the text is, as in "is not JSON". */
const char *json_parse(const char *text, struct json **tree);

/* For when the reason does not matter: the tree, or NULL. */
struct json *json_tree_parse(const char *text);
