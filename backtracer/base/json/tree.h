/* Reading a parsed JSON document. A member that is absent, or of another type, reads as unknown. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "backtracer/base/macros.h"

/* Trees are walked and freed by recursion. */
enum {
    JSON_DEPTH_MAX = 256
};

enum json_kind {
    JSON_IS_STRING = 1,
    JSON_IS_NUMBER,
    JSON_IS_OBJECT,
    JSON_IS_ARRAY,
    JSON_IS_TRUE,
    JSON_IS_ANY = 8
};

struct json;

void json_tree_free(struct json *tree);

#define AUTO_JSON CLEANUP(json_tree_free_at)

static inline void json_tree_free_at(struct json **tree)
{
    json_tree_free(*tree);
}

/*
 * A parser that only keeps `*depth`. It cancels the parse at the end of the outermost object or
 * array, where that is 0, or else past JSON_DEPTH_MAX.
 */
struct yajl_handle_t *json_scanner_create(size_t *depth);

/* NULL unless the text is one object or array, of at most JSON_DEPTH_MAX levels. */
struct json *json_tree_parse(const char *text);

/* Each of these takes NULL for an object or an array. */
struct json *json_member(struct json *object, const char *key, enum json_kind kind);
size_t json_length(struct json *array_or_object);
struct json *json_element(struct json *array_or_object, size_t index);
struct json **json_elements(struct json *array);
const char *json_key(struct json *object, size_t index);

/* NULL unless it is a string. */
const char *json_text(struct json *value);

const char *json_string_of(struct json *object, const char *key);
int64_t json_integer_of(struct json *object, const char *key);
bool json_flag_of(struct json *object, const char *key);
uint64_t json_address_of(struct json *object, const char *key);
